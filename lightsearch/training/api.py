"""`lightsearch.train` and `lightsearch.resume`."""

import dataclasses
import json
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from lightsearch.agent import Agent, EnvironmentAgent, load, require_fit
from lightsearch.config.backend import require_named_cluster, settle_backend
from lightsearch.config.code import Code, code_for
from lightsearch.config.compose import compose
from lightsearch.config.parts import describe_task, require_trainable
from lightsearch.config.schema import RESUMABLE, Config, coerce, flatten, from_dict, update
from lightsearch.errors import DeviceMemoryError, InputError, describe, if_memory_runs_out
from lightsearch.games import Rules
from lightsearch.mcts import PUCT
from lightsearch.runs import checkpoint, fingerprints, folder
from lightsearch.runs.fingerprints import ALLOW_CODE_CHANGE, SweepAssignment
from lightsearch.runs.metrics import read_metrics
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.runs.run import Run, command_for
from lightsearch.runs.threads import torch_threads
from lightsearch.scaling.team import led
from lightsearch.training import sizes
from lightsearch.training.best import BEST
from lightsearch.training.loop import TrainingLoop
from lightsearch.training.recovery import DROPPED_GAMES, AgentRecovery

_IN_ITS_OWN_FOLDER = "a run goes on in its own folder: to branch off, copy the folder and resume the copy"
_MOST_THREADS_BY_DEFAULT = 8  # the default networks are too small to keep more busy


@dataclass(frozen=True)
class TrainedRun:
    path: Path
    steps: int
    seconds: float
    config: Config = field(repr=False)
    code: Code = field(repr=False)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        return read_metrics(self.path)

    @property
    def best(self) -> dict[str, Any] | None:
        """best.json: the best episode of training, if one has ended and there is one player."""
        return json.loads((self.path / BEST).read_bytes()) if (self.path / BEST).exists() else None

    def agent(self) -> Agent | EnvironmentAgent:
        """The agent of the last checkpoint."""
        return load(self)

    def __fspath__(self) -> str:
        return str(self.path)


@if_memory_runs_out("lower network.width, network.blocks, selfplay.games or replay.megabytes")
def _build(config: Config, code: Code) -> TrainingLoop:
    """Build and try out every part, before anything is written."""
    require_trainable(config, code)
    sizes.require_parts_fit(config, code)
    with sizes.limit_parameters(config):
        loop = TrainingLoop(config, code)
    roots = loop.collector.episodes.positions[:2] if isinstance(loop.problem, Rules) else loop.problem.observed  # type: ignore[attr-defined]
    try:
        with sizes.record_activations() as output_sizes:
            trial = PUCT(1).search(loop.model, roots, seed=0)
    except DeviceMemoryError:
        raise
    except Exception as error:  # whatever the user's code raises
        task = describe_task(config, loop.problem) if config.model.learned else None
        shapes = task.shapes if task else list(roots.observation.shape[1:])
        floats = "; actions are floats" if task and not task.is_plain else ""
        given = f"each observation has shape {shapes}{floats}"
        raise InputError(f"network: {describe(error, 'the network')} ({given})") from error
    sizes.require_batches_fit(config, trial, sum(output_sizes.values()), loop.collector.policy)
    return loop


def _compare_code(
    path: Path,
    saved: dict[str, Any],
    config: Config,
    code: Code,
    current: fingerprints.Fingerprints,
    is_change_allowed: bool,
) -> str | None:
    """Return how the user's code differs from that of the run in `path`. Unless that is allowed, refuse it."""
    change = fingerprints.describe_change(saved.get(fingerprints.CHECKPOINT_KEY, {}), current, config, code)
    if change and not is_change_allowed:
        override = f"run {command_for('resume', path, config)} {ALLOW_CODE_CHANGE}=true"
        raise fingerprints.create_change_error(change, path, override)
    return change


def _restore(loop: TrainingLoop, directory: OutputDirectory, saved: dict[str, Any], has_new_code: bool) -> str | None:
    """Return what the user should know, if the resume is not exact."""
    require_fit(loop.learner.network, saved["weights"])
    if has_new_code:  # the stored moves may no longer be legal
        saved["collector"] = {key: saved["collector"][key] for key in ("steps", "games")}
    notice = loop.restore(directory.write_path, saved)
    if has_new_code or saved.get(DROPPED_GAMES):
        cause = "The code has changed" if has_new_code else "The run stopped in the middle of a move"
        return f"{cause}, so the games in progress start anew; their steps are kept."
    return notice


def _execute(
    directory: OutputDirectory,
    loop: TrainingLoop,
    code: Code,
    saved: dict[str, Any] | None,
    quiet: bool,
    allow_code_change: bool = False,
    known_fingerprints: fingerprints.Fingerprints | None = None,
) -> TrainedRun:
    config = loop.config
    with ExitStack() as loop_stack:
        loop_stack.callback(loop.close)
        current = fingerprints.compute_fingerprints(config, code) if known_fingerprints is None else known_fingerprints
        change = _compare_code(directory.path, saved, config, code, current, allow_code_change) if saved else None
        notice = _restore(loop, directory, saved, change is not None) if saved else None
        loop.spread_out()
        most = min(loop.workers.pool.spare_cores if loop.workers else 2**20, _MOST_THREADS_BY_DEFAULT)
        with torch_threads(config.threads, most) as threads:
            folder.describe(directory.write_path, config, threads, loop.steps, loop.whereabouts, change)
            fingerprints.write_fingerprints(directory.write_path, current)
            run = Run(directory, config, loop, AgentRecovery(loop), saved, {fingerprints.CHECKPOINT_KEY: current})
            run.execute(quiet, notice, None if loop.workers else loop_stack.close)
        return TrainedRun(directory.path, loop.steps, run.seconds, config, code)


def _load_checkpoint(path: Path) -> dict[str, Any]:
    saved = checkpoint.load(path / checkpoint.CHECKPOINT)
    if "weights" not in saved:  # a language model's run is recognised by its config.yaml
        raise InputError(f"{path / checkpoint.CHECKPOINT} holds no agent, and {folder.CONFIG} is missing or damaged")
    return saved


def _require_same_run(path: Path, stored: Config, config: Config) -> None:
    old, new = flatten(dataclasses.asdict(stored)), flatten(dataclasses.asdict(config))
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key) and key.partition(".")[0] not in RESUMABLE:
            raise InputError(
                f"the run in {path} has {key}={old.get(key)}, not {new.get(key)}; "
                f"a resumed run may change only {', '.join(RESUMABLE[:-2])}"
            )


def train(preset: str | Path | None = None, *, quiet: bool = False, **settings: Any) -> Any:
    """Train from a preset or a YAML file, with `settings` on top: `train("connect_four", budget={"minutes": 1})`.

    `env`, `network`, its `encoder` and `dynamics`, `search`, `play` and `losses` also take your own code.
    It returns a `TrainedRun` or, for a language model, a `TunedRun`; under torchrun, None in all ranks but the first.
    """
    code = Code()
    return start(compose(preset, settings, code), code, quiet)


def _open_same_run(path: Path, config: Config) -> dict[str, Any] | None:
    """Return the checkpoint that `config` goes on from, or None if `path` is free for it. Refuse anything else."""
    if folder.kind_of(path) != "agent":
        raise InputError(f"{path} holds a language model's run: choose another out=")
    has_checkpoint = (path / checkpoint.CHECKPOINT).exists()
    if config.resume and (has_checkpoint or folder.is_unstarted(path)):
        saved = _load_checkpoint(path) if has_checkpoint else None
        stored = from_dict(saved["config"] if saved else folder.stored_config(path))
        config.env_version = stored.env_version
        _require_same_run(path, stored, config)
        return saved
    if has_checkpoint:
        raise InputError(f"{path} holds a run: choose another out=, or {command_for('resume', path, config)}")
    if not folder.is_empty(path):
        raise InputError(f"{path} is not empty: choose another out=")
    return None


@led
def start(config: Any, code: Code, quiet: bool = False, assignment: SweepAssignment | None = None) -> Any:
    if not isinstance(config, Config):
        return import_module("lightsearch.tuning.api").start(config, code, quiet, assignment)
    with ExitStack() as stack:
        directory = assignment.directory if assignment else None
        if directory is None and config.out and (out := Path(config.out).expanduser()).is_dir():
            directory = stack.enter_context(OutputDirectory(out))
        saved = _open_same_run(directory.path, config) if directory else None
        if saved is None:
            sizes.require_valid_game_count(config)
        loop = _build(config, code)
        if directory is None:  # created only now, so that bad settings leave nothing behind
            directory = stack.enter_context(OutputDirectory(folder.new_folder(config.out, config.name)))
            saved = _open_same_run(directory.path, config)
        if assignment:
            if config.env_version != Config.env_version:  # the sweep recorded it with the current encoding
                assignment.fingerprints.pop(fingerprints.TRACE, None)
            return _execute(directory, loop, code, saved, quiet, True, assignment.fingerprints)
        return _execute(directory, loop, code, saved, quiet)


@led
def resume(run: Any, /, *, code: Any = None, quiet: bool = False, **settings: Any) -> Any:
    """Go on from a run's last checkpoint. Budgets are totals: raise one to train a finished run further.

    `allow_code_change=True` lets an agent's run go on although your own code has changed, as after a bug fix.
    It returns what the run's first call did: a `TrainedRun`, a `TunedRun` or a `ReasoningRun`.
    """
    if (kind := folder.kind_of(run)) != "agent":
        if "out" in settings:
            raise InputError(_IN_ITS_OWN_FOLDER)
        if ALLOW_CODE_CHANGE in settings:
            raise InputError(f"{ALLOW_CODE_CHANGE} is for agents: a language model's run never mixes two graders")
        return import_module(f"lightsearch.{kind}.api").resume(
            Path(run).expanduser(), code_for(run, code), quiet, settings
        )
    file, code = checkpoint.find(run), code_for(run, code)
    if file.name != checkpoint.CHECKPOINT:
        raise InputError(f"resume takes a run's folder, with its replay buffer, not the lone checkpoint {file}")
    allow_code_change = coerce(ALLOW_CODE_CHANGE, settings.pop(ALLOW_CODE_CHANGE, False), bool)
    with OutputDirectory(file.parent) as directory:
        saved = _load_checkpoint(directory.write_path)
        config, settings = from_dict(saved["config"]), flatten(settings)
        if "out" in settings:
            raise InputError(_IN_ITS_OWN_FOLDER)
        update(config, ({"resident": None} if "device" in settings else {}) | settings)
        settle_backend(config, settings, lags=True)
        require_named_cluster(config, settings)
        _require_same_run(file.parent, from_dict(saved["config"]), config)
        return _execute(directory, _build(config, code), code, saved, quiet, allow_code_change)
