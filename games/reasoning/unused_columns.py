"""Refuse a layout that leaves out a column without which the model could not answer."""

import re
from collections import defaultdict
from contextlib import suppress

from lightsearch.errors import InputError
from lightsearch.games.reasoning.cells import Row, format_scalar, get_cell, is_blank
from lightsearch.games.reasoning.columns import (
    IDENTIFIER_NAME,
    SAMPLE_ROW_COUNT,
    Columns,
    Layout,
    get_first_cell,
    get_question_text,
    is_majority,
)
from lightsearch.games.reasoning.options import list_readings, parse_options
from lightsearch.games.reasoning.problem import find_column, normalise_column_name
from lightsearch.games.reasoning.verifiers import final_reference

_ANNOTATION_NAME = re.compile(
    "answer|solution|expla|rationale|reason|thought|cot|step|working|equation|formula|response|output|completion"
    "|generation|message|conversation|reward|extra|meta|note|comment|hint|source|reference|citation|url|title|name"
    "|topic|subject|category|skill|objective|standard|type|level|difficulty|tag|original|seed|id$"
)
_INPUT_NAMES = ("input", "inputs", "text", "data", "numbers", "nums", "system", "system_prompt", "instructions")
_PROSE = re.compile(r"(?:\S+\s+){4}\S")  # five words


class _Sample:
    """The first rows of a task that have a question and an answer."""

    def __init__(self, rows: list[Row], layout: Layout) -> None:
        self.rows: list[Row] = []
        self.prompts: list[str] = []
        self.answers: list[str] = []
        for row in rows[:SAMPLE_ROW_COUNT]:
            question = get_first_cell(row, layout.question)[1]
            answer = get_first_cell(row, layout.answer)[1]
            if not is_blank(question) and not is_blank(answer):
                additions = [format_scalar(get_cell(row, name)) for name in (*layout.context, *layout.options)]
                self.rows.append(row)
                self.prompts.append("\n".join([get_question_text(question), *additions]))
                self.answers.append(final_reference(format_scalar(answer)))

    def list_omitted_texts(self, name: str) -> list[str]:
        """Return each row's text in the column `name`, or "" if the prompt contains its words or it the prompt."""
        texts = []
        for row, prompt in zip(self.rows, self.prompts, strict=True):
            value = get_cell(row, name)
            text = "" if is_blank(value) else get_question_text(value)
            is_redundant = prompt in text or set(re.findall(r"\w+", text)) <= set(re.findall(r"\w+", prompt))
            texts.append("" if is_redundant else text)
        return texts

    def is_answer_determined_by(self, texts: list[str]) -> bool:
        """Return whether most rows share their prompt with a row that has another answer and another text."""
        variants = defaultdict(list)
        for prompt, answer, text in zip(self.prompts, self.answers, texts, strict=True):
            variants[prompt].append((answer, text))
        is_determined = {
            prompt: len({answer for answer, _ in pairs}) > 1 and len(set(pairs)) == len({text for _, text in pairs})
            for prompt, pairs in variants.items()
        }
        return is_majority(is_determined[prompt] for prompt in self.prompts)

    def has_the_only_numbers(self, texts: list[str]) -> bool:
        """Return whether most answers are numbers, for which the prompt has no digit and `texts` is prose with one."""
        return is_majority(
            re.fullmatch(r"-?[\d.,]+", answer)
            and not re.search(r"\d", prompt)
            and re.search(r"\d", text)
            and _PROSE.match(text)
            and not re.search(rf"\b{re.escape(answer)}\b", text)  # a worked solution
            for prompt, answer, text in zip(self.prompts, self.answers, texts, strict=True)
        )

    def has_options_in(self, name: str) -> bool:
        """Return whether most answers are letters that the prompt does not list, and that index the column `name`."""
        votes = [False] * len(self.rows)
        for index, (row, prompt, answer) in enumerate(zip(self.rows, self.prompts, self.answers, strict=True)):
            with suppress(InputError):
                options = parse_options(get_cell(row, name))
                is_listed = re.search(r"\b[Bb]\s?[).:]", prompt)
                votes[index] = not is_listed and "letter" in list_readings(answer, options)
        return is_majority(votes)


def _may_hold_context(name: str, precedes_question: bool, sample: _Sample) -> bool:
    if IDENTIFIER_NAME.fullmatch(name) or _ANNOTATION_NAME.search(normalise_column_name(name)):
        return False
    texts = sample.list_omitted_texts(name)
    if find_column(_INPUT_NAMES, (name,)):
        return any(re.search(r"\s|\d", text) for text in texts)
    is_prose = is_majority(_PROSE.match(text) and text.endswith((".", ":", "?", "!")) for text in texts)
    return (
        (precedes_question and is_prose) or sample.has_the_only_numbers(texts) or sample.is_answer_determined_by(texts)
    )


def require_complete_prompts(rows: list[Row], unused_names: list[str], layout: Layout, columns: Columns) -> None:
    """Raise `InputError` if a column among `unused_names` seems to hold the options or a part of the question."""
    sample = _Sample(rows, layout)
    if not sample.rows:
        return
    names = list(sample.rows[0])
    question_name = find_column(names, layout.question)
    names_before_question = names[: names.index(question_name)] if question_name else []
    for name in map(str, unused_names):
        if columns.options is None and not layout.options and sample.has_options_in(name):
            raise InputError(
                f"the answers are letters, and the column {name!r} may hold their options: "
                f"set columns.options={name} or columns.options=none"
            )
        if columns.context is None and _may_hold_context(name, name in names_before_question, sample):
            raise InputError(
                f"the column {name!r} may hold a part of the problem, which the model would not see: "
                f"set columns.context={','.join((*layout.context, name))} "
                f"or columns.context={','.join(layout.context) or 'none'}"
            )
