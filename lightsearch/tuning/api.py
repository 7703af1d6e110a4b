"""`train`, `resume` and `eval`, for a language model."""

import dataclasses
import json
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lightsearch.config.backend import require_named_cluster, settle_backend
from lightsearch.config.code import Code
from lightsearch.config.schema import as_yaml, assigned, flatten, within
from lightsearch.errors import InputError, numbered
from lightsearch.games.reasoning.problem import serialise_problem
from lightsearch.reasoning.config import require_same_run
from lightsearch.reasoning.model_size import require_model_fits
from lightsearch.reasoning.parts import SAMPLING, build_task, drop_faulty, pick, prompt_faults
from lightsearch.reasoning.searches import build_search
from lightsearch.reasoning.sources import SOURCES, require_same_sources
from lightsearch.runs import checkpoint, fingerprints, folder
from lightsearch.runs.fingerprints import FINGERPRINTS, SweepAssignment, require_same_code, write_fingerprints
from lightsearch.runs.metrics import METRICS, MetricsLog, read_metrics
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.runs.progress import Progress, printable
from lightsearch.runs.run import Run, command_for
from lightsearch.runs.threads import torch_threads
from lightsearch.scaling.rollouts import RolloutWorkers
from lightsearch.scaling.team import current_team
from lightsearch.tuning.collection import Collector
from lightsearch.tuning.config import RESUMABLE, TINY, TuningConfig, from_stored, update
from lightsearch.tuning.credit import build_credit
from lightsearch.tuning.held_out import measure, split_task
from lightsearch.tuning.learner import PolicyLearner
from lightsearch.tuning.model_directory import verify_weights, write_model
from lightsearch.tuning.recovery import TuningRecovery
from lightsearch.tuning.tiny import warm_start
from lightsearch.tuning.trainer import Tuner
from lightsearch.tuning.weights import Trainee, load_start
from lightsearch.world_models import LocalSampler
from lightsearch.world_models.language.loading import TRAINED

_HELD_OUT = "held_out.jsonl"
_START = "start"  # the warm-started model, in the folder of a run that made its own


@dataclass(frozen=True)
class TunedRun:
    """before, after: the figures on the held-out problems."""

    path: Path
    steps: int
    seconds: float
    before: dict[str, Any]
    after: dict[str, Any]
    config: TuningConfig = field(repr=False)
    code: Code = field(repr=False)

    @property
    def model_path(self) -> Path:
        return self.path / TRAINED

    @property
    def accuracy_before(self) -> float:
        return self.before["accuracy"]

    @property
    def accuracy_after(self) -> float:
        return self.after["accuracy"]

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        return read_metrics(self.path)

    def __fspath__(self) -> str:
        return str(self.path)


def _read_settings(path: Path) -> dict[str, Any]:
    """Return the settings in config.yaml, or those in the checkpoint if that file is truncated."""
    stored = folder.stored_config(path)
    is_complete = "resume" in stored  # the last key
    return stored if is_complete else checkpoint.read_entry(path, "config") or stored


def _adopt_paths(trained: Any, edited: Any) -> Any:
    """Return the `trained` settings with the absolute paths in `edited`. A file may move: its content is compared."""
    if isinstance(trained, dict) and isinstance(edited, dict):
        return {key: _adopt_paths(value, edited.get(key)) for key, value in trained.items()}
    are_paths = all(isinstance(value, str) and Path(value).is_absolute() for value in (trained, edited))
    return edited if are_paths else trained


def _count_held_out_rows(path: Path) -> int:
    return (path / _HELD_OUT).read_bytes().count(b"\n") if (path / _HELD_OUT).exists() else 0


def _saved_run(path: Path, config: TuningConfig) -> bool:
    """Whether the folder holds this run, to go on with. If not, it must be free."""
    if not (path / checkpoint.CHECKPOINT).exists():
        unstarted = config.resume and folder.kind_of(path) == "tuning" and folder.is_unstarted(path, _START)
        if path.is_dir() and not unstarted and not folder.is_empty(path):
            raise InputError(f"{path} is not empty: choose another out=")
        return False
    if not config.resume:
        raise InputError(f"{path} holds a run: choose another out=, or {command_for('resume', path, config)}")
    edited = _read_settings(path)
    stored = _adopt_paths(checkpoint.read_entry(path, "config") or edited, edited)
    if folder.kind_of(path) != "tuning" or stored["search"].keys() != config.search.keys():
        raise InputError(f"{path} holds a run of another kind or search: choose another out=")
    has_moved = Path(stored["model"]).is_absolute() and Path(config.model).is_dir()  # its checksum decides
    require_same_run(path, stored, config, RESUMABLE + ("model",) * has_moved)
    return True


def _finish(directory: OutputDirectory, tuner: Tuner, seconds: float) -> dict[str, Any]:
    """Measure the last checkpoint. A run that goes on replaces this row of metrics."""
    after = tuner.look()
    path = directory.write_path
    with closing(MetricsLog(path, (path / METRICS).stat().st_size, tuner.steps)) as log:
        if tuner.has_news:
            log.write({"steps": tuner.steps, "seconds": round(seconds, 2)} | tuner.metrics())
    checkpoint.write_atomically(path / "results.json", json.dumps({"before": tuner.before, "after": after}).encode())
    return after


def _follow(config: TuningConfig, name: Any, state: dict[str, Any]) -> None:
    """A further learner."""
    with torch_threads(config.threads):
        trainee, team = Trainee(config, load_start(config, name)[0]), current_team()
        learner = PolicyLearner(trainee.packed, config.learner, config.loss, trainee.reference)
        learner.restore(state)
        learner.join(team)
        for batches in team.messages():
            learner.learn_share(batches)


def start(config: TuningConfig, code: Code, quiet: bool = False, assignment: SweepAssignment | None = None) -> TunedRun:
    ((label, part),) = config.search.items()
    policy, credit = build_search(label, part, code), build_credit(config.credit, code)
    tasks, progress = split_task(config, code), Progress(quiet)
    for description in dict.fromkeys(task.description for task in tasks if task.description):
        progress.say(printable(description))
    out = Path(config.out).expanduser() if config.out else None
    out = assignment.directory.path if assignment else out
    goes_on = out is not None and _saved_run(out, config)
    with torch_threads(config.threads) as threads, ExitStack() as stack:

        def claim() -> OutputDirectory:
            if assignment:
                return assignment.directory
            directory = stack.enter_context(OutputDirectory(folder.new_folder(config.out, config.name)))
            if _saved_run(directory.path, config) != goes_on:
                raise InputError(f"another process has started a run in {directory.path}")
            return directory

        def verify_sources(directory: OutputDirectory) -> None:
            require_same_sources(directory.write_path, config, code)
            if assignment:
                write_fingerprints(directory.write_path, assignment.fingerprints)
            else:
                require_same_code(directory.write_path, config, code)

        directory = claim() if goes_on else None
        if directory:
            verify_sources(directory)
        if config.model == TINY and not directory:
            progress.say("Teaching a tiny model its first solutions")
            made = warm_start(config, tasks[0])
            directory = claim()
            checkpoint.write_atomically(directory.write_path / folder.CONFIG, as_yaml(config).encode())
            write_model(directory.write_path / _START, *made)
        name = (directory.path / _START).resolve() if directory and config.model == TINY else config.model
        verify_weights(name)
        require_model_fits(name, config.device, trains_all_weights=not config.learner.lora_rank)
        model, workers = load_start(config, name), None
        if config.backend.name == "ray":
            workers = RolloutWorkers(config, code, name, [task.verifier for task in tasks])
            stack.callback(workers.pool.close)
        tuner = Tuner(config, model, tasks, policy, credit, workers)
        for task in tasks:
            if task.skipped:
                Progress(quiet=False).say(printable(f"Left out {numbered('row', task.skipped)}"))
        saved = checkpoint.load(directory.write_path / checkpoint.CHECKPOINT) if directory and goes_on else None
        if saved:
            tuner.restore(saved)
        else:
            progress.say(f"Measuring the starting model on {len(tasks[1].problems):,} held-out problems")
            tuner.begin()
        if (team := current_team()).size > 1:
            team.recruit(code, partial(_follow, config, name), tuner.learner.state())
            tuner.learner.join(team)
        directory = directory or claim()
        folder.describe(directory.write_path, config, threads, tuner.steps)
        if not goes_on:
            for file_name in (SOURCES, FINGERPRINTS):  # of an earlier attempt that made no step
                (directory.write_path / file_name).unlink(missing_ok=True)
            verify_sources(directory)
        if not goes_on or _count_held_out_rows(directory.write_path) < len(tasks[1].problems):
            rows = (json.dumps(serialise_problem(problem), default=str) + "\n" for problem in tasks[1].problems)
            checkpoint.write_atomically(directory.write_path / _HELD_OUT, "".join(rows).encode())
        tuner.keep_trees_in(directory)
        metadata = {fingerprints.CHECKPOINT_KEY: fingerprints.read_fingerprints(directory.write_path)}
        run = Run(directory, config, tuner, TuningRecovery(tuner), saved, metadata)
        run.execute(quiet)
        seconds = run.seconds
        after = _finish(directory, tuner, seconds)
        return TunedRun(directory.path, tuner.steps, seconds, tuner.before, after, config, code)


def resume(path: Path, code: Code, quiet: bool, settings: dict[str, Any]) -> TunedRun:
    config = from_stored(_read_settings(path))
    update(config, flatten(settings) | {"out": str(path), "resume": "auto"}, code)
    settle_backend(config, flatten(settings))
    require_named_cluster(config, flatten(settings))
    return start(config, code, quiet)


@dataclass
class _EvalSettings:
    episodes: int | None = within(None, 1, 10**6)
    temperature: float | None = within(None, 0, 100)
    seed: int = within(0, 0, 2**31 - 1)
    device: str = "auto"
    cache_megabytes: int | None = within(None, 1, 2**31 - 1)


def evaluate(path: Path, code: Code, options: dict[str, Any]) -> dict[str, Any]:
    """The saved model, on the run's own held-out problems."""
    column_options = {key: value for key, value in flatten(options).items() if key.startswith("columns.")}
    config = assigned(from_stored(_read_settings(path)), column_options)
    expected_row_count = (checkpoint.read_entry(path, "before") or {}).get("problems", 0)
    if _count_held_out_rows(path) < expected_row_count:
        raise InputError(
            f"{path / _HELD_OUT} has fewer than the run's {expected_row_count:,} held-out problems: "
            "`lightsearch resume` on the run writes it again"
        )
    other_options = {key: value for key, value in options.items() if key.partition(".")[0] != "columns"}
    settings = assigned(_EvalSettings(), other_options)
    task = build_task(
        dataclasses.replace(config, task=str(path / _HELD_OUT), task_args={}, split=None, limit=None), code
    )
    if (settings.episodes or 0) > len(task.problems):
        raise InputError(f"the run held out {len(task.problems):,} problems, so episodes can be no more")
    options = pick(config, "precision", "batch", *SAMPLING) | {"device": settings.device}
    options["cache_megabytes"] = settings.cache_megabytes or config.cache_megabytes
    verify_weights(path / TRAINED)
    sampler = LocalSampler(path / TRAINED, **options)
    drop_faulty(task, prompt_faults(task.problems, sampler), config.skip_bad_rows)
    temperature = config.held_out.temperature if settings.temperature is None else settings.temperature
    figures = measure(Collector(sampler, task.verifier), task.problems[: settings.episodes], temperature, settings.seed)
    return figures | {"episodes": figures["problems"], "mean_return": figures["mean_reward"]}
