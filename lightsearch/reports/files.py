"""A comparison's folder. Only what an earlier comparison wrote there is replaced."""

import csv
import io
from pathlib import Path
from typing import Any

from lightsearch.errors import InputError
from lightsearch.runs.checkpoint import write_atomically

_LIST = ".lightsearch-comparison"  # what a comparison wrote, and the next one may replace


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        is_risky = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r"))
        return f"'{value}" if is_risky else value

    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(
        [rows[0], *(map(cell, x.values()) for x in rows)]
    )
    return file.getvalue().encode(errors="replace")


def earlier_files(path: Path) -> list[Path]:
    if (path / _LIST).is_file():
        names = (path / _LIST).read_text(encoding="utf-8").split()
        return [each for each in path.iterdir() if each.name in names]
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise InputError(f"{path} exists, and holds no comparison: choose another out=")
    return []


def write_files(path: Path, files: dict[str, bytes]) -> None:
    earlier = earlier_files(path)
    path.mkdir(parents=True, exist_ok=True)
    for name, content in ({_LIST: "\n".join(files).encode()} | files).items():
        write_atomically(path / name, content)
    for stale in (each for each in earlier if each.name not in files):
        stale.unlink()
