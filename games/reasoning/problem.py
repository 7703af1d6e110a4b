"""One problem for a language model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning.messages import Message, normalise_message

SERIALISED_KEY = "lightsearch_problem"


@dataclass(frozen=True, eq=False)
class Problem:
    """A prompt and what is needed to grade a response to it.

    prompt: a question, or chat messages. A last message from the assistant is a prefill, which the model continues.
    reference: the expected answer; for a multiple-choice problem, the letter of the correct option.
    row: every column of the source row.
    number: the row's number in its source, from 1.
    options: the texts of the options A, B, ... of a multiple-choice problem. `prompt` lists them already.
    """

    prompt: str | list[Message]
    reference: str | None = None
    row: dict[str, Any] = field(default_factory=dict)
    number: int | None = None
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str | list):
            raise InputError(f"a prompt is a question or a list of chat messages, not {type(self.prompt).__name__}")
        if not self.prompt or (isinstance(self.prompt, str) and self.prompt.isspace()):
            raise InputError("the question is empty")
        if isinstance(self.prompt, list):
            object.__setattr__(self, "prompt", [normalise_message(message) for message in self.prompt])
        if any(re.search("[\ud800-\udfff]", message["content"]) for message in self.messages):
            raise InputError("the question is not valid Unicode")

    @property
    def messages(self) -> list[Message]:
        return [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else self.prompt

    @property
    def prefill(self) -> str:
        """The start of the assistant's reply that the prompt supplies, or an empty string."""
        last_message = self.messages[-1]
        return last_message["content"] if last_message["role"] == "assistant" else ""

    def column(self, *names: str) -> Any:
        """The row's value under the first of these names that it has, in any letter case; else None."""
        return self.row.get(find_column(self.row, names))  # type: ignore[arg-type]


@lru_cache(4096)
def normalise_column_name(name: object) -> str:
    """Return one spelling for `Final Answer`, `finalAnswer` and `final_answer`."""
    return re.sub(r"[\s_-]+|:\s*$", "", str(name)).casefold()


def find_column(columns: Iterable[Any], names: Iterable[str]) -> str | None:
    """Return the entry of `columns` that matches the first of `names` with a match. An exact match is preferred."""
    columns = list(columns)
    by_normalised_name = {normalise_column_name(column): column for column in columns}
    for name in names:
        if name in columns:
            return name
        if normalise_column_name(name) in by_normalised_name:
            return by_normalised_name[normalise_column_name(name)]
    return None


def serialise_problem(problem: Problem) -> dict[str, Any]:
    """Return a row from which `load_task` restores `problem` without selecting columns again."""
    fields = {"prompt": problem.prompt, "reference": problem.reference, "options": problem.options}
    return problem.row | {SERIALISED_KEY: fields}


def deserialise_problem(row: dict[str, Any], number: int) -> Problem:
    """The inverse of `serialise_problem`."""
    source_row = dict(row)
    fields = source_row.pop(SERIALISED_KEY)
    if not isinstance(fields, dict) or fields.keys() != {"prompt", "reference", "options"}:
        raise InputError(f"its column {SERIALISED_KEY!r} must hold a prompt, a reference and options")
    return Problem(fields["prompt"], fields["reference"], source_row, number, tuple(fields["options"]))


def as_problem(observation: Any) -> Problem:
    return observation if isinstance(observation, Problem) else Problem(observation)
