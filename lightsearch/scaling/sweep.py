"""`lightsearch.sweep`: a grid of training runs, side by side."""

import dataclasses
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from lightsearch.config.backend import Backend, settle_backend
from lightsearch.config.code import Code
from lightsearch.config.schema import assign, flatten, within
from lightsearch.errors import InputError
from lightsearch.runs import folder
from lightsearch.runs.folder import LOG
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.runs.progress import Progress, printable
from lightsearch.runs.signals import stop_requests, stopped_by
from lightsearch.runs.threads import usable_cores
from lightsearch.scaling.plan import Job, SweptRun, find_folders, plan
from lightsearch.scaling.pool import Pool
from lightsearch.scaling.shipment import Shipment
from lightsearch.scaling.slot import Slot
from lightsearch.scaling.sweep_code import SweepCode
from lightsearch.scaling.team import current_team

_ATTEMPTS, _SECONDS_BETWEEN_LOOKS = 3, 0.1


@dataclass
class _Settings:
    out: str | None = None
    workers: int | None = within(None, 1, 2**16)
    backend: Backend = field(default_factory=Backend)
    allow_code_change: bool = False


def _local_slots(count: int | None, runs: int, wants_gpus: bool) -> list[Slot]:
    """Each has its own cores, and the GPUs go round."""
    cores, gpus = usable_cores(), list(map(str, range(torch.cuda.device_count() if wants_gpus else 0)))
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus)).split(",")[: len(gpus)]
    count = min(count or len(gpus) or len(cores), runs)
    slots = []
    for i in range(count):
        own = cores[len(cores) * i // count : len(cores) * (i + 1) // count] if count <= len(cores) else []
        slots.append(Slot(max(len(own), 1), own, gpus[i % len(gpus)] if gpus else None))
    return slots


def _read_error(log_path: Path, status: int | str) -> str:
    """Return a failed run's last line of output."""
    try:
        return log_path.read_bytes().decode(errors="replace").strip().rpartition("\n")[2]
    except FileNotFoundError:  # the run's directory was moved
        return f"exit status {status}"


class _Sweep:
    """call(slot, method, *arguments): on a slot here, or on Ray."""

    def __init__(
        self, call: Callable[..., Any], slots: int, jobs: list[Job], directory: OutputDirectory, sweep_code: SweepCode
    ) -> None:
        self._directory = directory
        self._sweep_code = sweep_code
        self._call, self._slots, self._waiting, self._total = call, slots, deque(jobs), len(jobs)
        self._running: dict[int, Job] = {}
        self._attempts = Counter[str]()

    def _update_path(self, run: SweptRun) -> None:
        """The sweep's directory may have been renamed."""
        run.path = self._directory.path / run.path.name

    def _fail(self, run: SweptRun, error: str, details: str = "") -> None:
        run.status = "failed"
        run.error = error
        Progress(quiet=False).say(printable(f"Failed: {error}{details}"))

    def _start(self, slot: int, job: Job) -> None:
        run, config, code = job
        try:
            fingerprints = self._sweep_code.get_verified_fingerprints(job)
        except InputError as error:
            self._fail(run, str(error))
            return
        self._running[slot] = job
        self._attempts[run.path.name] += 1
        (self._directory.write_path / run.path.name).mkdir(exist_ok=True)
        self._update_path(run)
        self._call(slot, "start", run.path.resolve() / LOG, Shipment(code, (config, code, fingerprints)))

    def _settle(self, job: Job, status: int | str, progress: Progress) -> None:
        run = job[0]
        self._update_path(run)
        was_killed = isinstance(status, str) or status < 0
        if status == 0:
            run.status = "finished"
            progress.say(printable(f"Finished {run.path}"))
        elif was_killed and self._attempts[run.path.name] < _ATTEMPTS:
            self._waiting.appendleft(job)
        else:
            error = f"its process was killed {_ATTEMPTS} times" if was_killed else _read_error(run.path / LOG, status)
            self._fail(run, error, f" (see {run.path / LOG})")

    def execute(self, progress: Progress) -> None:
        with stop_requests() as signals:
            while self._running or (self._waiting and not signals):
                for slot in range(self._slots):
                    if slot in self._running and (status := self._call(slot, "poll", bool(signals))) != "running":
                        job = self._running.pop(slot)
                        if status == 0 or not signals:
                            self._settle(job, status, progress)
                    if slot not in self._running and self._waiting and not signals:
                        self._start(slot, self._waiting.popleft())
                done = self._total - len(self._waiting) - len(self._running)
                progress.show(done / self._total, [f"{done} of {self._total} runs done, {len(self._running)} running"])
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        if signals:
            Progress(quiet=False).say("Saved. The same command goes on from here.")
            raise stopped_by(signals[0])


def sweep(
    preset: str | Path | None = None, *, grid: Mapping[str, Iterable[Any]], quiet: bool = False, **settings: Any
) -> list[SweptRun]:
    """Train once for each point of the grid: `sweep("cartpole", grid={"seed": range(5)})`.

    `out`, `workers` (the runs at a time), `backend` and `allow_code_change` are the sweep's own. Other settings go to
    every run.
    """
    if current_team().size > 1:
        raise InputError("a sweep starts its own processes: run it without torchrun")
    own, settings, grid = _Settings(), flatten(settings), dict(grid)
    for key in [key for key in (*settings, *grid) if key.partition(".")[0] in vars(own)]:
        if key in grid:
            raise InputError(f"{key} belongs to the sweep, and takes one value")
        assign(own, key, settings.pop(key))
    settle_backend(dataclasses.replace(own, workers=None), {})
    jobs = plan(preset, grid, settings)
    sweep_code = SweepCode(jobs)
    path = folder.new_folder(own.out or f"runs/{jobs[0][1].name}-sweep", "")
    with ExitStack() as stack:
        directory = stack.enter_context(OutputDirectory(path))
        if (path / folder.CONFIG).exists():
            raise InputError(f"{path} holds a single run: choose another out=")
        find_folders(path, jobs)
        sweep_code.require_same_as_stored(path, own.allow_code_change)
        due = [job for job in jobs if job[0].status == "waiting"]
        progress = stack.enter_context(closing(Progress(quiet)))
        progress.say(printable(f"Sweeping in {path}: {len(due)} to do, {len(jobs) - len(due)} finished before"))
        if due and own.backend.name == "ray":
            gpu = None if own.backend.gpus else ""  # Ray shows a worker the GPUs that it has not asked for
            pool = Pool(own.backend, own.workers, Code(), lambda seat: Slot(seat.threads, gpu=gpu), len(due), 0)
            stack.callback(pool.close)
            _Sweep(pool.call, pool.count, due, directory, sweep_code).execute(progress)
        elif due:
            slots = _local_slots(own.workers, len(due), any(config.device != "cpu" for _, config, _ in due))
            stack.callback(lambda: [slot.poll(stop=True) for slot in slots])

            def call_slot(index: int, method: str, *arguments: Any) -> Any:
                return getattr(slots[index], method)(*arguments)

            _Sweep(call_slot, len(slots), due, directory, sweep_code).execute(progress)
        for run, _, _ in jobs:
            run.path = directory.path / run.path.name
    return [run for run, _, _ in jobs]
