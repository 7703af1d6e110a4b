"""What a run's results rest on beyond its settings, so that it never goes on with other code or weights."""

import dataclasses
import hashlib
import inspect
import json
import platform
import warnings
from pathlib import Path
from typing import Any

from lightsearch.config.code import Code, is_reference
from lightsearch.errors import InputError
from lightsearch.reasoning.config import LanguageConfig
from lightsearch.runs.checkpoint import write_atomically
from lightsearch.runs.folder import read_starts

SOURCES = "sources.json"
_SAMPLE = 2**20  # bytes from each end and the middle of a file of weights


def _is_fingerprinted_by_bytecode(reference: str, definition: Any) -> bool:
    return inspect.isfunction(definition) and not Path(reference.rpartition(":")[0]).is_file()


def _was_started_by_other_python(run_directory: Path) -> bool:
    """Return whether the run's latest start used another minor version of Python, and so other bytecode."""
    starts = read_starts(run_directory)
    if not starts or "python" not in starts[-1]:
        return False
    stored_version = starts[-1]["python"]
    return tuple(stored_version.split(".")[:2]) != platform.python_version_tuple()[:2]


def _of_code(reference: str, found: Any) -> bytes:
    if (file := Path(reference.rpartition(":")[0])).is_file():
        return file.read_bytes()
    if inspect.isfunction(found):
        constants = [each for each in found.__code__.co_consts if isinstance(each, str | int | float)]
        return repr((found.__code__.co_code, found.__code__.co_names, constants)).encode()
    return repr(found if dataclasses.is_dataclass(found) else type(found).__qualname__).encode()


def _of_weights(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("model/*.safetensors"), *folder.glob("*.bin")]):
        with path.open("rb") as file:
            for start in (0, (size := path.stat().st_size) // 2, max(size - _SAMPLE, 0)):
                file.seek(start)
                digest.update(file.read(_SAMPLE))
    return digest.digest()


def require_same_sources(folder: Path, config: LanguageConfig, code: Code, served_model: str = "") -> None:
    """Compare with the folder's sources.json, and add what is new to it."""
    references = {"verifier": config.verifier} | {f"search.{key}": part["name"] for key, part in config.search.items()}
    references |= {"credit": config.credit["name"]} if hasattr(config, "credit") else {}
    definitions = {key: code.resolve(name, key) for key, name in references.items() if is_reference(name)}
    contents = {key: _of_code(references[key], definition) for key, definition in definitions.items()}
    for key in ("model", "reward_model"):
        if (name := getattr(config, key, None)) and Path(name).is_absolute():
            if not Path(name).is_dir():
                raise InputError(f"there is no folder {name}: if it has moved, give its new place as {key}=")
            contents[key] = _of_weights(Path(name))
    sources = {key: hashlib.sha256(content).hexdigest()[:16] for key, content in contents.items()}
    sources["served_model"] = served_model
    path = folder / SOURCES
    try:
        stored = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise InputError(f"{path} is damaged: delete it if the run's code and models are unchanged") from None
    if _was_started_by_other_python(folder):
        for key, definition in definitions.items():
            if _is_fingerprinted_by_bytecode(references[key], definition) and stored.pop(key, None):
                message = f"{key} is assumed unchanged: its bytecode was fingerprinted under another Python version"
                warnings.warn(message, stacklevel=1)
    if changed := [key for key, source in sources.items() if stored.get(key, source) != source]:
        raise InputError(
            f"{changed[0]} has changed since the run in {folder}, so results would mix: choose another out="
        )
    write_atomically(path, json.dumps(stored | sources, indent=2).encode())
