"""Convert rows to problems, given the selected columns."""

import dataclasses
import itertools
import re
from contextlib import suppress
from typing import Any

from lightsearch.errors import InputError
from lightsearch.games.reasoning import countdown
from lightsearch.games.reasoning.cells import (
    Row,
    convert_arrays,
    find_path,
    format_scalar,
    get_cell,
    is_blank,
    parse_collection,
    require_intact_text,
    shorten_float,
)
from lightsearch.games.reasoning.columns import (
    SAMPLE_ROW_COUNT,
    Columns,
    Layout,
    get_first_cell,
    get_options_cell,
    get_question_text,
    is_majority,
    parse_prompt,
)
from lightsearch.games.reasoning.distractors import are_distractor_columns, mix_with_distractors
from lightsearch.games.reasoning.files import RowSource
from lightsearch.games.reasoning.messages import KNOWN_ROLES, Message, has_prefill_flag, is_prefill
from lightsearch.games.reasoning.numeric_cells import NumericCellReader
from lightsearch.games.reasoning.options import (
    Options,
    list_readings,
    parse_options,
    resolve_answer,
    select_answer_formats,
)
from lightsearch.games.reasoning.problem import Problem, find_column
from lightsearch.games.reasoning.verifiers import CountdownVerifier, Verifier, final_reference

type Prompt = str | list[Message]


def _create_missing_column_error(row: Row, setting: str, name: str) -> InputError:
    names = ", ".join(map(repr, itertools.islice(row, 20)))
    return InputError(f"it has no column {name!r}, only {names}: name one with columns.{setting}=")


def _contains_answer(text: str, reference: str) -> bool:
    answer = final_reference(reference)
    return bool(answer) and bool(re.search(rf"(?<![\w.]){re.escape(answer)}(?!\w|\.\d)", text, re.IGNORECASE))


def _extend_question(prompt: Prompt, contexts: list[str], options: Options | None) -> Prompt:
    """Put `contexts` before the question and `options` after it, unless the prompt contains them already."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    full_text = "\n".join(message["content"] for message in messages)
    prefixes = [context for context in dict.fromkeys(contexts) if context not in full_text]
    suffixes = [options.format_lines()] if options and not options.are_listed_in(full_text) else []
    if not prefixes and not suffixes:
        return prompt
    user_indices = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not user_indices:
        raise InputError("its messages have no user message to which the context or the options can be added")
    message = messages[user_indices[-1]]
    content = "\n\n".join(filter(None, [*prefixes, message["content"].strip(), *suffixes]))
    messages[user_indices[-1]] = message | {"content": content}
    return content if isinstance(prompt, str) else messages


def _find_shared_last_message(rows: list[Row], layout: Layout) -> str | None:
    """Return the text of the last assistant message if it is the same after two or more different questions."""
    questions = set()
    last_messages = set()
    for row in rows:
        with suppress(InputError):
            prompt = parse_prompt(get_first_cell(row, layout.question)[1])
            if isinstance(prompt, list) and prompt and prompt[-1]["role"] == "assistant":
                questions.add(str(prompt[:-1]))
                last_messages.add(prompt[-1]["content"])
    return last_messages.pop() if len(last_messages) == 1 and len(questions) > 1 else None


def _has_wrapped_answers(rows: list[Row], layout: Layout) -> bool:
    """Return whether every answer is a list of texts written as text, such as ["8"], and most have one entry."""
    answers = [value for row in rows if not is_blank(value := get_first_cell(row, layout.answer)[1])]
    if not all(isinstance(answer, str) and answer.startswith(('["', "['")) for answer in answers):
        return False
    return is_majority(len(parse_collection(answer) or ()) == 1 for answer in answers)


class RowReader:
    """Builds a `Problem` from each row. `rows` are all rows read, from which the answers' format is inferred."""

    def __init__(
        self, rows: list[Row], source: RowSource, layout: Layout, columns: Columns, verifier: Verifier
    ) -> None:
        self._source = source
        self._layout = layout
        self._columns = columns
        self._verifier = verifier
        self._used_columns: dict[str, dict[str, None]] = {"question": {}, "answer": {}}
        self._has_prefills = False
        self._shared_message = _find_shared_last_message(rows[:SAMPLE_ROW_COUNT], layout)
        self._has_distinct_answers = (
            len({str(get_first_cell(row, layout.answer)[1]) for row in rows[:SAMPLE_ROW_COUNT]}) > 1
        )
        self._has_distractors = are_distractor_columns(layout.options)
        self._has_wrapped_answers = _has_wrapped_answers(rows[:SAMPLE_ROW_COUNT], layout)
        free_form_answers = []
        readings_by_row = []
        for row in rows:
            with suppress(InputError):  # `read_problem` reports it
                name, value = get_first_cell(row, layout.answer)
                if (answer := self._format_answer(name, value)) is None:
                    continue
                if options := self._read_options(row):
                    readings_by_row.append(self._list_typed_readings(value, answer, options))
                else:
                    free_form_answers.append(answer)
        self._numeric_cells = NumericCellReader(free_form_answers, source.separator, columns.decimal)
        self._answer_formats: tuple[str, ...] = (columns.answer_format,) if columns.answer_format else ()
        if self._has_distractors:
            self._answer_formats = ("text",)
        elif readings_by_row and not columns.answer_format:
            try:
                self._answer_formats = select_answer_formats(readings_by_row, layout.answer[0])
            except InputError:
                if verifier.needs_reference:
                    raise

    def _list_typed_readings(self, value: Any, answer: str, options: Options) -> dict[str, str]:
        """In a format with types, a string that equals an option's text is not an index."""
        readings = list_readings(answer, options)
        if isinstance(value, str) and self._source.separator is None and "text" in readings:
            return {name: letter for name, letter in readings.items() if not name.startswith("index")}
        return readings

    def _get_float_type(self, name: str) -> str | None:
        float_types = self._source.float_types
        path = find_path(float_types, name) if float_types else None
        return float_types[path[0]] if path else None

    def _format_answer(self, name: str | None, value: Any) -> str | None:
        value = convert_arrays(value)
        if self._has_wrapped_answers and isinstance(value, str):
            value = parse_collection(value) or value
        while isinstance(value, list) and value and all(entry == value[0] for entry in value):
            value = value[0]
        if name is None or is_blank(value):
            return None
        class_names = self._source.class_names.get(find_column(self._source.class_names, (name,)) or "")
        if class_names and isinstance(value, int) and self._columns.answer_format not in ("index0", "index1"):
            return class_names[value] if 0 <= value < len(class_names) else None  # -1 marks an unlabelled row
        if isinstance(value, list | dict):
            fields = (
                f", or a field such as columns.answer={name}.{next(iter(value))}" if isinstance(value, dict) else ""
            )
            raise InputError(
                f"its answer is a {type(value).__name__}, which needs a reward function of your own{fields}"
            )
        return format_scalar(value, self._get_float_type(name))

    def _read_options(self, row: Row) -> Options | None:
        names = self._layout.options
        value = get_options_cell(row, names) if names else None
        if self._has_distractors:
            answer = self._format_answer(*get_first_cell(row, self._layout.answer))
            question = get_question_text(get_first_cell(row, self._layout.question)[1])
            value = mix_with_distractors(answer, row, names, question) if answer else None
        if value is None:
            return None
        try:
            options = parse_options(value)
        except InputError as error:
            subject = f"its cell {names[0]!r}" if len(names) == 1 else f"the series {names[0]!r} to {names[-1]!r}"
            raise InputError(f"{subject} {error} (columns.options=none ignores the options)") from None
        for name, text in zip(itertools.cycle(names), options.texts.values()):
            require_intact_text(text, name)
        return options

    def _read_contexts(self, row: Row) -> list[str]:
        contexts = []
        for name in self._layout.context:
            value = convert_arrays(get_cell(row, name))
            for paragraph in value if isinstance(value, list) else [value]:
                if isinstance(paragraph, list | dict):
                    raise InputError(
                        f"its cell {name!r} is not text or a list of texts: name the context with columns.context=, "
                        "or ignore it with columns.context=none"
                    )
                if not is_blank(paragraph):
                    contexts.append(format_scalar(paragraph).strip())
                    require_intact_text(contexts[-1], name)
        return contexts

    def _read_question(self, row: Row) -> Prompt:
        name, value = get_first_cell(row, self._layout.question)
        if name is None:
            if any(find_path(row, name) for name in self._layout.question):
                raise InputError("the question is empty")
            if isinstance(self._verifier, CountdownVerifier) and not self._columns.question:
                return countdown.ask(*countdown.puzzle_of(Problem("?", row=row), self._verifier.target))
            raise _create_missing_column_error(row, "question", (*self._layout.question, "question")[0])
        self._used_columns["question"][name] = None
        is_instruction_only = is_blank(value) and name.casefold() == "input" and self._read_contexts(row)
        if is_instruction_only:
            return ""
        problem = Problem("" if is_blank(value) else parse_prompt(value))
        for message in problem.messages:
            require_intact_text(message["content"], name)
        return problem.prompt

    def _is_prefill(self, message: Message, reference: str | None, options: Options | None) -> bool:
        """Return whether the last assistant message is a prefill, as opposed to a complete reply."""
        if self._columns.last_message:
            return self._columns.last_message == "prefill"
        text = message["content"]
        opens_reply = is_prefill(message)
        is_shared = text == self._shared_message
        if has_prefill_flag(message) or (is_shared and (opens_reply or self._has_distinct_answers)):
            return True
        if reference is None or not self._verifier.needs_reference:
            is_shared_prose = is_shared and " " in text.strip() and not re.search(r"\d", text)
            if not is_shared_prose:
                return opens_reply
        else:
            answers = [reference, *(options.texts.values() if options else ())]
            contains_answer = any(_contains_answer(text, answer) for answer in answers)
            if opens_reply and not contains_answer:
                return True
            if not opens_reply and (contains_answer or re.search(r"\d|\\boxed|(?i:\b(?:yes|no|answer)\b)", text)):
                return False
        raise InputError(
            "its last message, from the assistant, may be a prefill or a complete reply: set "
            "columns.last_message=prefill to let the model continue it, or columns.last_message=reply to remove it"
        )

    def _split_reply(self, prompt: Prompt, reference: str | None, options: Options | None) -> tuple[Prompt, str | None]:
        """Return the prompt without a complete reply at its end, which the model must not see, and that reply."""
        if isinstance(prompt, str):
            return prompt, None
        if len(prompt) > 1 and prompt[-1]["role"] not in KNOWN_ROLES and prompt[-2]["role"] == "user":
            raise InputError(f"its last message has the unknown role {prompt[-1]['role']!r}: use user or assistant")
        if prompt[-1]["role"] != "assistant":
            return prompt, None
        reply = prompt[-1]["content"]
        if len(prompt) > 1 and reply.strip() and self._is_prefill(prompt[-1], reference, options):
            self._has_prefills = True
            return prompt, None
        while prompt and prompt[-1]["role"] == "assistant":
            prompt = prompt[:-1]
        return prompt, reply if reply.strip() else None

    def _resolve_reference(self, answer: str, name: str, options: Options | None) -> str:
        if options is None:
            return self._numeric_cells.read_cell(answer, name)
        letter = resolve_answer(answer, options, self._answer_formats, bool(self._columns.answer_format))
        if letter is None:
            expected = " or ".join(self._answer_formats) or "letter, text or index"
            raise InputError(
                f"its answer {answer[:40]!r} in {name!r} does not denote one of its {len(options.texts)} options as "
                f"{expected}: correct it, or set columns.answer_format= or columns.options=none"
            )
        return letter

    def _read_optional_reference(self, name: str | None, value: Any, options: Options | None) -> str | None:
        """Return the reference for a verifier that does not use it. No value is refused."""
        with suppress(InputError):
            answer = self._format_answer(name, value) if options else None
            if answer and name and self._answer_formats:
                return self._resolve_reference(answer, name, options)
        if value is None or isinstance(value, list | dict):
            return str(value) if value else None
        return str(value)

    def read_problem(self, number: int, row: Row) -> Problem:
        prompt = self._read_question(row)
        options = self._read_options(row)
        name, value = get_first_cell(row, self._layout.answer)
        has_answer_column = name is not None or any(find_path(row, name) for name in self._layout.answer)
        if self._columns.answer and not has_answer_column:
            raise _create_missing_column_error(row, "answer", self._columns.answer)
        if name is not None:
            self._used_columns["answer"][name] = None
        if name in row and type(value) is float:  # a reward function reads the row
            value = shorten_float(value, self._get_float_type(name))
            row = row | {name: value}
        needs_reference = self._verifier.needs_reference
        reference = (
            self._format_answer(name, value) if needs_reference else self._read_optional_reference(name, value, options)
        )
        prompt, reply = self._split_reply(prompt, reference, options)
        if value is None and reply is not None:
            reference = reply
            name = self._layout.question[0]
            self._used_columns["answer"][f"{name}[-1]"] = None
        problem = Problem(_extend_question(prompt, self._read_contexts(row), options), reference, row, number)
        if needs_reference and reference is None and not has_answer_column:
            error = _create_missing_column_error(row, "answer", (*self._layout.answer, "answer")[0])
            if problem.prefill:
                raise InputError(f"{error}. Its last message is a prefill, unless you set columns.last_message=reply")
            raise error
        if needs_reference and reference is not None and name is not None:
            require_intact_text(reference, name)
            if options is None:
                self._numeric_cells.require_no_converted_fraction(reference, name, str(problem.prompt))
            reference = self._resolve_reference(reference, name, options)
        if options or reference != problem.reference:
            problem = dataclasses.replace(
                problem, reference=reference, options=tuple(options.texts.values()) if options else ()
            )
        return problem

    def describe_choice(self, all_names: list[str], template_columns: tuple[str, ...]) -> str:
        """Return which columns the problems so far were read from, how they were read, and which columns are unused."""
        roles = {
            "question": list(self._used_columns["question"]),
            "context": self._layout.context,
            "options": self._layout.options,
            "answer": list(self._used_columns["answer"]),
        }
        if isinstance(self._verifier, CountdownVerifier):
            roles["puzzle"] = [name for name in all_names if find_column((*countdown.NUMBERS, "target"), (name,))]
        parts = [f"{role} from {', '.join(map(repr, names))}" for role, names in roles.items() if names]
        if self._layout.options and self._answer_formats:
            parts.append(f"answer_format={self._answer_formats[0]}")
        if self._numeric_cells.decimal == "comma":
            parts.append("decimal=comma")
        if self._has_prefills:
            parts.append("last_message=prefill")
        used_names = [name for names in (*roles.values(), template_columns) for name in names]
        used_names += [name.partition(".")[0] for name in used_names]
        unused = [name for name in all_names if find_column(used_names, (name,)) is None]
        if unused:
            parts.append(f"not in the prompt: {', '.join(map(repr, unused[:10]))}{', ...' if unused[10:] else ''}")
        return "; ".join(parts)
