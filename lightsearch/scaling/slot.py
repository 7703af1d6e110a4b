"""One run of a sweep at a time, in a process of its own. That process stops, and saves, when its input closes."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from lightsearch.errors import InputError, LightsearchError
from lightsearch.runs.output_directory import DirectoryLockedError, OutputDirectory, find_descriptor_path
from lightsearch.scaling.shipment import Shipment

_SECONDS_FOR_A_LOCK = 60  # a process of an earlier attempt may still be saving


class Slot:
    """cores, gpu: what its runs keep to; otherwise they take what this process has."""

    def __init__(self, threads: int, cores: list[int] | None = None, gpu: str | None = None) -> None:
        self._threads, self._cores = threads, cores
        self._variables = os.environ | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, log_file: Path, run: Shipment) -> None:
        if not (folder := log_file.parent).is_dir():
            raise InputError(f"{folder} is not on this node: a sweep needs an out= that all nodes share")
        with log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._variables | {"OMP_NUM_THREADS": str(self._threads)},
                start_new_session=True,  # so that Ctrl-C reaches the sweep alone
            )
        assert self._process.stdin
        pickle.dump((self._cores, folder, run), self._process.stdin)
        self._process.stdin.flush()

    def poll(self, stop: bool) -> int | str:
        """The exit status, "running", or "idle". stop: ask the run to."""
        if self._process is None:
            return "idle"
        status = self._process.poll()
        if self._process.stdin and not self._process.stdin.closed and (stop or status is not None):
            self._process.stdin.close()
            if sys.platform != "win32":  # its thread cannot notice that while native code holds the GIL
                self._process.send_signal(signal.SIGTERM)
        return "running" if status is None else status


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    signal.raise_signal(signal.SIGTERM)


def _lock_run_directory(original_path: Path) -> OutputDirectory:
    """Lock the directory of the log, which is standard output, even if it has been renamed since the start."""
    deadline = time.monotonic() + _SECONDS_FOR_A_LOCK
    while True:
        log_path = find_descriptor_path(sys.stdout.fileno())
        try:
            return OutputDirectory(log_path.parent if log_path else original_path)
        except DirectoryLockedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def _run(cores: list[int] | None, path: Path, run: Shipment) -> None:
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    from lightsearch.runs.fingerprints import SweepAssignment
    from lightsearch.scaling.plan import mark_finished
    from lightsearch.training.api import start

    with _lock_run_directory(path) as directory:
        config, code, fingerprints = run.unpack()
        config.out = str(directory.path)
        start(config, code, assignment=SweepAssignment(directory, fingerprints))
        mark_finished(directory.write_path, config)


if __name__ == "__main__":
    try:
        _run(*pickle.load(sys.stdin.buffer))
    except LightsearchError as error:
        sys.exit(" ".join(str(error).splitlines()))
