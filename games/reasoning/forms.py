"""Reduce an answer to a form that can be compared."""

import re
from collections import defaultdict
from collections.abc import Hashable

from lightsearch.games.reasoning.notation import TEXT_START, normalise_latex, parse_number, replace_unicode
from lightsearch.games.reasoning.units import split_unit

_MAX_KEY_LENGTH = 2_000  # a longer answer is its own vote key
_BOOLEAN_SYNONYMS = {"true": "yes", "false": "no"}
_INFINITY_OR_LETTERS = re.compile(r"-?inf(?:inity)?|[a-z](?:,? (?:and|or) [a-z]|, ?[a-z])+", re.IGNORECASE)


def is_words(text: str) -> bool:
    """Whether it is to be compared as text: as mathematics, "listen" would equal "silent"."""
    text = bare(text)
    if re.search(r"[\d\\^=+*/<>]", text) or _INFINITY_OR_LETTERS.fullmatch(text):
        return False
    return bool(re.search(r"[^\W\d_]{3}|^[Nn]o$|[^\x00-\x7f]{2}", text))


def bare(answer: str) -> str:
    """Without the delimiters, spacing commands and \\text{...} around it."""
    answer = re.sub(r"\\(?:text|textbf|textit|mathrm|mathbf|mbox)\{([^{}]*)\}", r"\1", replace_unicode(answer))
    answer = re.sub(r"\\[,; ]", " ", re.sub(r"(?<=\d)\*\*(?=\d)", "^", answer).replace("{,}", ","))
    return re.sub(r"\\?\$|\\[()\[\]!]|\\(?:left|right)(?![a-z])|\*\*", "", answer).strip().removesuffix(".")


def remove_spaces(text: str) -> str:
    """Remove all spaces from normalised LaTeX, except those that separate two numbers."""
    return re.sub(r"(?<!\d) | (?!\d)", "", text.replace(TEXT_START, ""))


def plain_text(answer: str) -> str:
    """Without regard to letter case, spacing, or the quotes and punctuation around it."""
    text = " ".join(bare(answer).casefold().split())
    text = text.strip("\"'`\u2018\u2019\u201c\u201d ").rstrip(".!\u3002")
    return re.sub(r"^\((\w)\)$", r"\1", text)


def normalise_words(answer: str) -> str:
    """Return `plain_text(answer)`, with true as yes and false as no."""
    text = plain_text(answer)
    return _BOOLEAN_SYNONYMS.get(text, text)


def split_vote_key(answer: str) -> tuple[str, str]:
    """Return a key for the value of `answer`, and one for its unit of measurement, which may be empty."""
    if len(answer) > _MAX_KEY_LENGTH:
        return answer, ""
    if is_words(answer) or re.fullmatch(r"\(?[A-Z]\)?", bare(answer)):
        return normalise_words(answer), ""
    text = normalise_latex(answer)
    value, unit = split_unit(re.sub(r"^(?:[-+*/\d\s.,()]|\\times|\\div)*= ?|^[a-zA-Z] ?= ?(?!.*=)", "", text))
    number = parse_number(value)
    return remove_spaces(value) if number is None else str(number), " ".join(unit.measures)


def vote_key(answer: str) -> str:
    """Equal for answers that are the same number, or are spelt alike, apart from their units."""
    return split_vote_key(answer)[0]


def get_math_vote_keys(answers: list[str]) -> list[Hashable | None]:
    """Key each answer by its value, and by its unit where that value occurs with different units.

    Answers in words have no vote if at least a third of all answers are mathematics.
    """
    is_text = [is_words(answer) for answer in answers]
    counts_text = 3 * is_text.count(False) < len(answers)
    keys = [split_vote_key(answer) for answer in answers]
    units: dict[str, set[str]] = defaultdict(set)
    for value, unit in keys:
        units[value] |= {unit} - {""}
    return [
        None if text and not counts_text else (value, unit if len(units[value]) > 1 else "")
        for (value, unit), text in zip(keys, is_text, strict=True)
    ]
