"""Prompt templates. Unlike `str.format`, they leave the braces of LaTeX and code as they are."""

import re
from collections.abc import Callable

from lightsearch.errors import InputError
from lightsearch.games.reasoning.cells import format_scalar, get_cell
from lightsearch.games.reasoning.problem import Problem, find_column

_PLACEHOLDER = re.compile(
    r"\{\{(?P<escaped>[\w.]*)\}\}"
    r"|(?P<question>\{question\})"
    r"|\{row\.(?P<column>[^{}]+)\}"
    r"|(?<![\w^])\{(?P<ambiguous>\w+)\}"  # not an argument of a LaTeX command
)


def validate_prompt_template(template: str) -> None:
    if not any(match["question"] or match["column"] for match in _PLACEHOLDER.finditer(template)):
        raise InputError(f"prompt_template must contain {{question}} or {{row.NAME}}, but is {template[:200]!r}")


def list_template_columns(template: str) -> tuple[str, ...]:
    return tuple(match["column"] for match in _PLACEHOLDER.finditer(template) if match["column"])


def fill_prompt_template(template: str, question: str, problem: Problem, escape: Callable[[str], str]) -> str:
    """Return `template` with its placeholders replaced. `escape` is applied to every inserted value."""

    def get_replacement(match: re.Match[str]) -> str:
        if match["question"]:
            return escape(question)
        if match["escaped"] is not None:
            return match[0][1:-1]
        if name := match["column"]:
            value = get_cell(problem.row, name)
            if value is None:
                raise InputError(f"prompt_template has {match[0]}, but the row has no value in a column {name!r}")
            return escape(format_scalar(value))
        name = match["ambiguous"]
        if find_column(problem.row, (name,)):  # inserting {answer} by mistake would reveal the reference
            raise InputError(
                f"{match[0]} in prompt_template is ambiguous: "
                f"write {{row.{name}}} to insert that column, or {{{match[0]}}} for the literal text"
            )
        return match[0]

    return _PLACEHOLDER.sub(get_replacement, template)
