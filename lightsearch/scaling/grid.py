"""A sweep's grid: its notation on the command line, its points, and their folders' names."""

import itertools
import math
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from lightsearch.errors import InputError

MOST_RUNS = 10_000
_LONGEST_VALUE, _LONGEST_NAME = 40, 200


def alternatives(text: str) -> list[str]:
    """Split at the commas outside brackets. `0..2` stands for 0, 1 and 2."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    values: list[str] = []
    for part in map(str.strip, parts):
        if not part:
            raise InputError(f"{text!r} has an empty value")
        if span := re.fullmatch(r"(\d{1,18})\.\.(\d{1,18})", part):
            if not 0 <= int(span[2]) - int(span[1]) < MOST_RUNS:
                raise InputError(f"{part} must rise, and hold at most {MOST_RUNS:,} values")
            values += map(str, range(int(span[1]), int(span[2]) + 1))
        else:
            values.append(part)
    return values


def _plain(text: str, longest: int) -> str:
    """Safe in a folder's name. Where that loses anything, a checksum tells it from others."""
    safe = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip(".")[-longest:]
    return safe if safe == text else f"{safe}-{zlib.crc32(text.encode(errors='replace')):08x}"


def _folder_name(point: dict[str, Any]) -> str:
    texts = {key: getattr(value, "__name__", str(value)) for key, value in sorted(point.items())}
    name = "+".join(f"{_plain(key, _LONGEST_VALUE)}={_plain(text, _LONGEST_VALUE)}" for key, text in texts.items())
    return name if len(name) <= _LONGEST_NAME else _plain(name, _LONGEST_NAME)


def points(grid: Mapping[str, Iterable[Any]]) -> dict[str, dict[str, Any]]:
    """Every combination, by its folder's name. All settings get one seed before any gets the next."""
    for key, values in grid.items():
        if isinstance(values, str | dict) or not hasattr(values, "__len__") or not len(values):  # type: ignore[arg-type]
            raise InputError(f"the grid's {key} must be a list of values, under a dotted key")
    if (count := math.prod(map(len, grid.values()))) > MOST_RUNS:  # type: ignore[arg-type]
        raise InputError(f"the grid has {count:,} runs, and a sweep takes up to {MOST_RUNS:,}")
    keys = sorted(grid, key=lambda key: key != "seed")
    combinations = [dict(zip(keys, each, strict=True)) for each in itertools.product(*map(grid.get, keys))]  # type: ignore[arg-type]
    named = {_folder_name(point): point for point in combinations}
    if len(set(map(str.casefold, named))) < count:
        raise InputError("the grid holds a value twice, or two that would share a folder's name")
    return named
