"""`lightsearch.reason`, and going on with such a run."""

import dataclasses
import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lightsearch.config.code import Code, files_of
from lightsearch.errors import InputError, LightsearchError, numbered, unknown
from lightsearch.reasoning.comparison import Comparison
from lightsearch.reasoning.config import ReasonConfig, compose, from_stored, require_same_run
from lightsearch.reasoning.model_size import require_model_fits
from lightsearch.reasoning.parts import build_task, drop_faulty
from lightsearch.reasoning.records import TREES, Records
from lightsearch.reasoning.searches import build_search
from lightsearch.reasoning.solver import Solver
from lightsearch.reasoning.sources import SOURCES, require_same_sources
from lightsearch.reasoning.summary import table
from lightsearch.runs import folder
from lightsearch.runs.checkpoint import write_atomically
from lightsearch.runs.fingerprints import FINGERPRINTS, require_same_code
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.runs.progress import Progress, printable
from lightsearch.runs.run import command_with
from lightsearch.runs.signals import stopped_by
from lightsearch.runs.threads import torch_threads
from lightsearch.runs.watchdog import Watchdog
from lightsearch.scaling.reasoning import RemoteSolver
from lightsearch.tuning.model_directory import verify_weights


@dataclass(frozen=True)
class ReasoningRun:
    """results: each policy's figures, by its label. skipped: why each row was left out, by its number."""

    path: Path
    results: dict[str, dict[str, Any]]
    skipped: dict[int, str]
    config: ReasonConfig = field(repr=False)
    code: Code = field(repr=False)

    def records(self, label: str) -> Iterator[dict[str, Any]]:
        """Each problem's tree and answer under one policy, in the order in which they finished."""
        if label not in self.results:
            raise unknown("policy", label, self.results)
        return iter(Records(self.path, label))

    def __str__(self) -> str:
        return table(self.results)

    def __fspath__(self) -> str:
        return str(self.path)


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return an empty dictionary for a file that is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}


def _list_setup_names(path: Path) -> list[str]:
    """Return the entries that a start left which ended before it wrote config.yaml. It writes sources.json first."""
    has_trees = any(file.stat().st_size for file in path.glob(f"{TREES}/*"))
    is_interrupted_setup = "served_model" in _read_json_object(path / SOURCES) and not has_trees
    return [TREES, SOURCES, FINGERPRINTS] if is_interrupted_setup else []


def _earlier_searches(path: Path, config: ReasonConfig) -> dict[str, Any]:
    """The policies that have run in this folder, which must be empty or hold the same run."""
    if (path / TREES).is_dir() and (path / folder.CONFIG).exists() and folder.kind_of(path) == "reasoning":
        require_same_run(path, stored := folder.stored_config(path), config)
        return stored["search"]
    if path.is_dir() and not folder.is_empty(path, *_list_setup_names(path)):
        raise InputError(f"{path} is not empty: choose another out=")
    return {}


def _format_resume_advice(directory: OutputDirectory, config: ReasonConfig, searches: dict[str, Any]) -> str:
    if not directory.exists():
        return "If it was moved, resume it at its new path."
    files = files_of([config.verifier, *(part["name"] for part in searches.values())])
    command = command_with("resume", directory.path, files, config.backend.address)
    if config.server and getattr(config, "is_server_named", False):  # the API key goes only to a server that is named
        command += " " + shlex.quote(f"server={config.server}")
    return f"Every finished problem is saved. To go on: {command}"


@contextmanager
def _advise_on_stop(format_advice: Callable[[], str]) -> Iterator[None]:
    """Stop the block at once on Ctrl-C, SIGTERM or SIGHUP. After that or an error, say how the run resumes."""

    def print_advice(*_: object) -> None:
        Progress(quiet=False).say(format_advice())

    watchdog = Watchdog(print_advice)
    try:
        with watchdog, watchdog.interruptible(timeout=0):
            yield
    except KeyboardInterrupt:
        if not watchdog.signals:
            print_advice()
            raise
    except (LightsearchError, OSError) as error:
        if not watchdog.signals:
            error_type = type(error) if isinstance(error, LightsearchError) else LightsearchError
            failure = error_type(f"{error}. {format_advice()}")
            failure.__dict__ |= vars(error)  # a worker's traceback
            raise failure from error
    if watchdog.signals:
        print_advice()
        raise stopped_by(watchdog.signals[0])


def start(config: ReasonConfig, code: Code, quiet: bool = False) -> ReasoningRun:
    policies = {label: build_search(label, part, code) for label, part in config.search.items()}
    task = build_task(config, code)
    if task.description:
        Progress(quiet).say(printable(task.description))
    if config.out:  # before a model is loaded
        _earlier_searches(Path(config.out).expanduser(), config)
    if config.model and not config.server:
        verify_weights(config.model)
        if config.backend.name == "local":  # workers may be on larger machines
            require_model_fits(config.model, config.device)
    with (
        torch_threads(config.threads) as threads,
        closing(Progress(quiet)) as progress,
        closing(RemoteSolver(config, task, code) if config.backend.name == "ray" else Solver(config, task)) as solver,
    ):
        drop_faulty(task, solver.faults(task.problems), config.skip_bad_rows)
        model, served_model = solver.describe()
        comparison = Comparison(config, task, solver)
        with OutputDirectory(folder.new_folder(config.out, "reason")) as directory:
            searches = _earlier_searches(directory.path, config) | config.search
            require_same_sources(directory.path, config, code, served_model)
            require_same_code(directory.path, config, code)
            comparison.reopen(directory.path, list(policies))
            finished = sum(map(len, comparison.done.values()))
            folder.describe(directory.write_path, dataclasses.replace(config, search=searches), threads, finished)
            progress.say(printable(f"{'Resuming' if finished else 'Searching'} with {model} in {directory.path}"))
            if task.skipped:
                Progress(quiet=False).say(printable(f"Left out {numbered('row', task.skipped)}"))
            with _advise_on_stop(lambda: _format_resume_advice(directory, config, searches)):
                for label, policy in policies.items():
                    comparison.search(directory, label, policy, progress)
            results = comparison.results(policies)
            results_path = directory.write_path / "results.json"
            earlier_results = _read_json_object(results_path)  # of policies that were not listed again
            write_atomically(results_path, json.dumps(earlier_results | results, indent=2).encode())
            return ReasoningRun(directory.path, results, task.skipped, config, code)


def reason(file: str | Path | None = None, /, *, quiet: bool = False, **settings: Any) -> ReasoningRun:
    """Compare policies at equal tokens: `reason(task="arithmetic", search=["chains", "eptree"], limit=20)`.

    file: settings in YAML. `search` also takes policies, `verifier` a function, and `task` a list of rows.
    """
    code = Code()
    return start(compose(file, settings, code), code, quiet)


def resume(path: Path, code: Code, quiet: bool, settings: dict[str, Any]) -> ReasoningRun:
    return start(from_stored(folder.stored_config(path), settings | {"out": str(path)}, code), code, quiet)
