"""Select the verifier for `verifier=auto`: that of Countdown or the Game of 24 only if the rows are such puzzles."""

import re
from contextlib import suppress

from lightsearch.errors import InputError
from lightsearch.games.reasoning import countdown
from lightsearch.games.reasoning.cells import Row, format_scalar, is_blank
from lightsearch.games.reasoning.columns import Columns, ColumnSelector, get_first_cell, get_question_text
from lightsearch.games.reasoning.problem import Problem, find_column

_SAMPLE_ROW_COUNT = 100
_GAME_24_TARGET = 24
_ASKS_FOR_EXPRESSION = re.compile(
    r"\b(?:expression|equation|arithmetic|operat(?:ion|or)s?|countdown|game of 24|24 game)\b"
    r"|\+[\s,]*-[\s,]*[*\u00d7x]|\b(?:us(?:e|ing)|with|from|combine)\b.*\b(?:make|reach|get|obtain)\b"
    r"|\b(?:make|reach|get|obtain)\b.*\b(?:using|with|from)\b",
    re.IGNORECASE,
)
_ASKS_FOR_OTHER_ANSWER = re.compile(r"\bhow many\b|\bind(?:ex|ices)\b|\bis it possible\b|\byes or no\b", re.IGNORECASE)


def _is_puzzle(row: Row, target: int | None, question: tuple[str, ...], answer: tuple[str, ...]) -> bool:
    """Return whether the row's question and answer, as far as it has them, are those of a puzzle."""
    numbers, target = countdown.puzzle_of(Problem("?", row=row), target)
    question_text = get_question_text(get_first_cell(row, question)[1])[:5000] if question else None
    if question_text is not None and (str(target) not in question_text or _ASKS_FOR_OTHER_ANSWER.search(question_text)):
        return False
    answer_value = get_first_cell(row, answer)[1]
    if not is_blank(answer_value) and not isinstance(answer_value, dict):
        answer_text = format_scalar(answer_value).strip()
        expression = countdown.expression_in(answer_text)
        if expression is not None and countdown.solves(expression, numbers, target):
            return True
        # Some data sets give a solution's steps as the answer, and others repeat the target.
        if not re.search(r"[\d)] ?[-+*/] ?[\d(]", answer_text) and answer_text.removesuffix(".0") != str(target):
            return False
    return question_text is None or bool(_ASKS_FOR_EXPRESSION.search(question_text))


def select_verifier_name(rows: list[Row], columns: Columns) -> str:
    """Return "math", "countdown" or "game24". Refuse rows that resemble puzzles and have no answer to go by."""
    selector = ColumnSelector(rows, columns)
    numbers_column = find_column(selector.names, countdown.NUMBERS)
    if numbers_column is None:
        return "math"
    has_target = find_column(selector.names, ("target",)) is not None
    name = "countdown" if has_target else "game24"
    question = selector.select_question()
    answer = tuple(selector.get_answer_candidates())
    votes = []
    for row in rows[:_SAMPLE_ROW_COUNT]:
        with suppress(InputError):
            votes.append(_is_puzzle(row, None if has_target else _GAME_24_TARGET, question, answer))
    if 2 * sum(votes) > len(votes) or not (votes or question or answer):  # the verifier reports malformed puzzles
        return name
    if question and (answer or not votes):
        return "math"
    raise InputError(
        f"the rows have a column {numbers_column!r}, but may not be {name} puzzles: set verifier={name} if they are, "
        "or else verifier=math with columns.question= and columns.answer="
    )
