"""Hold all runs of a sweep to one version of the user's code: across its invocations, and while it runs."""

import dataclasses
import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from lightsearch.config.code import Code
from lightsearch.config.schema import Config
from lightsearch.errors import InputError
from lightsearch.runs import fingerprints, folder
from lightsearch.runs.checkpoint import CHECKPOINT
from lightsearch.runs.fingerprints import ALLOW_CODE_CHANGE, TRACE, Fingerprints
from lightsearch.scaling.plan import Job


def _compute_task_checksum(config: Any) -> Fingerprints:
    """A run checks its own rows, but not that the other seeds had the same."""
    task = getattr(config, "task", None)
    if not task or not Path(task).is_file():
        return {}
    with Path(task).open("rb") as file:
        return {"task": hashlib.file_digest(file, "sha256").hexdigest()[:16]}


def _identify_subject(key: str, settings: dict[str, Any]) -> str:
    """Return what the fingerprint `key` describes. Two runs with equal subjects must have equal fingerprints."""
    if key == "env":
        return repr((key, settings["env"], sorted(settings["env_args"].items())))
    if key == TRACE:
        return repr(
            (_identify_subject("env", settings), settings.get("env_version"), settings["selfplay"]["max_steps"])
        )
    return repr((key, fingerprints.get_code_references(settings).get(key) or settings.get(key)))


class SweepCode:
    def __init__(self, jobs: list[Job]) -> None:
        self._jobs = jobs
        self._fingerprints: dict[int, Fingerprints] = {}  # by the id of a job's configuration
        cache: dict[str, Fingerprints] = {}
        for _, config, code in jobs:
            settings = dataclasses.asdict(config)
            keys = [*fingerprints.get_code_references(settings), TRACE if isinstance(config, Config) else "task"]
            cache_key = repr([_identify_subject(key, settings) for key in keys])
            if cache_key not in cache:
                cache[cache_key] = fingerprints.compute_fingerprints(config, code) | _compute_task_checksum(config)
            self._fingerprints[id(config)] = cache[cache_key]

    def require_same_as_stored(self, sweep_directory: Path, allow_code_change: bool) -> None:
        """Compare with every run in the directory that has a checkpoint, whether or not the grid still lists it."""
        stored: dict[str, dict[str, tuple[Any, Path]]] = defaultdict(dict)  # by subject, the distinct fingerprints
        for checkpoint_path in sorted(sweep_directory.glob(f"*/{CHECKPOINT}")):
            run_directory = checkpoint_path.parent
            for key, value in fingerprints.read_fingerprints(run_directory).items():
                subject = _identify_subject(key, folder.stored_config(run_directory))
                stored[subject].setdefault(repr(value), (value, run_directory))
        for _, config, code in self._jobs:
            if allow_code_change and isinstance(config, Config):
                continue
            settings = dataclasses.asdict(config)
            for key in self._fingerprints[id(config)]:
                for value, run_directory in stored.pop(_identify_subject(key, settings), {}).values():
                    self._require_same({key: value}, run_directory, config, code)

    def _require_same(self, stored: Fingerprints, run_directory: Path, config: Any, code: Code) -> None:
        change = fingerprints.describe_change(stored, self._fingerprints[id(config)], config, code)
        if change:
            override = f"add {ALLOW_CODE_CHANGE}=true" if isinstance(config, Config) else None
            raise fingerprints.create_change_error(change, run_directory, override)

    def get_verified_fingerprints(self, job: Job) -> Fingerprints:
        """Return a job's fingerprints from the start of the sweep. Refuse the job if they no longer hold."""
        _, config, code = job
        planned = self._fingerprints[id(config)]
        current = fingerprints.compute_fingerprints(config, code) | _compute_task_checksum(config)
        change = fingerprints.describe_change(planned, current, config, code)
        if change:
            raise InputError(f"{change} while the sweep was running: undo the change, and run the sweep again")
        return planned
