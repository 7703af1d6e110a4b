"""Rows of a JSON or JSONL file, in the layouts that data sets and pandas' `to_json` use."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from lightsearch.errors import InputError, unknown
from lightsearch.games.reasoning.messages import is_message
from lightsearch.games.reasoning.tables import HeaderScorer

SPLIT_ERROR = "split is for generated tasks, data sets, and JSON files with several lists of rows"
_MAX_KEY_DEPTH = 3
_WHITESPACE = re.compile(r"\s*")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raise `ValueError` for a key with two values, of which `json` would keep the last."""
    fields = dict(pairs)
    for key, value in pairs if len(fields) < len(pairs) else ():
        if value is not fields[key] and value != fields[key]:
            raise ValueError(f"duplicate key {key!r}, with the values {value!r:.40} and {fields[key]!r:.40}")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_build_object)


def _describe_syntax_error(error: Exception, has_position: bool) -> str:
    message = str(error) if has_position else str(error).partition(": line")[0]
    if "escape" in message:
        message += r"; JSON requires every backslash to be doubled, as in \\sqrt"
    return message


def _parse_line(line: str) -> Any:
    """Return the line's value, or an `InputError`."""
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        return InputError(f"it is not one JSON object on a line ({_describe_syntax_error(error, has_position=False)})")


def _parse_documents(text: str) -> list[Any]:
    """Return the consecutive JSON values in `text`. `jq` writes several, each indented."""
    documents = []
    position = 0
    while whitespace := _WHITESPACE.match(text, position):
        if whitespace.end() == len(text):
            break
        document, position = _DECODER.raw_decode(text, whitespace.end())
        documents.append(document)
    return documents


def _is_row_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(entry, dict) and not is_message(entry) for entry in value[:10])


def _extract_table(document: Any, score_header: HeaderScorer) -> list[Any] | None:
    """Return the rows if `document` is a whole table: a list of rows, or one of pandas' orientations. Else None."""
    if not isinstance(document, dict) or not document:
        return list(document) if _is_row_list(document) else None
    names = document.get("columns")
    if isinstance(names, list) and isinstance(rows := document.get("data"), list) and not _is_row_list(rows):
        error = InputError(f"it is not a list of {len(names)} values, one for each entry of 'columns'")
        return [
            dict(zip(map(str, names), row, strict=True)) if isinstance(row, list) and len(row) == len(names) else error
            for row in rows
        ]
    values = list(document.values())
    if all(isinstance(value, dict) and value for value in values):
        if all(value.keys() == values[0].keys() for value in values) and (
            score_header(list(document)) or all(key.isdigit() for key in values[0])
        ):
            return [{name: column[index] for name, column in document.items()} for index in values[0]]
        if all(key.isdigit() for key in document) or (score_header(list(values[0])) and _is_row(values[0])):
            return values
    is_columnar = all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
    if is_columnar and not any(isinstance(entry, dict) for value in values for entry in value[:1]):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def _is_row(document: dict[str, Any]) -> bool:
    """Return whether `document` has a value of its own, as opposed to only columns or nested tables."""
    return any(
        not isinstance(value, list | dict) or (isinstance(value, list) and value and is_message(value[0]))
        for value in document.values()
    )


def _find_tables(document: Any, score_header: HeaderScorer, depth: int = 0) -> dict[str, list[Any]]:
    """Return the tables in `document` by their dotted keys. A table that is the whole document has the key ""."""
    if (rows := _extract_table(document, score_header)) is not None:
        return {"": rows}
    if not isinstance(document, dict) or depth == _MAX_KEY_DEPTH:
        return {}
    return {
        f"{key}.{inner_key}".removesuffix("."): rows
        for key, value in document.items()
        for inner_key, rows in _find_tables(value, score_header, depth + 1).items()
    }


def _select_rows(document: Any, score_header: HeaderScorer, split: str | None, is_jsonl: bool) -> list[Any]:
    """Return the rows of a file that holds one JSON value. split: the key of the rows, where there are several."""
    tables = {"": document} if isinstance(document, list) else _find_tables(document, score_header)
    tables.pop("schema.fields", None)  # pandas' orient="table"
    recognised = {
        key: rows
        for key, rows in tables.items()
        if any(isinstance(row, dict) and score_header(list(row)) for row in rows[:10])
    }
    score = score_header(list(document)) if isinstance(document, dict) and _is_row(document) else 0
    if "" not in tables and not split and score and (is_jsonl or score > 1 or not recognised):
        return [document]
    if split:
        if "" in tables or not tables:
            raise InputError(SPLIT_ERROR)
        if split not in tables:
            raise unknown("split", split, tables)
        return tables[split]
    tables = recognised or tables
    if len(tables) > 1:
        keys = ", ".join(map(repr, itertools.islice(tables, 20)))
        raise InputError(f"it has rows under each of the keys {keys}: select one with split=KEY")
    return next(iter(tables.values()), [document])


def _parse_lines(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    return ((number, _parse_line(line)) for number, line in enumerate(lines, 1) if line.strip())


def read_json_rows(
    file: IO[str], score_header: HeaderScorer, split: str | None, is_jsonl: bool
) -> Iterator[tuple[int, Any]]:
    """Yield each row with its line number if the file has an object on each line, else with its position from 1."""
    first_lines = list(itertools.islice(_parse_lines(file), 2))
    file.seek(0)
    is_object = [isinstance(value, dict) for _, value in first_lines]
    if len(first_lines) == 2 and is_object[0] and not split:
        yield from _parse_lines(file)
        return
    text = file.read()
    try:
        documents = _parse_documents(text)
    except ValueError as error:
        if text.lstrip().startswith("[") or not (is_jsonl or any(is_object)):
            raise InputError(f"it is not valid JSON ({_describe_syntax_error(error, has_position=True)})") from None
        file.seek(0)
        yield from _parse_lines(file)
        return
    if len(documents) != 1:
        if split:
            raise InputError(SPLIT_ERROR)
        yield from enumerate(documents, 1)
        return
    rows = _select_rows(documents[0], score_header, split, is_jsonl)
    is_single_line = len(first_lines) == 1 and len(rows) == 1 and rows[0] is documents[0]
    yield from enumerate(rows, first_lines[0][0] if is_single_line else 1)
