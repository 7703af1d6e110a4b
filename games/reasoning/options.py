"""Multiple-choice rows: their options, and which option an answer cell denotes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning.answers import marked_answer
from lightsearch.games.reasoning.cells import convert_arrays, format_scalar, is_blank, parse_collection
from lightsearch.games.reasoning.problem import find_column

ANSWER_FORMATS = ("letter", "text", "index0", "index1")
_INDEX_BASES = {"index0": 0, "index1": 1}
_TEXT_KEYS = ("text", "content", "value", "option", "choice", "answer")
_LABEL_KEYS = ("label", "key", "letter", "id")
_LABELLED_TEXT = re.compile(r"\s*(?:\(([A-Za-z])\)|([A-Za-z]) ?\)|([A-Z])[.:](?=\s))\s*(.+)", re.DOTALL)
_LABEL_ONLY = re.compile(r"(?:(?:option|choice)[ _]?)?[(\[]?(\w{1,2})[)\]]?[.:]?", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """texts: each option's text, by its letter. letters: each letter, by the upper-case label that the row uses."""

    texts: dict[str, str]
    letters: dict[str, str]

    def format_lines(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in self.texts.items())

    def are_listed_in(self, question: str) -> bool:
        """Return whether `question` already has every option after its letter."""
        return all(
            text in question and re.search(rf"\b(?i:{letter})\W{{1,6}}{re.escape(text)}", question)
            for letter, text in self.texts.items()
        )


def _split_labelled_text(text: str) -> list[str]:
    """Split "a) 38, b) 27" or "(A) 38 (B) 27" before each label, as long as the labels follow the alphabet."""
    starts: list[int] = []
    for match in re.finditer(r"(?<![^\s,;|])(?:\(([A-Za-z])\)|([A-Za-z]) ?\)|([A-Z])[.:](?=\s))", text):
        if ord(next(filter(None, match.groups())).upper()) == ord("A") + len(starts):
            starts.append(match.start())
    if starts[:1] != [0]:
        return []
    return [text[start:end].strip(" \t\r\n,;|") for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _split_text(text: str) -> list[Any] | dict[Any, Any]:
    if (collection := parse_collection(text)) is not None:
        return collection
    for entries in (_split_labelled_text(text.strip()), text.strip().splitlines(), text.split("|"), text.split(";")):
        if len(entries) > 1:
            return entries
    raise InputError("is not a list of options: write them as a JSON list, or separate them with |")


def _get_labels_and_texts(value: Any) -> tuple[list[Any] | None, list[Any]]:
    """Return the row's own labels, or None if it has none, and the options' values."""
    value = _split_text(value) if isinstance(value, str) else convert_arrays(value)
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
        value = {key: [entry.get(key) for entry in value] for key in value[0]}
    if isinstance(value, list):
        return None, value
    if isinstance(value, dict):
        texts = value.get(find_column(value, _TEXT_KEYS))
        labels = value.get(find_column(value, _LABEL_KEYS))
        if isinstance(texts, list) and (labels is None or (isinstance(labels, list) and len(labels) == len(texts))):
            return labels, texts
        if all(re.fullmatch(r"[A-Za-z]|\d\d?", str(key)) for key in value):
            return list(value), list(value.values())
    raise InputError("is not a list of options, a mapping from letters to options, or a {text, label} object")


def _strip_labels(texts: list[str]) -> list[str]:
    """Remove the prefixes of texts such as "A) 21", "B) 22", if all have one and they follow the alphabet."""
    stripped = []
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        match = _LABELLED_TEXT.fullmatch(text)
        if match is None or next(filter(None, match.groups())).upper() != letter:
            return texts
        stripped.append(match[4])
    return stripped


def parse_options(value: Any) -> Options:
    """Return the options in a cell, with the letters A, B, ... An error's message continues "its cell NAME"."""
    labels, values = _get_labels_and_texts(value)
    label_texts = [str(label).strip("(). ").upper() for label in labels or ascii_uppercase[: len(values)]]
    if len(values) > len(ascii_uppercase):
        raise InputError(f"has {len(values):,} options; the maximum is {len(ascii_uppercase)}")
    entries = list(zip(label_texts, values, strict=True))
    if set(label_texts) == set(ascii_uppercase[: len(entries)]):
        entries.sort(key=lambda entry: entry[0])
    while entries and is_blank(entries[-1][1]):
        entries.pop()
    if len(entries) < 2 or any(is_blank(text) or isinstance(text, list | dict) for _, text in entries):
        raise InputError("needs at least two options, each a text or a number, and no empty one before the last")
    texts = _strip_labels([format_scalar(text).strip() for _, text in entries])
    letters = {label: letter for (label, _), letter in zip(entries, ascii_uppercase, strict=False)}
    if len(letters) < len(entries):
        raise InputError("has two options with the same label")
    return Options(dict(zip(ascii_uppercase, texts, strict=False)), letters)


def _normalise_text(text: str) -> str:
    text = " ".join(text.casefold().split()).strip("$").removesuffix(".")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _match_text(answer: str, options: Options) -> str | None:
    for normalise in (str.strip, _normalise_text):
        for letter, text in options.texts.items():
            if normalise(text) == normalise(answer):
                return letter
    return None


def _match_label(answer: str, options: Options) -> str | None:
    """Match "B", "(b)", "Option B", or "B) Paris" if Paris is the text of option B."""
    if match := _LABEL_ONLY.fullmatch(re.sub(r"^(\d+)\.0$|^\\text\w*\{(.*)\}$", r"\1\2", answer.strip("*$ "))):
        return options.letters.get(match[1].upper())
    if match := _LABELLED_TEXT.fullmatch(answer):
        letter = options.letters.get(next(filter(None, match.groups())).upper())
        if letter and _normalise_text(options.texts[letter]) == _normalise_text(match[4]):
            return letter
    return None


def list_readings(answer: str, options: Options) -> dict[str, str]:
    """Return the letter that `answer` denotes in each format of `ANSWER_FORMATS` in which it denotes one."""
    answer = answer.strip()
    readings = {"letter": _match_label(answer, options), "text": _match_text(answer, options)}
    if not readings["letter"] and (index := re.fullmatch(r"(?ai)(?:option ?|choice ?)?(\d\d?)(?:\.0)?", answer)):
        for answer_format, base in _INDEX_BASES.items():
            if 0 <= int(index[1]) - base < len(options.texts):
                readings[answer_format] = ascii_uppercase[int(index[1]) - base]
    if not any(readings.values()):  # a worked solution
        final_answer = answer.rpartition("####")[2] if "####" in answer else marked_answer(answer) or ""
        final_answer = final_answer.strip()
        readings = {"letter": _match_label(final_answer, options), "text": _match_text(final_answer, options)}
    return {answer_format: letter for answer_format, letter in readings.items() if letter}


def select_answer_formats(readings_by_row: Iterable[dict[str, str]], column: str) -> tuple[str, ...]:
    """Return the formats that fit the most rows, and refuse the column if they denote different options in a row."""
    distinct_readings = Counter(tuple(readings.items()) for readings in readings_by_row)
    row_counts: Counter[str] = Counter()
    for readings, row_count in distinct_readings.items():
        row_counts.update(dict.fromkeys(dict(readings), row_count))
    formats = tuple(name for name in ANSWER_FORMATS if row_counts[name] == max(row_counts.values(), default=-1))
    for readings in distinct_readings:
        letters = {name: letter for name, letter in readings if name in formats}
        if len(set(letters.values())) > 1:
            alternatives = " or ".join(f"columns.answer_format={name}" for name in letters)
            raise InputError(
                f"the answers in {column!r} denote different options as {' and as '.join(letters)}: set {alternatives} "
                "(index0 counts the options from 0, and index1 from 1)"
            )
    return formats


def resolve_answer(answer: str, options: Options, formats: tuple[str, ...], is_strict: bool) -> str | None:
    """Return the letter that `answer` denotes, or None unless it denotes exactly one option.

    formats: those of the column. Unless `is_strict`, a row that fits none of them may have a format of its own.
    """
    readings = list_readings(answer, options)
    letters = {letter for name, letter in readings.items() if name in formats}
    if not letters and not is_strict:
        has_numeric_options = any(re.fullmatch(r"[-\d.]+", text) for text in options.texts.values())
        allows_index = not has_numeric_options and not _INDEX_BASES.keys() & set(formats)
        letters = {letter for name, letter in readings.items() if allows_index or name not in _INDEX_BASES}
    return letters.pop() if len(letters) == 1 else None
