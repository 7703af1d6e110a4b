"""Which runs a sweep has, where they lie, and which of them are finished."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.config.parts import build_network, build_policy, build_problem
from lightsearch.config.schema import Config, as_yaml, flatten, from_dict
from lightsearch.errors import InputError, if_memory_runs_out
from lightsearch.games import Environments
from lightsearch.reasoning.searches import build_search
from lightsearch.runs import folder
from lightsearch.runs.checkpoint import CHECKPOINT, write_atomically
from lightsearch.scaling.grid import points
from lightsearch.training import sizes
from lightsearch.tuning.config import from_stored
from lightsearch.tuning.credit import build_credit

_FINISHED = "finished.yaml"  # the budget that a run has reached
_PLACEMENT = (
    "out",
    "name",
    "threads",
    "device",
    "resident",
    "checkpoint_seconds",
    "strength_share",
    "backend",
    "workers",
    "resume",
    "env_version",  # a stored run keeps its own
)
_PARTS = ("env", "env_args", "algo", "network", "search", "play")


@dataclass
class SweptRun:
    """status: "finished", "skipped" if it had finished before, or "failed", with its `error`."""

    path: Path
    settings: dict[str, Any]
    status: str = "waiting"
    error: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)


type Job = tuple[SweptRun, Any, Code]  # with its configuration


def _identity(settings: dict[str, Any]) -> dict[str, Any]:
    """What makes a run this one and no other."""
    kept = {key: value for key, value in settings.items() if key not in _PLACEMENT}
    return {key: value for key, value in flatten(kept).items() if key not in ("budget.minutes", "budget.steps")}


def _read_identity(run_directory: Path) -> dict[str, Any]:
    """Return a stored run's `_identity`, with the defaults of the settings that were added after it began."""
    settings = folder.stored_config(run_directory)
    run_type = folder.kind_of(run_directory)
    if run_type != "reasoning":
        settings = dataclasses.asdict(from_stored(settings) if run_type == "tuning" else from_dict(settings))
    return _identity(settings)


@if_memory_runs_out("lower network.width or network.blocks")
def _try_parts(config: Any, code: Code) -> None:
    """Build what only its constructor can check."""
    if isinstance(config, Config):
        sizes.require_parts_fit(config, code)
        problem = build_problem(config, code)
        with sizes.limit_parameters(config):
            build_network(config, problem, code)
        for key in ("search", "play"):
            build_policy(key, getattr(config, key), code)
        if isinstance(problem, Environments):
            problem.close()
        return
    for label, part in config.search.items():
        build_search(label, part, code)
    build_credit(config.credit, code)


def plan(preset: Any, grid: dict[str, Any], settings: dict[str, Any]) -> list[Job]:
    """Every run's settings, checked before any starts."""
    jobs, tried = dict[str, Job](), set[str]()
    for name, point in points(grid).items():
        given = settings | point | {"out": name or "run", "resume": "auto", "backend": "local"}
        config = compose(given.pop("preset", preset), given, code := Code())
        if isinstance(config, Config):
            sizes.require_valid_game_count(config)
        parts = repr([getattr(config, key, None) for key in _PARTS])
        if parts not in tried or not isinstance(config, Config):  # which fills in a policy's defaults
            tried.add(parts)
            _try_parts(config, code)
        name = name if "seed" in point else "+".join(filter(None, (name, f"seed={config.seed}")))
        job = SweptRun(Path(name), point), config, code
        whole = _identity(dataclasses.asdict(config)), config.budget, config.device, getattr(config, "resident", None)
        if jobs.setdefault(repr(whole), job) is not job:
            raise InputError(f"the grid holds a value twice: {name} repeats another run")
    return list(jobs.values())


def find_folders(path: Path, jobs: list[Job]) -> None:
    """A run keeps the folder that it has, even if the grid has since gained a key."""
    stored = {each.parent: _read_identity(each.parent) for each in path.glob(f"*/{folder.CONFIG}")}
    named = {path / run.path for run, _, _ in jobs}
    free = {repr(sorted(settings.items())): place for place, settings in stored.items() if place not in named}
    for run, config, _ in jobs:
        settings, run.path = _identity(dataclasses.asdict(config)), path / run.path
        if run.path not in stored:
            run.path = free.pop(repr(sorted(settings.items())), run.path)
        elif changed := [key for key in settings | stored[run.path] if settings.get(key) != stored[run.path].get(key)]:
            raise InputError(f"{run.path} has another {changed[0]}: choose another out=, or list both values")
        marker = run.path / _FINISHED
        if marker.exists() and (run.path / CHECKPOINT).exists() and marker.read_bytes() == _budget(config):
            run.status = "skipped"


def _budget(config: Any) -> bytes:
    return as_yaml(config.budget).encode()


def mark_finished(run_directory: Path, config: Any) -> None:
    write_atomically(run_directory / _FINISHED, _budget(config))
