"""Find the value that a sentence states, with everything that belongs to it."""

import re
from dataclasses import dataclass

from lightsearch.games.reasoning.notation import DASHES
from lightsearch.games.reasoning.units import COMPOUND_UNITS, MULTIPLIER_WORD, NUMBER_WORD, SCALES, find_measure

WORD = re.compile(r"(?<![\\\w{])(?!(?:sqrt|sin|cos|tan|log|exp|ln|pi)(?![a-z]))[^\W\d_]{2,}")

_OPERATOR_WORDS = {"times": "*", "x": "*", "plus": "+", "minus": "-", "divided by": "/", "over": "/"}
_DELIMITED = r"\$\$?(?=[^$]*[^\s$(=+*/-] ?\$)(?![\d,.]+ [a-z]{2,} )[^$]+\$\$?(?![\d.]?\d)|\\\(.+?\\\)|\\\[.+?\\\]"
_TOKEN = re.compile(rf"(?:{_DELIMITED})|=|(?<!\S)[^\s=:]+:(?=\d{{3}})|(?:[^\s=]*\{{[^{{}}]*\}})?[^\s=]*")
_NUMERIC = re.compile(r"[\d\\π√∞¼-¾⅐-⅞]|^\$.*\$$|^pi$|^sqrt")
_OPERATOR = re.compile(r"[-+*/^<>≤≥≠±÷·\u00d7$€£%]+|[b-z]|[a-z][-+*/^][a-z]")
_HEDGE = re.compile(
    r"\d\S* or \S*\d|(?:\b(?:can)?not|\bnever|n['\u2019]t)(?: be| equal(?: to)?)? \S*\d"
    r"|\bbetween \S*\d\S* and \S*\d[\d.]*$"
    r"|\b(?:maybe|perhaps|possibly|unsure|not sure|otherwise)\b|\?"
    r"|\d (?:is|was) (?:not (?:the|correct|right)|wrong|incorrect)\b"
    r"|\bif\b.*\bif\b",
    re.IGNORECASE,
)
_VERBS = (
    "is|are|was|were|be|rounds (?:up |down )?to|equals?|equal to|us|ha(?:s|ve|d)|total of|made|spent|paid|took"
    "|(?:get|give|make|earn|need|spend|cost|take|pay|save|weigh|receive|sell|buy|run|eat)s?"
    "|saved|earned|received|sold|bought|ran|ate|(?:comes|amounts) to|(?:takes?|took) (?:him|her|them)"
)
_STATES = re.compile(rf"(?:=|:|\b(?:{_VERBS}))[\s*]*$", re.IGNORECASE)
_REASON = re.compile(r"(?<=[\w$)]),? (?:because|since|as there|which(?! rounds))\b")
# Words before or after a number that make it a part of the answer only.
_PREFIX_MODIFIER = re.compile(
    r"\b(?:(?:less|more|greater|fewer|smaller|larger|other) than"
    r"|(?:is |be |^)(?:at (?:least|most)|up to|over|under|above|below)"
    r"|(?:root|square|cube|factorial|log|reciprocal|inverse|half|third|quarter|multiples?) of|twice|except|anything but"
    r"|plus or minus)\s*$",
    re.IGNORECASE,
)
_SUFFIX_MODIFIER = re.compile(
    r" (?:squared|cubed|factorial|to the \w+|(?:\w+ )?and (?:a|one|two|three)[ -](?:half|third|quarter)s?"
    r"|(?:\w+ )?or (?:more|less|fewer|greater|higher|lower)|(?:\w+ )?below zero|(?!by|bad|cab|add?|da[dy])[a-dx-z]{2,3}"
    rf"|(?:point|remainder|root|plus|minus|or|mod(?:ulo)?|over|out of|divided by) (?:[\d.]*\d|pi|[b-z]|{NUMBER_WORD})"
    r"|(?:times|(?:less|more) than) (?:pi|[b-z])|(?:plus|minus) the|pq|mn|uv"
    rf"|{MULTIPLIER_WORD}|[ap]\.?m|(?:(?:{'|'.join(SCALES)})s?\b ?)+)(?!\w)",
    re.IGNORECASE,
)
_UNIT_WORDS = re.compile(r"(?: (?:square|cubic|sq))? ([^\W\d]+)(?:[/^]\w+| per (?:second|minute|hour))?(?![\w'])")
_OPERATOR_GAP = re.compile(r"(?: [^\W\d]+){0,3} ")
_LIST_GAP = re.compile(r"(?:[,;]|(?:(?: [^\W\d]+){0,2},? (?:and|or)(?: also)?)) (?:[a-zA-Z] ?= ?)?")
_DECORATION = re.compile(  # Markdown emphasis, or an emoji
    r"(?<![^\s(])(\*|__?)([^\s*_]+)\1(?![^\s.,)])| ?[\u2705\u2714\U0001f300-\U0001faff]\ufe0f?"
)
_LABEL = re.compile(r"(?<!\S)[a-zA-Z] ?= ?$")


@dataclass
class _Value:
    """The characters from `start` to `end` of a sentence."""

    start: int
    end: int


def _find_expressions(sentence: str) -> list[_Value]:
    """Return each maximal run of numbers, operators and variables that contains a number."""
    runs: list[_Value] = []
    for token in _TOKEN.finditer(sentence):
        text = token[0].rstrip(".,;:!")
        if not _NUMERIC.search(text) and not _OPERATOR.fullmatch(text):
            continue
        end = token.start() + len(text)
        if token[0].endswith("!") and token.end() < len(sentence):  # a factorial
            end = token.end()
        previous = sentence[runs[-1].start : runs[-1].end] if runs else ""
        gap = sentence[runs[-1].end : token.start()] if runs else "."
        is_open = sum(map(previous.count, "([")) > sum(map(previous.count, ")]"))
        is_separate = previous[-1:].isdigit() and gap == " " and re.match(r"\(|\d+-[a-z]{3}", text)  # 12 5-litre cans
        if (not gap.strip() and not is_separate) or (is_open and gap == ", "):
            runs[-1].end = end
        else:
            runs.append(_Value(token.start(), end))
    return [run for run in runs if _NUMERIC.search(sentence[run.start : run.end])]


def _is_continuation(sentence: str, previous: _Value, following: _Value) -> bool:
    """Return whether two values are parts of one answer: a list, a sum with units, or `3 hours 20 minutes`."""
    gap = sentence[previous.end : following.start]
    if sentence[following.end :].lstrip().startswith("="):
        return False
    if _LIST_GAP.fullmatch(gap) or gap == " to ":
        return True
    if _OPERATOR_GAP.fullmatch(gap) and re.match(r"[-+*/\u00d7÷] ", sentence[following.start :]):
        return True
    next_unit = _UNIT_WORDS.match(sentence, following.end)
    measures = {find_measure(gap.strip(" ,")), next_unit and find_measure(next_unit[1])}
    return len(measures) == 2 and any(measures <= group for group in COMPOUND_UNITS)


def _find_values(sentence: str) -> list[_Value]:
    values: list[_Value] = []
    for expression in _find_expressions(sentence):
        if not values or not _is_continuation(sentence, values[-1], expression):
            values.append(expression)
            continue
        values[-1].end = expression.end
        if label := _LABEL.search(sentence, 0, values[-1].start):
            values[-1].start = label.start()
    return values


def _read_value(sentence: str, value: _Value) -> str | None:
    """Return the text of `value` with its modifier and unit, or None if the sentence does not commit to it."""
    before, after = sentence[: value.start], sentence[value.end :]
    if _PREFIX_MODIFIER.search(before[-40:]) or _HEDGE.search(f"{before}0{after}"):
        return None
    text = re.sub(r"^(?:[-:] (?=\D)|[\"'\u201c]|[^\W\d]{2,}:)|[\"'\u201d]$", "", sentence[value.start : value.end])
    if text.count("(") != text.count(")") and not re.search(r"[\[\]]", text):  # in a parenthetical remark
        text = text.removeprefix("(") if text.count("(") > text.count(")") else text.removesuffix(")")
    if re.search(r"(?i)\b(?:negative|minus) $", before):
        text = f"-{text}"
    if modifier := _SUFFIX_MODIFIER.match(after):
        text += modifier[0].rstrip()
        after = after[len(modifier[0].rstrip()) :]
    unit = _UNIT_WORDS.match(after)
    is_measure = unit and unit[1] not in ("in", "A", "second") and find_measure(unit[1])
    return text + unit[0] if unit and is_measure and "$" not in text[:1] else text


def find_stated_value(sentence: str, is_marked: bool) -> str | None:
    """Return the one value that `sentence` commits to: all of it, its only value, or the last one after a verb.

    is_marked: whether it follows an answer marker, in which case a value at its start is the answer.
    """
    sentence = re.sub(r"(?<=\d)\*\*(?=\d)", "^", sentence).replace("**", "")
    sentence = re.sub(r"(?<=\w)\u2014(?=\w)", " ", sentence).translate(DASHES).strip().removesuffix(".")
    sentence = _DECORATION.sub(r"\2", sentence).removesuffix("*")
    sentence = re.sub(r"\((or [^()]*)\)", r"\1", sentence)
    operator_word = rf"(?<=\d) ({'|'.join(_OPERATOR_WORDS)}) (?=\d)"
    sentence = re.sub(operator_word, lambda match: f" {_OPERATOR_WORDS[match[1]]} ", sentence)
    if not WORD.search(sentence):
        calculation, _, result = sentence.rpartition("=")
        if re.fullmatch(r"(?:[^a-zA-Z,;\\]|,(?=\d{3})|(?<=\d)x(?=\d))+", calculation) and re.search(r"\d", calculation):
            return result.strip(" $") or None
        return re.sub(r"(?<=\d) \([^()]*[-+*/][^()]*\)$", "", sentence) or None  # without a remark, as in 18 (9 * 2)
    claim, *reasons = _REASON.split(sentence)
    if _find_expressions(claim) and (is_marked or "=" not in "".join(reasons)):
        sentence = claim
    values = _find_values(sentence)
    stated = [value for value in values if _STATES.search(sentence[max(value.start - 20, 0) : value.start])]
    if len(values) == 1 or (is_marked and values and not values[0].start and "=" not in sentence):
        stated = values[:1]
    return _read_value(sentence, stated[-1]) if stated else None
