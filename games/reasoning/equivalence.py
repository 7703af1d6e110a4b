"""Decide whether two mathematical answers are equal, with every part of both compared.

Lists, tuples, labels, times, units and plain numbers are compared here. Other expressions go to a `SymbolicComparison`.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from lightsearch.games.reasoning.forms import is_words, plain_text, remove_spaces
from lightsearch.games.reasoning.notation import (
    GROUPED_NUMBER,
    TEXT_START,
    expand_numbers,
    get_rounding_error,
    normalise_latex,
    parse_number,
)
from lightsearch.games.reasoning.units import split_compound_quantity, split_unit

type SymbolicComparison = Callable[[str, str, Fraction], bool]  # (expected, actual, absolute tolerance)

MAX_ANSWER_LENGTH = 2_000  # a longer answer must be spelled exactly like the reference

_BRACKET = r"(?P<opening>\\begin|[(\[{])|(?P<closing>\\end|[)\]}])"
_LIST_SEPARATOR = rf"(?:[,;] ?)?{TEXT_START}? ?(?<![a-zA-Z\\])(?:and|or)(?![a-zA-Z])|[,;]"
_EQUALS = r"=|\\approx"
_INEQUALITY = re.compile(r"[<>]|\\(?:le|ge|ne)(?![a-zA-Z])")
_SUBSCRIPT = r"(?:_\w|_\{[^{}]*\})?"
_NAME = (
    rf"(?:[a-zA-Z' {TEXT_START}]|\\(?!pi|sqrt|frac|times|cdot|div|infty)[a-zA-Z]+(?![a-zA-Z])(?:\{{[a-zA-Z]+\}})?)++"
)
_LABEL = re.compile(
    rf"{_NAME}{_SUBSCRIPT}(?:\^\{{-1\}})?(?:\([^()]*\)|\[[^\[\]]*\])?|\([a-z](?:, ?[a-z])+\)|\\frac\{{d\w\}}\{{d\w\}}"
    r"|\[[A-Z]{3,}\]|\\(?:lim|sum|prod|int)_.*"
)
_TIME = re.compile(rf"(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?[ {TEXT_START}]*(?:([ap])\.? ?m\.?)?", re.IGNORECASE)
_BASE_NUMBER = re.compile(rf"\(?(-?\d[\dA-F.]*)\)?(?:_\{{?{TEXT_START}?(\w+)\}}?)?")
_MATRIX = re.compile(r"\\begin\{([pb]matrix)\}((?:(?!\\begin).)*)\\end\{\1\}")
_WORD_BEFORE_NUMBER = re.compile(
    rf"(?:{TEXT_START} ?[a-zA-Z]|(?<![\\a-zA-Z])[a-zA-Z]{{2}})[a-zA-Z]*+[ {TEXT_START}]*\d"
)
# Dates, versions, ranges and numbers in a row, which a parser would evaluate as arithmetic.
_IDENTIFIER = re.compile(r"\d+([-/.])\d+(?:\1\d+)+|\d+-\d+|[\d.]+(?: [\d.]+)+")
_RANGE = re.compile(r"(?:\\\$)?\d[\d.,]*%?-(?:\\\$)?\d[\d.,]*")


class _Collection(NamedTuple):
    """brackets: the opening and the closing one, such as `[)`; `{}` for a set; empty for a bare list."""

    brackets: str
    items: list[str]


class _Time(NamedTuple):
    """is_absolute: whether am, pm or the 24-hour notation fixes the half of the day."""

    seconds: int
    is_absolute: bool


def _split_top_level(text: str, separator: str) -> list[str]:
    """Split `text` at each match of the pattern `separator` that is outside all brackets."""
    parts = []
    depth = start = 0
    for token in re.finditer(f"{_BRACKET}|{separator}", text):
        depth += bool(token["opening"]) - bool(token["closing"])
        if not depth and not token["opening"] and not token["closing"]:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip(f" {TEXT_START}") for part in (*parts, text[start:])]


def _split_items(text: str, *, has_thousands: bool) -> list[str]:
    if has_thousands:
        text = GROUPED_NUMBER.sub(lambda match: match[0].replace(",", ""), text)
    return _split_top_level(text, _LIST_SEPARATOR)


def _expand_signs(items: list[str]) -> list[str]:
    r"""Replace each item that has exactly one `\pm` by its two values."""
    pattern = re.compile(r"\\(?:pm|mp)(?![a-zA-Z]) ?")
    expanded = []
    for item in items:
        expanded += [pattern.sub(sign, item) for sign in "+-"] if len(pattern.findall(item)) == 1 else [item]
    return expanded


def _parse_collection(text: str) -> _Collection:
    """Parse a list, tuple, interval or set. Any other text is a bare list of one item."""
    items = _expand_signs(_split_items(text, has_thousands=True))
    match = re.fullmatch(r"(\\\{|[(\[{])(.*?)(\\\}|[)\]}])", text)
    if not match or len(_split_top_level(text, r"[^\\]")) > 1:  # a character outside the outer brackets
        return _Collection("", items)
    brackets = match[1][-1] + match[3][-1]
    inner_items = _split_items(match[2], has_thousands=", " in match[2])
    if brackets == "{}":
        return _Collection(brackets, _expand_signs(inner_items))
    return _Collection(brackets, inner_items) if len(inner_items) > 1 else _Collection("", items)


def _split_equation(text: str) -> tuple[str | None, list[str]]:
    """Return the name that `text` assigns to, as in `x = 2 + 3 = 5`, and the other sides."""
    sides = _split_top_level(text, rf"{_EQUALS}|\\in(?![a-zA-Z])")
    if len(sides) > 1 and _LABEL.fullmatch(sides[0]):
        return remove_spaces(sides[0]), sides[1:]
    if len(sides) == 2 and re.fullmatch("[a-zA-Z]", sides[1]) and parse_number(sides[0]) is not None:
        return sides[1], sides[:1]
    return None, sides if sides[0] else sides[1:] or sides


def _get_distinct_labels(items: list[str]) -> list[str]:
    """Return the label of each item if they name different variables, and otherwise an empty list."""
    labels = [label for item in items if (label := _split_equation(item)[0])]
    is_enumeration = len({label.partition("_")[0] for label in labels}) == 1  # x_1 and x_2 are unordered roots
    return labels if len(labels) == len(items) and not is_enumeration else []


def _order_coordinates(items: list[str]) -> list[str]:
    """Sort `y = 2, x = 1` into the order of a tuple."""
    labels = _get_distinct_labels(items)
    if labels and (set(labels) <= set("xyz") or set(labels) <= set("abcd")):
        return [item for _, item in sorted(zip(labels, items, strict=True))]
    return items


def _parse_time(text: str) -> _Time | None:
    match = _TIME.fullmatch(text)
    if not match or not (match[2] or match[4]) or int(match[1]) > (12 if match[4] else 24):
        return None
    hour = int(match[1])
    if match[4]:
        hour = hour % 12 + (12 if match[4].lower() == "p" else 0)
    is_absolute = bool(match[4]) or hour > 12 or match[1].startswith("0")
    return _Time(hour * 3600 + int(match[2] or 0) * 60 + int(match[3] or 0), is_absolute)


def _are_times_equal(expected: str, actual: str) -> bool:
    """Compare two answers of which at least one can be a time of day."""
    first, second = _parse_time(expected), _parse_time(actual)
    if first and second:
        period = 3600 * (12 if first.is_absolute != second.is_absolute else 48)
        return (first.seconds - second.seconds) % period == 0
    time_text, other_text = (expected, actual) if first else (actual, expected)
    if whole_hour := re.fullmatch(r"(\d+)(?::00)?\W*[ap]\W*m\W*", time_text, re.IGNORECASE):
        return whole_hour[1] == other_text
    return re.sub(r"^\\frac\{(\d+)\}\{(\d+)\}$|^(\d+)/(\d+)$", r"\1\3:\2\4", other_text) == time_text


def _split_matrix(text: str) -> list[list[str]] | None:
    match = _MATRIX.fullmatch(text)
    return [_split_top_level(row, "&") for row in match[2].split("\\\\") if row.strip()] if match else None


class AnswerComparison:
    """Compares answers. Each method takes the reference first, as normalised LaTeX unless it says otherwise."""

    def __init__(self, compare_symbolically: SymbolicComparison) -> None:
        self._compare_symbolically = compare_symbolically

    def are_equal(self, reference: str, answer: str) -> bool:
        """Return whether `answer` equals `reference`. Both are given as they were written."""
        if max(len(reference), len(answer)) > MAX_ANSWER_LENGTH:
            return reference.split() == answer.split()
        try:
            return self._compare(normalise_latex(reference), normalise_latex(answer))
        except RecursionError:  # hundreds of nested brackets
            return False

    def _compare(self, expected: str, actual: str) -> bool:
        if not expected or not actual:
            return False
        if remove_spaces(expected) == remove_spaces(actual):
            return True
        if (terms := split_compound_quantity(expected)) and (other_terms := split_compound_quantity(actual)):
            return len(terms) == len(other_terms) and all(map(self._compare, terms, other_terms))
        first, second = _parse_collection(expected), _parse_collection(actual)
        is_expected_single, is_actual_single = (len(each.items) == 1 and not each.brackets for each in (first, second))
        if is_expected_single and is_actual_single:
            return self._compare_equations(first.items[0], second.items[0])
        if is_expected_single:
            return self._compare_single(expected, actual, second, is_reference=True)
        if is_actual_single:
            return self._compare_single(actual, expected, first, is_reference=False)
        if first.brackets == "{}" and not second.brackets and ";" in actual:
            return False  # separate answers are not one set
        connectives = {word for text in (expected, actual) for word in re.findall(r"\b(?:and|or)\b", text)}
        if len(connectives) > 1 and _INEQUALITY.search(expected):
            return False
        return self._compare_collections(first, second)

    def _compare_single(self, single: str, other: str, collection: _Collection, *, is_reference: bool) -> bool:
        """Compare the one item `single` with the `collection` that `other` spells. is_reference: of `single`."""

        def compare(one: str, another: str) -> bool:
            return self._compare(one, another) if is_reference else self._compare(another, one)

        label, sides = _split_equation(single)
        if label and len(sides) == 1 and len(_parse_collection(sides[0]).items) > 1:  # x \in [1, 2]
            return compare(sides[0], other)
        if not collection.brackets and all(map(_INEQUALITY.search, collection.items)):
            is_union = len(re.findall(r"\bor\b", other)) == len(collection.items) - 1
            return is_union and self._compare_symbolically(sides[-1], " or ".join(collection.items), Fraction(0))
        if len(set(_get_distinct_labels(collection.items))) > 1:  # x = 5, y = 5 is a point
            return False
        if collection.brackets in ("", "{}") and (is_reference or len(collection.items) == 1):
            return all(compare(single, item) for item in collection.items)  # one value, perhaps in several forms
        is_set = _INEQUALITY.search(single) or re.search(r"\\(?:cup|cap|setminus|mathbb)", single)
        return bool(is_set and collection.brackets) and self._compare_symbolically(sides[-1], other, Fraction(0))

    def _compare_collections(self, expected: _Collection, actual: _Collection) -> bool:
        if len(expected.items) != len(actual.items):
            return False
        brackets = {expected.brackets, actual.brackets}
        is_labelled = [bool(_get_distinct_labels(collection.items)) for collection in (expected, actual)]
        if all(is_labelled) or (brackets <= {"", "{}"} and not any(is_labelled)):
            return self._compare_unordered(expected.items, actual.items)
        tuple_brackets = {"", "()"} if len(expected.items) == 2 else {"", "()", "[]"}  # [1, 2] is a closed interval
        if len(brackets) > 1 and not brackets <= tuple_brackets:
            return False
        return all(map(self._compare, _order_coordinates(expected.items), _order_coordinates(actual.items)))

    def _compare_unordered(self, expected_items: list[str], actual_items: list[str]) -> bool:
        unmatched = list(actual_items)
        for expected in expected_items:
            candidates = sorted(unmatched, key=expected.__ne__)  # an identical item needs no symbolic comparison
            match = next((actual for actual in candidates if self._compare(expected, actual)), None)
            if match is None:
                return False
            unmatched.remove(match)
        return True

    def _is_consistent(self, sides: list[str], *, is_approximate: bool) -> bool:
        """Return whether each of an equation's `sides` equals the last, which may be a rounded decimal."""
        last_value = split_unit(sides[-1])[0]
        tolerance = get_rounding_error(last_value, is_approximate=is_approximate or "." in last_value)
        return all(self._compare_values(sides[-1], side, tolerance) for side in sides[:-1])

    def _compare_equations(self, expected: str, actual: str) -> bool:
        expected_label, expected_sides = _split_equation(expected)
        actual_label, actual_sides = _split_equation(actual)
        if expected_sides == [expected] and actual_sides == [actual]:
            (expected_value, expected_unit), (actual_value, actual_unit) = split_unit(expected), split_unit(actual)
            if _RANGE.fullmatch(expected_value) or _RANGE.fullmatch(actual_value):
                return expected_value == actual_value and expected_unit.is_compatible(actual_unit)
            is_identifier = _IDENTIFIER.fullmatch(remove_spaces(actual)) and " " not in actual
            return not is_identifier and self._compare_values(expected, actual)
        labels = {label for label in (expected_label, actual_label) if label}
        if (
            len({re.sub(r"_\{?\d\}?$", "", label) for label in labels}) <= 1
            and self._is_consistent(expected_sides, is_approximate="\\approx" in expected)
            and self._is_consistent(actual_sides, is_approximate="\\approx" in actual)
        ):
            return any(self._compare(one, other) for one in expected_sides for other in actual_sides)
        return "=" in expected and "=" in actual and self._compare_expressions(expected, actual, Fraction(0))

    def _compare_values(self, expected: str, actual: str, tolerance: Fraction = Fraction(0)) -> bool:
        if is_words(expected) or is_words(actual):
            return plain_text(expected) == plain_text(actual)
        if _IDENTIFIER.fullmatch(expected):
            return expected == actual
        if _parse_time(expected) or (_parse_time(actual) and not re.fullmatch(r"\d+ ?: ?\d+", expected)):
            return _are_times_equal(expected, actual)
        first_rows, second_rows = _split_matrix(expected), _split_matrix(actual)
        if first_rows and second_rows:
            is_same_shape = list(map(len, first_rows)) == list(map(len, second_rows))
            return is_same_shape and all(
                all(map(self._compare, *rows)) for rows in zip(first_rows, second_rows, strict=True)
            )
        expected, expected_unit = split_unit(expected)
        actual, actual_unit = split_unit(actual)
        if not expected_unit.is_compatible(actual_unit):
            return False
        readings = [(expected, actual)]
        if expected_unit.measures == ("%",) and not any(actual_unit):  # 50% is 50, or one half
            readings.append((_divide_by_hundred(expected), actual))
        if actual_unit.measures == ("%",) and not any(expected_unit):
            readings.append((expected, _divide_by_hundred(actual)))
        return any(self._compare_magnitudes(*reading, tolerance) for reading in readings)

    def _compare_magnitudes(self, expected: str, actual: str, tolerance: Fraction) -> bool:
        first_base, second_base = _BASE_NUMBER.fullmatch(expected), _BASE_NUMBER.fullmatch(actual)
        if first_base and second_base and (bases := {first_base[2], second_base[2]} - {None}):
            return len(bases) == 1 and first_base[1] == second_base[1]
        first_terms, second_terms = _split_top_level(expected, ":"), _split_top_level(actual, ":")
        if max(len(first_terms), len(second_terms)) > 2:
            return len(first_terms) == len(second_terms) and all(
                self._compare_expressions(f"({one})/({first_terms[0]})", f"({other})/({second_terms[0]})", Fraction(0))
                for one, other in zip(first_terms[1:], second_terms[1:], strict=True)
            )
        tolerance = max(tolerance, get_rounding_error(expected), get_rounding_error(actual))
        first_number, second_number = parse_number(expected), parse_number(actual)
        if first_number is not None and second_number is not None:
            return abs(first_number - second_number) <= tolerance
        if "e" not in re.sub(r"\\[a-z]+", "", actual if second_number is None else expected):  # 2e-1 may be 2e - 1
            expected = expected if first_number is None else str(first_number)
            actual = actual if second_number is None else str(second_number)
        return self._compare_expressions(expected, actual, tolerance)

    def _compare_expressions(self, expected: str, actual: str, tolerance: Fraction) -> bool:
        if remove_spaces(expected) == remove_spaces(actual):
            return True
        if any(map(_WORD_BEFORE_NUMBER.search, (expected, actual))):
            return False  # the parser would multiply the letters and numbers of `3 cats 5 dogs`
        expected, actual = (expand_numbers(text).replace(TEXT_START, " ") for text in (expected, actual))
        if any(re.search(r"(?<![_\d])\d+ +[\d.]|\.\d*\.", text) for text in (expected, actual)):
            return False  # the parser would multiply adjacent numbers
        return self._compare_symbolically(expected, actual, tolerance)


def _divide_by_hundred(value: str) -> str:
    return f"{value}e-2" if re.fullmatch(r"-?[\d.]+", value) else f"\\frac{{{value}}}{{100}}"
