"""Countdown and the Game of 24: reach a target with each of some numbers, once."""

import ast
import operator
import re
from fractions import Fraction
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning.answers import closing_sentence, marked_answer
from lightsearch.games.reasoning.forms import bare
from lightsearch.games.reasoning.problem import Problem

NUMBERS = ("numbers", "nums", "puzzles", "puzzle")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_SPELLINGS = {
    r"\\times|\\cdot|(?<=[\d) ])x(?=[\d( ])": "*",
    r"\\div": "/",
    r"[\[{]": "(",
    r"[\]}]": ")",
}
# Arithmetic, with the functions and variables that touch it, so that `solves` rejects those.
_STRETCH = re.compile(
    r"(?:\\(?:sqrt|lfloor|lceil)\s*|sqrt|abs|floor|ceil|round|\|)?[-\d(]"
    r"(?:[-+*/^%!|\d\s().]|(?<=[-+*/^\d])[a-z]\b|\\(?:sqrt|pi))*"
)
_OPERATION = re.compile(r"[\d)]\s*[-+*/]\s*[\d(]")
_LONGEST = 500  # characters of an expression


def ask(numbers: list[int], target: int) -> str:
    return (
        f"Use each of the numbers {', '.join(map(str, numbers))} exactly once, with + - * / and brackets, "
        f'to make {target}. End with "Answer:" and the expression.'
    )


def puzzle_of(problem: Problem, target: Any = None) -> tuple[list[int], int]:
    """The numbers and the target, from a row's columns."""
    numbers, target = problem.column(*NUMBERS), problem.column("target") if target is None else target
    try:
        words = re.findall(r"[^\s,;\[\]()]+", numbers) if isinstance(numbers, str) else numbers
        values = [
            Fraction(str(word)) for word in (*words, target) if re.fullmatch(r"-?\d{1,30}(\.0*)?", str(word).strip())
        ]
        if len(words) and len(values) == len(words) + 1:
            return [int(value) for value in values[:-1]], int(values[-1])
    except TypeError:
        pass
    raise InputError(f"a puzzle needs whole `numbers` and a whole `target`, not {numbers!r} and {target!r}")


def expression_in(response: str) -> str | None:
    """The longest stretch of arithmetic in the marked answer, or else in the closing sentence."""
    text = marked_answer(response) or closing_sentence(response)
    if len(text) > _LONGEST:
        return None
    if "**" in text.strip("*. "):  # a power, which `bare` would take for bold type
        text = re.sub(r"(?<=[\d)])\s*\*\*\s*(?=[\d(])", "^", text)
    text = bare(text)
    while (simpler := re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)) != text:
        text = simpler
    for spelling, sign in _SPELLINGS.items():
        text = re.sub(spelling, sign, text)
    text = re.sub(r"(?<=[\d)])\(", "*(", re.sub(r"\((?=\s*[^\W\d])", ";", text))  # a product; a remark in brackets
    stretches = _STRETCH.findall(text)
    alternatives = {
        "".join(part.split()) for part in re.split(r";(?=\s*[\d(])|\bor\b", text) if _OPERATION.search(part)
    }
    if len(alternatives) > 1:
        return None
    longest = max(reversed(stretches), key=lambda stretch: len(re.findall(r"\d+", stretch)), default="")
    return longest.strip().rstrip(".!") or None


def _value(node: ast.AST, used: list[int]) -> Fraction:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left, used), _value(node.right, used))
    if isinstance(node, ast.Constant) and type(node.value) is int:
        used.append(node.value)
        return Fraction(node.value)
    raise ValueError("only whole numbers and + - * / are allowed")


def solves(expression: str, numbers: list[int], target: int) -> bool:
    """The expression is parsed and computed in exact fractions. It is never run."""
    used: list[int] = []
    if re.search(r"[\d)]\s*\(", expression):  # Python's parser would warn of a call
        return False
    try:
        return _value(ast.parse(expression, mode="eval").body, used) == target and sorted(used) == sorted(numbers)
    except SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError:
        return False
