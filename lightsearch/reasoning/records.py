"""One file per policy, with a line for each finished problem."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from lightsearch.errors import InputError
from lightsearch.runs.checkpoint import write_atomically

FORMAT_VERSION = 1
TREES = "trees"
_BULKY = ("branches", "prompt_tokens", "prompt")


class Records:
    def __init__(self, run_directory: os.PathLike[str], label: str) -> None:
        self._run_directory = run_directory
        self._label = label
        if self.path.parent != Path(run_directory) / TREES:
            raise InputError(f"{label!r} is no label of a policy")
        self._whole_bytes = 0

    @property
    def path(self) -> Path:
        """Resolved on each use, since a live run's directory can be renamed."""
        return Path(self._run_directory) / TREES / f"{self._label}.jsonl"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A last line that a kill cut short is passed over."""
        self._whole_bytes = 0
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                try:
                    version = (record := json.loads(line))["format_version"]
                except ValueError, TypeError, KeyError:
                    raise InputError(
                        f"line {number} of {self.path} is damaged: delete it to redo that problem"
                    ) from None
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} has format version {version}: upgrade lightsearch to open it")
                self._whole_bytes += len(line)
                yield record

    def reopen(self) -> dict[int, dict[str, Any]]:
        """Make the file ready for `append`, and give the records so far, in brief, by problem number."""
        found = {record["number"]: brief(record) for record in self}
        self.truncate(self._whole_bytes)
        return found

    def truncate(self, size: int) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("ab") as file:
            file.truncate(min(size, file.tell()))

    def append(self, *records: dict[str, Any]) -> int:
        """Returns the file's new size."""
        with self.path.open("ab") as file:
            _write_records(file, records)
            file.flush()
            os.fsync(file.fileno())
            return file.tell()

    def replace(self, records: Iterable[dict[str, Any]]) -> None:
        """Replace the file atomically. `records` may be read from it meanwhile."""
        self.path.parent.mkdir(exist_ok=True)
        write_atomically(self.path, lambda file: _write_records(file, records))


def _write_records(file: BinaryIO, records: Iterable[dict[str, Any]]) -> None:
    for record in records:
        file.write(json.dumps({"format_version": FORMAT_VERSION} | record, default=str).encode() + b"\n")


def brief(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in _BULKY}
