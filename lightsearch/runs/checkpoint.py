"""Files that are either whole or absent, and that hold data only."""

import os
import pickle
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import torch

from lightsearch.errors import InputError

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.pt"
PARTIAL_SUFFIX = ".lightsearch.partial"  # of a temporary file; no file of the user's has it
_DIRECTORY_ATTRIBUTE = 0x10  # in a zip member's external attributes


def write_atomically(path: Path, data: bytes | Callable[[BinaryIO], None]) -> None:
    """After a crash or on a full disk, `path` holds either what it did before or all that `data` is or writes."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    partial.unlink(missing_ok=True)  # left by a killed process
    try:
        with partial.open("xb") as file:
            data(file) if callable(data) else file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # make the new name durable before anything that it replaces is deleted
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def save(path: Path, content: dict[str, Any]) -> None:
    previous_crc_option = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(True)  # `load` verifies the CRCs, and the caller may have disabled them
    try:
        write_atomically(path, lambda file: torch.save({"format_version": FORMAT_VERSION, **content}, file))
    except RuntimeError as error:  # torch hides the cause of a failed write behind its own clean-up
        raise error.__context__ if isinstance(error.__context__, OSError) else error from None
    finally:
        torch.serialization.set_crc32_options(previous_crc_option)


def _verify_archive(file: BinaryIO) -> None:
    """Raise `BadZipFile` unless every member matches its CRC-32, which `torch.load` does not check."""
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            # No CRC covers these fields. torch returns uninitialised memory for a member marked as a directory.
            is_marked_as_directory = member.external_attr & _DIRECTORY_ATTRIBUTE and not member.is_dir()
            is_stored = member.compress_type == zipfile.ZIP_STORED
            if is_marked_as_directory or (is_stored and member.compress_size != member.file_size):
                raise zipfile.BadZipFile(f"the header of {member.filename} is invalid")
            with archive.open(member) as stream:
                while stream.read(2**20):
                    pass
    file.seek(0)


def load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:  # opened once, since a live run may replace it
            _verify_archive(file)
            content = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except PermissionError:
        raise
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a lightsearch checkpoint, or is damaged: {error}") from None
    except pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError:
        content = None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise InputError(f"{path} is not a lightsearch checkpoint, or is damaged")
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format version {content['format_version']}: upgrade lightsearch to open it")
    return content


def read_entry(run_directory: Path, key: str) -> Any:
    """Return a checkpoint's small entry without reading its tensors, or None if it is missing or damaged."""
    path = run_directory / CHECKPOINT
    try:
        with zipfile.ZipFile(path) as archive:
            archive.read(next(name for name in archive.namelist() if name.endswith("/data.pkl")))  # verifies the CRC
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)[key]
    except Exception:  # `load` reports the cause
        return None


def find(path: str | Path) -> Path:
    """The checkpoint that a run's folder, or the file itself, stands for."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"there is no run or checkpoint at {path}")
    if path.is_dir() and not (path / CHECKPOINT).exists():
        inside = sorted(str(each.parent) for each in path.glob(f"*/{CHECKPOINT}"))
        raise InputError(f"{path} holds no {CHECKPOINT}" + (f": did you mean {inside[0]}?" if inside else ""))
    return path / CHECKPOINT if path.is_dir() else path
