"""Write a transformers directory without touching the user's files in it, and detect damage to its weights."""

import itertools
import json
import os
import shutil
import zlib
from pathlib import Path
from typing import Any

from lightsearch.errors import InputError
from lightsearch.runs.checkpoint import PARTIAL_SUFFIX, write_atomically
from lightsearch.world_models.language.loading import TRAINED, without_bars

# A list of versions, each of which maps the files that were written to their CRC-32. There are two during a write.
MANIFEST = ".lightsearch-manifest.json"
_WEIGHTS_SUFFIX = ".safetensors"
_MODEL_CARD = "README.md"  # peft writes a template

type Checksums = dict[str, int]


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _read_manifest(directory: Path) -> list[Checksums]:
    """Return no versions for a directory that has no readable manifest."""
    try:
        return [dict(version) for version in json.loads((directory / MANIFEST).read_bytes())]
    except OSError, ValueError, TypeError:
        return []


def _write_manifest(directory: Path, versions: list[Checksums]) -> None:
    write_atomically(directory / MANIFEST, json.dumps(versions).encode())


def _is_unmodified(directory: Path, name: str, versions: list[Checksums]) -> bool:
    path = directory / name
    return path.is_file() and _compute_checksum(path) in [version.get(name) for version in versions]


def _back_up(path: Path) -> None:
    candidates = (path.with_name(f"{path.name}.backup-{index}") for index in itertools.count(1))
    path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))


def _save_parts(staging_directory: Path, parts: tuple[Any, ...]) -> Checksums:
    with without_bars():
        for part in parts:
            part.save_pretrained(staging_directory)
    paths = sorted(path for path in staging_directory.rglob("*") if path.is_file())
    return {path.relative_to(staging_directory).as_posix(): _compute_checksum(path) for path in paths}


def _move_files(staging_directory: Path, directory: Path, checksums: Checksums) -> None:
    """Replace the files one by one. One that the user has written or edited is kept, under a backup name."""
    previous_versions = _read_manifest(directory)
    if previous_versions:
        _write_manifest(directory, [*previous_versions, checksums])
    for name in checksums:
        path = directory / name
        is_exempt = not path.exists() or name.endswith(_WEIGHTS_SUFFIX)
        if not is_exempt and not _is_unmodified(directory, name, [*previous_versions, checksums]):
            if name == _MODEL_CARD:
                continue
            _back_up(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).replace(path)
    previous_names = {name for version in previous_versions for name in version}
    for path in directory.iterdir():  # such as the shards of an earlier layout
        if path.name in previous_names - checksums.keys() and _is_unmodified(directory, path.name, previous_versions):
            path.unlink()
    _write_manifest(directory, [checksums])


def write_model(directory: Path, *parts: Any) -> None:
    """Save a model and its tokenizer as an ordinary transformers directory. No file is ever seen half written."""
    is_new = not directory.exists()
    # Inside the directory if there is one, since that may be a link to another file system.
    staging_directory = (directory.parent if is_new else directory) / f".{directory.name}{PARTIAL_SUFFIX}"
    shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
    try:
        checksums = _save_parts(staging_directory, parts)
        if is_new:
            _write_manifest(staging_directory, [checksums])
            staging_directory.rename(directory)
        else:
            _move_files(staging_directory, directory, checksums)
    except Exception as error:  # safetensors and tokenizers have their own, for a full disk too
        raise OSError(f"cannot write {directory}: {error}") from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def verify_weights(model: str | Path) -> None:
    """Refuse a directory of `write_model`, or a run with one, whose weights differ from those that were written."""
    directory = Path(model).expanduser()
    if not (directory / MANIFEST).exists() and not (directory / "config.json").exists():
        directory /= TRAINED
    versions = _read_manifest(directory)
    weight_versions = [
        {name: checksum for name, checksum in version.items() if name.endswith(_WEIGHTS_SUFFIX)} for version in versions
    ]
    paths = {name: directory / name for version in weight_versions for name in version}
    actual = {name: _compute_checksum(path) for name, path in paths.items() if path.is_file()}
    if not actual or any(expected.items() <= actual.items() for expected in weight_versions):
        return
    if _read_manifest(directory) != versions:  # a live run has just replaced the files
        verify_weights(directory)
        return
    name = next(name for name, checksum in weight_versions[-1].items() if actual.get(name) != checksum)
    advice = "`lightsearch resume` on its run writes it again. " if directory.name == TRAINED else ""
    raise InputError(
        f"{directory / name} is damaged: its CRC-32 is not the one that was written. "
        f"{advice}If you changed it on purpose, delete {directory / MANIFEST}"
    )
