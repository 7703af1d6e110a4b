"""fingerprints.json: the user's code as a run has used it, so that the run never goes on with other code."""

import dataclasses
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

from lightsearch.config.code import Code, is_reference
from lightsearch.config.parts import build_problem
from lightsearch.config.schema import Config, flatten, takes_code
from lightsearch.errors import InputError
from lightsearch.games import Rules
from lightsearch.runs.behaviour_trace import are_traces_equal, record_repeatable_trace
from lightsearch.runs.checkpoint import read_entry, write_atomically
from lightsearch.runs.code_checksum import BYTECODE_SEPARATOR, compute_code_checksum, is_user_code
from lightsearch.runs.output_directory import OutputDirectory

FINGERPRINTS = "fingerprints.json"
CHECKPOINT_KEY = "fingerprints"  # a checkpoint holds a copy
TRACE = "env_trace"
ALLOW_CODE_CHANGE = "allow_code_change"  # the setting of `resume` and `sweep`
_REPEATS_BEFORE_REFUSAL = 8

type Fingerprints = dict[str, Any]  # a checksum for each setting that names the user's code, and the `TRACE`


@dataclasses.dataclass(frozen=True)
class SweepAssignment:
    """What a sweep gives a run: its locked directory, and fingerprints that the sweep has already verified."""

    directory: OutputDirectory
    fingerprints: Fingerprints


def get_code_references(settings: dict[str, Any]) -> dict[str, str]:
    """Return the references to the user's code in a configuration, by the key that `Code.resolve` takes."""
    return {
        key if key.startswith("losses.") else key.removesuffix(".name"): value
        for key, value in flatten(settings).items()
        if takes_code(key) and is_reference(str(value))
    }


def _list_environment_classes(config: Config, code: Code) -> list[type]:
    """Return the user's classes among a Gymnasium environment and its wrappers, which an id does not name."""
    problem = build_problem(config, code)
    if isinstance(problem, Rules):
        return []
    classes = []
    with closing(problem):
        layer = getattr(problem, "envs", [None])[0]
        while layer is not None:
            classes.append(type(layer))
            layer = vars(layer).get("env")
    return list(filter(is_user_code, classes))


def _list_registered_arguments(env: str) -> list[Any]:
    spec = gymnasium.registry.get(env.rpartition(":")[2]) if env.startswith("gym:") else None
    return [spec.max_episode_steps, *sorted(spec.kwargs.items())] if spec else []


def _compute_checksums(config: Any, code: Code, from_memory: bool = False) -> Fingerprints:
    references = get_code_references(dataclasses.asdict(config))
    definitions = {key: [code.resolve(reference, key)] for key, reference in references.items()}
    if isinstance(config, Config) and ("env" in references or config.env.startswith("gym:")):
        classes = _list_environment_classes(config, code)
        if classes or config.env.count(":") > 1:  # "gym:MODULE:ID" may register an installed class
            definitions["env"] = definitions.get("env", []) + classes + _list_registered_arguments(config.env)
    return {key: compute_code_checksum(*values, from_memory=from_memory) for key, values in definitions.items()}


def compute_fingerprints(config: Any, code: Code) -> Fingerprints:
    fingerprints = _compute_checksums(config, code)
    if "env" in fingerprints:
        fingerprints[TRACE] = record_repeatable_trace(config, code, repeat_count=1)
    return fingerprints


def read_fingerprints(run_directory: Path) -> Fingerprints:
    """Return no fingerprints for a run without the user's code, or one from before they were stored."""
    path = run_directory / FINGERPRINTS
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError, TypeError:
        stored = read_entry(run_directory, CHECKPOINT_KEY)
    if stored is None:
        raise InputError(f"{path} is damaged: if your code has not changed since the run began, delete it")
    return stored


def write_fingerprints(run_directory: Path, fingerprints: Fingerprints) -> None:
    if fingerprints:
        write_atomically(run_directory / FINGERPRINTS, json.dumps(fingerprints).encode())


def _are_checksums_different(first: str, second: str) -> bool:
    """The bytecode of two Python versions cannot be compared."""
    python_versions = {checksum.partition(BYTECODE_SEPARATOR)[2] for checksum in (first, second)} - {""}
    return first != second and len(python_versions) < 2


def describe_change(stored: Fingerprints, current: Fingerprints, config: Any, code: Code) -> str | None:
    """Return what differs between two sets of fingerprints, or None. `current` is that of `config` and `code`."""
    for key in sorted((stored.keys() & current.keys()) - {TRACE}):
        checksum = current[key]
        if BYTECODE_SEPARATOR in stored[key] and BYTECODE_SEPARATOR not in checksum:  # moved from a notebook to a file
            checksum = _compute_checksums(config, code, from_memory=True)[key]
        if _are_checksums_different(stored[key], checksum):
            return f"{key} has changed (in its own file, or in one that it imports)"
    if not stored.get(TRACE) or not current.get(TRACE) or are_traces_equal(stored[TRACE], current[TRACE]):
        return None
    # An environment with randomness of its own may have repeated itself by chance.
    trace = record_repeatable_trace(config, code, _REPEATS_BEFORE_REFUSAL)
    if not trace or are_traces_equal(stored[TRACE], trace):
        return None
    return "env has changed (the same seeds and actions give other observations, legal actions or rewards)"


def create_change_error(change: str, run_directory: Path, override: str | None = None) -> InputError:
    """override: what the user can do to go on with the changed code."""
    return InputError(
        f"{change} since the run in {run_directory} began, so results would mix two versions: undo the change, "
        "or choose another out=" + (f"; to go on with the new code, as after a bug fix, {override}" if override else "")
    )


def require_same_code(run_directory: Path, config: Any, code: Code) -> None:
    """Refuse code that differs from the run's. Fingerprints that the run lacks are added to it."""
    stored = read_fingerprints(run_directory)
    current = compute_fingerprints(config, code)
    change = describe_change(stored, current, config, code)
    if change:
        raise create_change_error(change, run_directory)
    write_fingerprints(run_directory, stored | current)
