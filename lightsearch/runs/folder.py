"""Claiming a run's folder, so that no run ever overwrites another."""

import itertools
import json
import os
import platform
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml

from lightsearch.config.schema import as_yaml
from lightsearch.config.yaml_documents import load_yaml
from lightsearch.errors import InputError
from lightsearch.runs.checkpoint import CHECKPOINT, PARTIAL_SUFFIX, write_atomically
from lightsearch.runs.metrics import METRICS
from lightsearch.runs.output_directory import LOCK_FILE

CONFIG = "config.yaml"
LOG = "sweep.log"
SYSTEM = "system.json"
# Noted where they are in use.
_PACKAGES = (
    "lightsearch",
    "torch",
    "numba",
    "numpy",
    "gymnasium",
    "ale-py",
    "minigrid",
    "mujoco",
    "dm-control",
    "transformers",
    "ray",
)


def new_folder(out: str | None, name: str) -> Path:
    """The folder `out`, or else the first of runs/NAME, runs/NAME-2, ... that nobody has made."""
    if out:
        if (path := Path(out).expanduser()).is_file():
            raise InputError(f"out={path} is a file, not a folder")
        path.mkdir(parents=True, exist_ok=True)
        return path
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = Path("runs") / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def is_empty(path: Path, *but_for: str) -> bool:
    ignored_names = {LOCK_FILE, LOG, *but_for}
    return all(entry.name in ignored_names or entry.name.endswith(PARTIAL_SUFFIX) for entry in path.iterdir())


def _has_generated_config(path: Path) -> bool:
    """Return whether config.yaml is formatted as `as_yaml` writes it, and so holds nothing that the user typed."""
    try:
        regenerated = yaml.safe_dump(stored_config(path), sort_keys=False, allow_unicode=True)
    except InputError:
        return False
    return regenerated.encode() == (path / CONFIG).read_bytes()


def is_unstarted(path: Path, *setup_names: str) -> bool:
    """Return whether a run was set up here, but stopped before its first step.

    setup_names: the entries that this type of run creates between config.yaml and system.json.
    """
    metrics = path / METRICS
    if not (path / CONFIG).exists() or (metrics.exists() and metrics.stat().st_size) or any(path.glob("replay/*")):
        return False
    return bool(read_starts(path)) or (_has_generated_config(path) and is_empty(path, CONFIG, *setup_names))


def stored_config(path: Path) -> dict[str, Any]:
    try:
        stored = load_yaml((path / CONFIG).read_bytes())
    except yaml.YAMLError, FileNotFoundError, NotADirectoryError:
        stored = None
    if not isinstance(stored, dict) or not isinstance(stored.get("search"), dict):
        raise InputError(f"{path / CONFIG} is missing or damaged")
    return stored


def kind_of(run: Any) -> str:
    """ "tuning" for a language model's training, "reasoning" for a run of `reason`, and "agent" for anything else."""
    try:
        stored = stored_config(Path(run).expanduser())
    except InputError, TypeError:
        return "agent"
    if "task" not in stored:
        return "agent"
    is_trained = "algo" in stored or (Path(run).expanduser() / CHECKPOINT).exists()  # config.yaml may be truncated
    return "tuning" if is_trained else "reasoning"


def read_starts(path: Path) -> list[dict[str, Any]]:
    """Return the entries of system.json, one for each start. Of a damaged file, return those before the damage."""
    try:
        text = (path / SYSTEM).read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return []
    starts = []
    end_index = 0
    with suppress(ValueError):  # no further entry, or a damaged one
        while True:
            start, end_index = json.JSONDecoder().raw_decode(text, text.index("{", end_index))
            if "from_step" not in start:
                break
            starts.append(start)
    return starts


def describe(
    path: Path, config: Any, threads: int, steps: int, whereabouts: str | None = None, code_change: str | None = None
) -> None:
    """Write the resolved configuration, and add the versions and hardware of this start to system.json.

    code_change: how the user's code differs from that of the previous start.
    """
    write_atomically(path / CONFIG, as_yaml(config).encode())
    starts = read_starts(path)
    starts.append(
        {
            "from_step": steps,
            "python": platform.python_version(),
            "packages": {name: version(name) for name in _PACKAGES if name.replace("-", "_") in sys.modules},
            "platform": platform.platform(),
            "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
            "cores": os.cpu_count(),
            "threads": threads,
            "device": whereabouts or config.device,
        }
        | ({"code_change": code_change} if code_change else {})
    )
    write_atomically(path / SYSTEM, json.dumps(starts, indent=2).encode())
