"""Numeric answers as spreadsheets write them: decimal commas, placeholders for missing values, and lost digits."""

import re
from collections.abc import Iterable

from lightsearch.errors import InputError

_NUMBER = re.compile(
    r"(?:.*####)?[-+\u2212\u2013\s$\u20ac\u00a3]*(?P<digits>\d(?:[\d.,]|\s(?=\d))*(?<=\d))(?:[eE][-+]?\d+)?[^\d,]{0,20}",
    re.DOTALL,
)
_WITH_DECIMAL_COMMA = re.compile(r"\d+,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d{1,3}(?:\s\d{3})+,\d+")
_WITH_DECIMAL_POINT = re.compile(r"\d+\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d{1,3}(?:\s\d{3})+\.\d+")
_NUMBER_LIST = re.compile(r"-?\d+(?:,\s*-?\d+)+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# Suspect only in a column whose other values are mostly numbers.
_SUSPECT_VALUES = {
    "a placeholder for a missing value": re.compile(r"n/?a|n\.a\.|nan|null|<na>|\\N|tbd|[-?\u2013\u2014]+", re.I),
    "a number that may be negative, as accountants write it": re.compile(r"\(\$?\d+(?:[\d,]*\.\d+)?\)|\d[\d.,]*-"),
    "a date, to which spreadsheets convert a fraction such as 1/2": re.compile(
        rf"\d\d?(?:-|\. ){_MONTH}|{_MONTH}-\d\d", re.I
    ),
}
_DATE = re.compile(
    rf"(?:\d\d?([-/.])\d\d?\1(?:19|20)\d\d|\d\d?/\d\d?/\d\d|\d{{4}}([-/])\d\d?\2\d\d?|\d\d?-{_MONTH}-\d{{2,4}})"
    r"(?:[ T]0?0:00[:0.Z]*| 12:00(?::00)? AM)?",
    re.IGNORECASE,
)
_DATE_QUESTION = re.compile(r"\bdate\b|\b(?:what|which) day\b|\bwhen (?:is|was|were|did|does|will)\b|yyyy", re.I)
_FRACTION = re.compile(r"-?(?:\d+ )?\d+/\d+")
_TABLE_ARTEFACTS = {
    "a number whose last digits a spreadsheet has dropped": re.compile(r"-?\d[.,]\d{5}E\+(?:1[1-9]|[2-9]\d)"),
    "a spreadsheet formula, and not its value": re.compile(r"=(?:[A-Z]{2,}\(.*\)|\$?[A-Z]\$?\d+(?:[-+*/].*)?)"),
}


def _get_digits(text: str) -> str:
    match = _NUMBER.fullmatch(text)
    return match["digits"] if match else ""


class NumericCellReader:
    """Reads the cells of an answer column, by what the whole column shows about its number format.

    separator: that of the table, or None if the source is not a table.
    decimal: "comma" or "point" if the user has set `columns.decimal`.
    """

    def __init__(self, texts: Iterable[str], separator: str | None, decimal: str | None) -> None:
        texts = [text for text in texts if not any(pattern.fullmatch(text) for pattern in _SUSPECT_VALUES.values())]
        numbers = [digits for text in texts if (digits := _get_digits(text))]
        self._is_numeric = 2 * len(numbers) >= len(texts)
        fraction_count = sum(bool(_FRACTION.fullmatch(text)) for text in texts)
        dotted_date_count = sum(bool(_get_digits(text)) for text in filter(_DATE.fullmatch, texts))
        self._are_dates_suspect = 2 * (len(numbers) - dotted_date_count + fraction_count) >= len(texts)
        self._is_table = separator is not None
        self.decimal = decimal or self._infer_decimal(texts, set(numbers), separator)

    def _infer_decimal(self, texts: list[str], numbers: set[str], separator: str | None) -> str | None:
        """Return "comma", "point", or None if both are possible."""
        if separator is None:
            return "point"
        with_comma = set(filter(_WITH_DECIMAL_COMMA.fullmatch, numbers))
        with_point = set(filter(_WITH_DECIMAL_POINT.fullmatch, numbers))
        has_comma_evidence = bool(with_comma - with_point)
        has_point_evidence = bool(with_point - with_comma)
        has_lists = any(
            _NUMBER_LIST.fullmatch(text) and text.lstrip("-") not in with_comma | with_point for text in texts
        )
        if separator != ";":
            is_ambiguous = has_comma_evidence and self._is_numeric and not has_point_evidence and not has_lists
            return None if is_ambiguous else "point"
        if has_comma_evidence:
            return None if has_point_evidence or has_lists else "comma"
        return "point" if has_point_evidence else None

    def require_no_converted_fraction(self, text: str, column: str, question: str) -> None:
        """Refuse a full date among numeric answers, unless `question` asks for a date."""
        if _DATE.fullmatch(text) and self._are_dates_suspect and not _DATE_QUESTION.search(question):
            raise InputError(
                f"its cell {column!r} holds {text}, a date, to which spreadsheets convert a fraction such as 1/2: "
                "correct it, or enclose it in $...$"
            )

    def read_cell(self, text: str, column: str) -> str:
        """Return `text` with a decimal point and, if it had a decimal comma, without thousands separators."""
        suspects = (_SUSPECT_VALUES if self._is_numeric else {}) | (_TABLE_ARTEFACTS if self._is_table else {})
        for description, pattern in suspects.items():
            if pattern.fullmatch(text):
                raise InputError(f"its cell {column!r} holds {text}, {description}: correct it, or enclose it in $...$")
        if self._is_table and (text_formula := re.fullmatch(r'="([^"]*)"', text)):  # keeps leading zeros in Excel
            return text_formula[1]
        if self._is_table and re.fullmatch(r"'[-+]?\d[\d/:.-]*", text):  # a spreadsheet's prefix for literal text
            return text[1:]
        match = None if self.decimal == "point" else _NUMBER.fullmatch(text)
        if match is None or not _WITH_DECIMAL_COMMA.fullmatch(match["digits"]):
            return text
        digits = re.sub(r"[.\s]", "", match["digits"]).replace(",", ".")
        if self.decimal is None:
            raise InputError(
                f"its cell {column!r} holds {match['digits']}, which is ambiguous: set columns.decimal=comma to read "
                f"it as {digits}, or columns.decimal=point to keep it as written"
            )
        return text[: match.start("digits")] + digits + text[match.end("digits") :]
