"""Drive any trainer to its budget, with metrics, progress, checkpoints and a clean stop."""

import dataclasses
import os
import shlex
import subprocess
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from types import CodeType
from typing import Any, Protocol

from lightsearch.config.code import files_of
from lightsearch.config.schema import flatten, takes_code
from lightsearch.errors import DeviceMemoryError, LightsearchError, NotFiniteError, describe
from lightsearch.runs import checkpoint
from lightsearch.runs.metrics import MetricsLog, read_metrics
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.runs.progress import Progress, clock
from lightsearch.runs.signals import stopped_by
from lightsearch.runs.watchdog import HangInterrupt, Watchdog

MIN_HANG_TIMEOUT = 5.0  # seconds without progress after a stop signal
_FIRST_WORKER_TIMEOUT = 60.0  # until an iteration has been timed, since a worker's progress is not visible
_SECONDS_BETWEEN_ROWS = 2.0
_TIMED_ITERATION_COUNT = 10


class Trainer(Protocol):
    """It may also have `has_news`, true when its metrics must not wait for the next timed row, and `whereabouts`."""

    @property
    def steps(self) -> int: ...

    @property
    def owes_updates(self) -> bool:
        """Whether the steps so far have earned work that is still to do."""

    def iterate(self) -> None:
        """Do a short piece of work. Between two of them, `save` captures all that matters."""

    def metrics(self) -> dict[str, float]:
        """One row of metrics, for the time since the last."""

    def status(self) -> list[str]:
        """Lines for the progress display."""

    def save(self, folder: Path) -> dict[str, Any]:
        """The checkpoint's content. Bulky parts go into new files in `folder`."""

    def tidy(self, folder: Path) -> None:
        """Delete the files that only earlier checkpoints needed."""


class Recovery(Protocol):
    """Makes a trainer's state fit for a checkpoint after an iteration has failed or hung."""

    def begin_iteration(self) -> None:
        """Record what `repair` needs."""

    def get_progress(self) -> object:
        """Return a value that changes as an iteration advances. Another thread calls this."""

    def repair(self, call_stack: set[CodeType]) -> dict[str, Any] | None:
        """Return the entries that replace those of `Trainer.save`, or None if the state cannot be saved.

        call_stack: the code of the functions that were running.
        """


def command_for(verb: str, folder: Path, config: Any) -> str:
    """A command to paste, which names the user's own files where the run needs them."""
    files = files_of([str(value) for key, value in flatten(dataclasses.asdict(config)).items() if takes_code(key)])
    return command_with(verb, folder, files, config.backend.address if verb == "resume" else None)


def command_with(verb: str, folder: Path, files: list[str], address: str | None) -> str:
    path = f".{os.sep}{folder}" if str(folder).startswith("-") else str(folder)
    words = ["lightsearch", verb, path] + (["code=" + ",".join(files)] if files else [])
    words += [f"backend.address={address}"] if address else []
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


class Run:
    def __init__(
        self,
        directory: OutputDirectory,
        config: Any,
        trainer: Trainer,
        recovery: Recovery,
        saved: dict[str, Any] | None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        """metadata: further entries for each checkpoint."""
        self.directory = directory
        self.config = config
        self.trainer = trainer
        self._recovery = recovery
        self._metadata = metadata or {}
        self._watchdog = Watchdog(self._rescue, recovery.get_progress)
        self._iteration_seconds = deque[float](maxlen=_TIMED_ITERATION_COUNT)
        self._iteration_count = 0
        self._has_unsaved_iterations = False
        self._has_hung = False
        self._has_attempted_repair = False
        self._last_row_steps: int | None = None
        self._saved_steps = saved["steps"] if saved else None
        self._metrics_size = saved["metrics_size"] if saved else 0
        self._earlier_seconds = saved["seconds"] if saved else 0.0
        self._first_steps, self._began = trainer.steps, time.monotonic()

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._began

    def _spent(self) -> tuple[float, float]:
        """The share of the budget that is gone, and the seconds that the rest should take."""
        budget, steps, shares, waits = self.config.budget, self.trainer.steps, [0.0], [float("inf")]
        if budget.minutes is not None:
            shares.append(self.seconds / (60 * budget.minutes) if budget.minutes else 1)
            waits.append(60 * budget.minutes - self.seconds)
        if budget.steps is not None:
            share = steps / budget.steps if budget.steps else 1
            shares.append(min(share, 0.99) if self.trainer.owes_updates else share)
            pace = (self.seconds - self._earlier_seconds) / max(steps - self._first_steps, 1)
            waits.append((budget.steps - steps) * pace)
        return min(max(shares), 1), max(min(waits), 0)

    def _save(self, replacements: dict[str, Any] | None = None) -> None:
        content = {
            "config": dataclasses.asdict(self.config),
            "steps": self.trainer.steps,
            "seconds": self.seconds,
            "metrics_size": self._log.size,
        }
        content |= self._metadata | self.trainer.save(self.directory.write_path) | (replacements or {})
        checkpoint.save(self.directory.write_path / checkpoint.CHECKPOINT, content)
        self._saved_steps = self.trainer.steps
        self._has_unsaved_iterations = False
        self.trainer.tidy(self.directory.write_path)

    @property
    def _has_news(self) -> bool:
        return getattr(self.trainer, "has_news", False)

    def _write_row(self, metrics: dict[str, float]) -> None:
        self._log.write({"steps": self.trainer.steps, "seconds": round(self.seconds, 2)} | metrics)
        self._last_row_steps = self.trainer.steps

    def _write_first_row(self) -> None:
        if self._has_news:
            self._write_row(self.trainer.metrics())
        elif self._log.has_lost_rows:  # reports read a run's progress from the last row
            rows = read_metrics(self.directory.write_path)
            if not rows or rows[-1]["steps"] < self.trainer.steps:
                self._write_row({})

    def _save_incomplete_iteration(self, call_stack: set[CodeType]) -> None:
        """Save the work since the last checkpoint, if there is any and the trainer's state is consistent."""
        has_unsaved_work = self._has_unsaved_iterations or self.trainer.steps != self._saved_steps
        if not has_unsaved_work or self._has_attempted_repair:
            return
        self._has_attempted_repair = True
        self._has_unsaved_iterations = False
        try:
            replacements = self._recovery.repair(call_stack)
            if replacements is not None:
                if self._last_row_steps != self.trainer.steps:
                    self._write_row(self.trainer.metrics())
                self._save(replacements)
        except Exception as error:  # must not hide the failure that led here
            Progress(quiet=False).say(f"Saving at step {self.trainer.steps:,} failed: {error}")

    def _get_hang_timeout(self) -> float:
        if not self._iteration_seconds and self.config.backend.name == "ray":
            return _FIRST_WORKER_TIMEOUT
        return max(MIN_HANG_TIMEOUT, 2 * max(self._iteration_seconds, default=0))

    def _iterate(self) -> None:
        """Run one iteration. If it fails or hangs, save what is sound before the exception goes on."""
        self._recovery.begin_iteration()
        start_time = time.monotonic()
        try:
            with self._watchdog.interruptible(self._get_hang_timeout()):
                self.trainer.iterate()
        except DeviceMemoryError, NotFiniteError:
            raise
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            is_interrupt = isinstance(error, KeyboardInterrupt)
            if is_interrupt and self._watchdog.signals and not self._watchdog.has_interrupted:
                raise  # a second Ctrl-C
            self._has_hung = self._watchdog.has_interrupted
            self._save_incomplete_iteration({frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)})
            if not self._watchdog.signals:  # else the signal is the cause: it also ends workers and subprocesses
                raise
            return
        if self._iteration_count == 1:  # the first iteration included compilation
            self._iteration_seconds.clear()
        self._iteration_seconds.append(time.monotonic() - start_time)
        self._iteration_count += 1
        self._has_unsaved_iterations = True

    def _loop(self) -> None:
        signals = self._watchdog.signals
        self._write_first_row()
        self._save()
        last_row, last_save, done = -_SECONDS_BETWEEN_ROWS, self.seconds, self._spent()[0]
        while done < 1 and not signals:
            self._iterate()
            if not self._has_unsaved_iterations:  # it did not complete
                return
            done, wait = self._spent()
            stopping = done >= 1 or bool(signals)
            if stopping or self._has_news or self.seconds - last_row >= _SECONDS_BETWEEN_ROWS:
                last_row = self.seconds
                self._write_row(self.trainer.metrics())
                self._progress.show(done, [f"{clock(last_row)} gone, {clock(wait)} left", *self.trainer.status()])
            if stopping or self.seconds - last_save >= self.config.checkpoint_seconds:
                self._save()
                last_save = self.seconds
        if self._has_unsaved_iterations:  # the signal came after the last check
            self._save()

    def _format_resume_command(self) -> str:
        return command_for("resume", self.directory.path, self.config)

    def _report_stop(self) -> None:
        self._progress.close()
        cause = "The iteration made no progress after the signal, and was abandoned. " if self._has_hung else ""
        saved = f"Saved at step {self._saved_steps:,}. To go on: {self._format_resume_command()}"
        Progress(quiet=False).say(cause + saved)

    def _rescue(self, call_stack: set[CodeType]) -> None:
        """Save from the watchdog's thread, while the main thread is stuck."""
        self._has_hung = True
        self._save_incomplete_iteration(call_stack)
        self._report_stop()

    def _explain_failure(self, error: Exception) -> Exception:
        """Return the exception to raise, which says where the run stopped and how it resumes."""
        stopped = f"stopped at step {self.trainer.steps:,}"
        has_checkpoint = self._saved_steps is not None and self.directory.exists()
        advice = f"; the checkpoint of step {self._saved_steps:,} is intact" if has_checkpoint else ""
        if advice and not isinstance(error, DeviceMemoryError | NotFiniteError):
            advice += f": once that is mended, run {self._format_resume_command()}"
        if isinstance(error, OSError):
            failure = LightsearchError(f"{stopped}: {error}{advice}")
            failure.__cause__ = error
            return failure
        if isinstance(error, LightsearchError):
            error.args = (f"{stopped}: {error}{advice}",)
        else:  # the user's own exception keeps its type and traceback
            error.add_note(f"lightsearch {stopped} after {describe(error, 'the run')}{advice}")
        return error

    def _close_after_stop(self, close: Callable[[], None] | None) -> None:
        """An environment that has failed or hung may do so again when it is closed."""
        if close:
            with suppress(Exception, HangInterrupt), self._watchdog.interruptible(MIN_HANG_TIMEOUT):
                close()

    def execute(self, quiet: bool, notice: str | None = None, close: Callable[[], None] | None = None) -> None:
        """Train to the budget. Ctrl-C, SIGTERM and SIGHUP save, and then take their usual effect.

        close: closes the user's environments. It is called, under the watchdog, only if the run stops early.
        """
        try:
            with (
                closing(Progress(quiet)) as self._progress,
                closing(MetricsLog(self.directory.write_path, self._metrics_size, self.trainer.steps)) as self._log,
                self._watchdog,
            ):
                verb = "Training" if self._saved_steps is None else f"Resuming at step {self._saved_steps:,}:"
                where = f", with {place}" if (place := getattr(self.trainer, "whereabouts", "")) else ""
                self._progress.say(f"{verb} {self.config.name} in {self.directory.path}{where}")
                if notice:
                    Progress(quiet=False).say(notice)
                try:
                    self._loop()
                except Exception:
                    self._close_after_stop(close)
                    raise
                if self._watchdog.signals:
                    self._close_after_stop(close)
        except Exception as error:
            failure = self._explain_failure(error)
            raise failure from failure.__cause__
        if self._watchdog.signals:
            self._report_stop()
            raise stopped_by(self._watchdog.signals[0])
