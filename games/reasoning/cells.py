"""The values in a row: nested cells, lists that a table stores as text, and scalars as text."""

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.games.reasoning.escapes import describe_escaped_command
from lightsearch.games.reasoning.problem import find_column

type Row = dict[str, Any]

_SPREADSHEET_ERROR = re.compile(
    r"#(?:N/A|NV|N/D|N/B|DIV/0!|NAME\?|NOM\?|GETTING_DATA|[\u00a1\u00bf]?[A-Z]{3,9}!|\u00bfNOMBRE\?|#{4,})|Err:5\d\d"
)
_STRING_LITERAL = r"'(?:[^'\\]|\\.)*+'?" + r'|"(?:[^"\\]|\\.)*+"?'  # an unclosed one is consumed once, not rescanned
# numpy prints an array without commas, and a nested one as array([...], dtype=object).
_NUMPY_TOKEN = re.compile(
    rf"(?P<value>{_STRING_LITERAL}|[\d.}}])(?P<gap>\s+(?=['\"{{\d-]))?|(?P<call>array\(|,\s*dtype=[^()]*+(?=\)))"
)


def convert_arrays(value: Any) -> Any:
    """Return `value` with numpy arrays and tuples as lists. A numpy scalar keeps its dtype."""
    if isinstance(value, np.ndarray | tuple | list):
        return [convert_arrays(entry) for entry in value]
    if isinstance(value, dict):
        return {key: convert_arrays(entry) for key, entry in value.items()}
    return value


def _rewrite_numpy_token(match: re.Match[str]) -> str:
    if match["call"]:
        return "(" if match["call"] == "array(" else ""
    return match["value"] + (", " if match["gap"] else "")


def parse_collection(text: str) -> list[Any] | dict[Any, Any] | None:
    """Return the list or dictionary that `text` spells in JSON, or as pandas writes it to a table; else None."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with warnings.catch_warnings(), suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        warnings.simplefilter("ignore")  # an unknown escape sequence keeps its backslash
        value = ast.literal_eval(_NUMPY_TOKEN.sub(_rewrite_numpy_token, text))
        return value if isinstance(value, list | dict) else None
    return None


def find_path(row: Any, name: str) -> tuple[str, ...] | None:
    """Return the keys that lead to the cell `name` in `row`. A dot in `name` may select a field of a nested cell."""
    fields = parse_collection(row) if isinstance(row, str) else row
    if not isinstance(fields, dict):
        return None
    if (column := find_column(fields, (name,))) is not None:
        return (column,)
    parent_name, _, child_name = name.partition(".")
    parent = find_column(fields, (parent_name,)) if child_name else None
    child_path = None if parent is None else find_path(fields[parent], child_name)
    return None if parent is None or child_path is None else (parent, *child_path)


def get_cell(row: Row, name: str) -> Any:
    """Return the value of the cell `name`, or None if the row has none."""
    if name in row:
        return row[name]
    value: Any = row
    for key in find_path(row, name) or [None]:
        fields: Any = parse_collection(value) if isinstance(value, str) else value
        value = fields.get(key)
    return value


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, list | tuple | dict | np.ndarray):
        return len(value) == 0
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _count_digits(number: float) -> int:
    return len(Decimal(repr(number)).normalize().as_tuple().digits)


def shorten_float(value: float, dtype: str | None = None) -> float:
    """Return the shortest decimal that a narrow float stands for: 0.1, where float32 stores 0.10000000149011612.

    dtype: the type in which `value` was stored. If it is unknown, `value` is shortened only if it is a float32 written
        to 9 or more digits, at least 5 of which are rounding noise, and is no simple binary fraction such as 2**-20.
    """
    if not math.isfinite(value) or (dtype is None and not 1e-37 < abs(value) < 1e38):
        return value
    narrow_value: Any = np.dtype(dtype or "float32").type(value)
    shortened = float(str(narrow_value))
    if dtype is not None:
        return value if value.is_integer() and _count_digits(shortened) > 6 else shortened
    digit_count = _count_digits(value)
    if digit_count < max(9, _count_digits(shortened) + 5) or float(f"{float(narrow_value):.{digit_count}g}") != value:
        return value
    numerator = abs(narrow_value.as_integer_ratio()[0])
    odd_factor = numerator // (numerator & -numerator)
    return shortened if odd_factor >= 2**16 and (not value.is_integer() or abs(value) > 2**53) else value


def format_scalar(value: Any, dtype: str | None = None) -> str:
    """Return a cell's value as text. A float is never written with an exponent."""
    if isinstance(value, np.float32 | np.float16):
        dtype = value.dtype.name
    if isinstance(value, float | np.floating):
        return format(Decimal(repr(shorten_float(float(value), dtype))), "f")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str) and re.fullmatch(r"-?\d+\.\d{6,40}(?:e[-+]\d+)?", value, re.ASCII):
        shortened = shorten_float(float(value))
        return value if shortened == float(value) else format_scalar(shortened)
    return str(value)


def require_intact_text(text: str, column: str) -> None:
    """Refuse the text of a cell if it is a spreadsheet's error value, or if a LaTeX command lost its backslash."""
    if _SPREADSHEET_ERROR.fullmatch(text.strip()):
        raise InputError(f"its cell {column!r} holds {text.strip()}, a spreadsheet's error value")
    if problem := describe_escaped_command(text):
        raise InputError(f"its cell {column!r} {problem}")
