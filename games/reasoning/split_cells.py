"""Detect an answer such as `1,250` or `Paris, France` that an unquoted comma has split into two cells of a CSV file."""

import re
from collections import Counter
from typing import NamedTuple

from lightsearch.errors import InputError
from lightsearch.games.reasoning.problem import normalise_column_name

_SECOND_PART = re.compile(r"(?:[a-z] ?= ?)?-?\d[\d./]*[)\]}$%]*(?: ?[^\W\d]+)?")
_SPARE_COLUMN = re.compile(r"|unnamed: \d+|(?:note|comment|remark)s?", re.IGNORECASE)
_NUMERIC_COLUMN = re.compile(r"tol|level|difficulty|grade|points|marks?\b|score|weight|year|page|\bid|_id", re.I)
_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2},\d{3}\b.*")


class CellPair(NamedTuple):
    """A cell and the number, or the continuation of its text, in the next column.

    text: both with the comma between them, or "" if quotation marks or the first cell's ending keep them separate.
    is_row_too_long: whether their row has more cells than the header.
    is_number: whether the second part is a number.
    """

    text: str
    column: str
    next_column: str
    is_row_too_long: bool
    is_number: bool = True


type CellPairs = dict[int, list[CellPair]]  # by row number


def _has_punctuating_comma(line: str, cell: str, next_cell: str) -> bool:
    """Return whether a space follows the comma after `cell`, unlike the separator before it."""
    return bool(cell[:1].strip()) and f",{cell}, {next_cell.lstrip()}" in line


def find_cell_pairs(line: str, names: list[str], cells: list[str]) -> list[CellPair]:
    """line: the text from which `cells` were parsed."""
    pairs = []
    for name, next_name, cell, next_cell in zip(names, names[1:], cells, cells[1:], strict=False):
        if _SECOND_PART.fullmatch(next_cell.strip()):
            text = f"{cell},{next_cell}"
            is_joinable = cell[-1:].isdigit() and (text in line or f"{cell}, {next_cell}" in line)
            pairs.append(
                CellPair(text if is_joinable else "", name.strip(), next_name.strip(), len(cells) > len(names))
            )
        elif next_cell.strip() and _has_punctuating_comma(line, cell, next_cell):
            text = f"{cell}, {next_cell.lstrip()}"
            pairs.append(CellPair(text, name.strip(), next_name.strip(), len(cells) > len(names), is_number=False))
    return pairs


def find_split_answers(
    pairs_by_row: CellPairs, answer_names: tuple[str, ...], unused_names: list[str]
) -> dict[int, InputError]:
    """Return an error, by row number, where the answer seems to continue in the next column."""
    names = set(map(normalise_column_name, answer_names))
    pairs = {
        number: pair
        for number, row_pairs in pairs_by_row.items()
        for pair in row_pairs
        if normalise_column_name(pair.column) in names
    }
    counts = Counter((pair.column, pair.is_row_too_long, pair.is_number) for pair in pairs.values())
    are_all_thousands = all(_THOUSANDS.fullmatch(pair.text) for pair in pairs.values() if pair.is_number)
    max_split_count = len(pairs_by_row) - 1 if are_all_thousands else len(pairs_by_row) // 2
    errors = {}
    for number, pair in pairs.items():
        if not pair.text:
            continue
        is_rare = counts[pair.column, pair.is_row_too_long, pair.is_number] <= max_split_count
        is_number_expected = pair.next_column not in unused_names or (
            pair.is_number and _NUMERIC_COLUMN.search(pair.next_column) and not _THOUSANDS.fullmatch(pair.text)
        )
        if _SPARE_COLUMN.fullmatch(pair.next_column) or (is_rare and (pair.is_row_too_long or not is_number_expected)):
            errors[number] = InputError(
                f"a comma seems to split its answer {pair.text[-40:]} into two cells: enclose the cell "
                f"{pair.column!r} in quotation marks"
            )
    return errors
