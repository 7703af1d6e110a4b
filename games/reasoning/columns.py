"""Select the columns that hold a task's question, context, options and answer, or refuse if that is ambiguous."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from lightsearch.errors import InputError, unknown
from lightsearch.games.reasoning import countdown
from lightsearch.games.reasoning.cells import (
    Row,
    convert_arrays,
    find_path,
    format_scalar,
    get_cell,
    is_blank,
    parse_collection,
)
from lightsearch.games.reasoning.distractors import are_distractor_columns
from lightsearch.games.reasoning.media import remove_media_parts
from lightsearch.games.reasoning.messages import normalise_message
from lightsearch.games.reasoning.options import ANSWER_FORMATS, list_readings, parse_options
from lightsearch.games.reasoning.problem import SERIALISED_KEY, find_column, normalise_column_name
from lightsearch.games.reasoning.verifiers import final_reference

SAMPLE_ROW_COUNT = 1000  # a column's kind is inferred from the first rows, whatever `limit` is

_QUESTION_NAMES = ("question", "problem", "prompt", "messages", "conversations", "question.stem", "question_stem")
_GENERIC_QUESTION_NAMES = ("input", "query", "instruction")
_CONTEXT_NAMES = (
    *("context", "contexts", "body", "passage", "paragraph", "story", "article", "premise", "premises", "narrative"),
    *("scenario", "pre_text", "table", "post_text", "instruction"),
)
_OPTION_NAMES = ("choices", "options", "answer_choices", "question.choices", "answer_options")
_GENERIC_OPTION_NAMES = ("candidates", "endings", "alternatives")
_COMMON_ANSWER_NAMES = ("answer", "final_answer", "reference", "ground_truth", "solution")
_ANSWER_NAMES = (*_COMMON_ANSWER_NAMES, "reward_model.ground_truth", "correct_answer", "expected_answer", "answer_key")
_GENERIC_ANSWER_NAMES = ("target", "label", "gold", "output", "correct", "answers", "answer_index", "answer_idx")
_ALLOWED_VALUES = {
    "answer_format": ANSWER_FORMATS,
    "last_message": ("prefill", "reply"),
    "decimal": ("comma", "point"),
}
_DISABLED = ("none", "null", "")

IDENTIFIER_NAME = re.compile(r"(?:.*[ _])?(?:id|idx|index|no\.?|number|#)|unnamed: \d+|__index_level_\d+__", re.I)
_IDENTIFIER = re.compile(r"(?!\d+[-/]\d+$)(?:(?:problem|question|exercise|no\.?|q) )?(?=\D*\d)[\w./#-]{1,60}\)?", re.I)
_CITATION = re.compile(
    r"https?://|www\.|\bdoi\b|arxiv|isbn|wikipedia|textbook|\bet al\b|\b(?:pp?|ch|vol|sec|ex)\. ?\d"
    r"|\b(?:page|chapter|section|exercise) \d"
    r"|\b(?!jan|feb|march|apr|may|june|july|aug|sep|oct|nov|dec|in\b)(?-i:[A-Z])\w+,? \(?(?:1[5-9]|20)\d\d\b",
    re.IGNORECASE,
)
_WORKED_SOLUTION = re.compile(r"\\boxed|####|[=\n]|[^\W\d]{2} [^\W\d]{2}|\S \S+ \S+ \S")
_SERIES_COLUMN = re.compile(r"(?P<prefix>\D*?)\(?(?P<label>[a-z]|\d\d?)[.)]?")
_OPTION_PREFIX = re.compile(r".*(?:option|choice|answer)|opt?|ans|alt|alternative|candidate|ending|")
_MESSAGE_LIST = re.compile(r"\s*\[\s*\{(?=.*['\"](?:role|from)['\"])", re.DOTALL)


@dataclass
class Columns:
    """How to read the rows, where the rows themselves do not determine it. `docs/tasks.md` explains each setting."""

    question: str | None = None
    answer: str | None = None
    context: str | None = None
    options: str | None = None
    answer_format: str | None = None
    last_message: str | None = None
    decimal: str | None = None

    def validate_values(self) -> None:
        for name, allowed_values in _ALLOWED_VALUES.items():
            if getattr(self, name) not in (None, *allowed_values):
                raise unknown(f"value of columns.{name}", getattr(self, name), allowed_values)

    def score_header(self, names: list[str]) -> int:
        """Return 0 if `names` has no question column, 1 if it has one, and 2 if it also has an answer column."""
        question_names: tuple[str, ...] = (*_QUESTION_NAMES, *_GENERIC_QUESTION_NAMES)
        answer_names = (*_ANSWER_NAMES, *_GENERIC_ANSWER_NAMES)
        if self.question:
            question_names = (self.question, self.question.partition(".")[0])
        if find_column(names, (*question_names, *countdown.NUMBERS)) is None:
            return 0
        return 1 if find_column(names, (self.answer,) if self.answer else answer_names) is None else 2


@dataclass(frozen=True)
class Layout:
    """The selected columns, by dotted name.

    question, answer: equivalent columns, of which a row uses the first that is not null.
    context: the columns whose texts precede the question.
    options: one column with all options, one for each, or the columns of the distractors.
    """

    question: tuple[str, ...]
    answer: tuple[str, ...]
    context: tuple[str, ...]
    options: tuple[str, ...]


def get_first_cell(row: Row, names: tuple[str, ...]) -> tuple[str | None, Any]:
    """Return the name and value of the first cell among `names` that is not null, or (None, None)."""
    for name in names:
        if (value := get_cell(row, name)) is not None:
            return name, value
    return None, None


def parse_prompt(value: Any) -> Any:
    """Return a question cell as text, or as a list of normalised messages without media if it holds messages."""
    if isinstance(value, str) and _MESSAGE_LIST.match(value) and (value := parse_collection(value)) is None:
        raise InputError("its messages are not a valid JSON list")
    value = convert_arrays(value)
    return [normalise_message(remove_media_parts(message)) for message in value] if isinstance(value, list) else value


def get_question_text(value: Any) -> str:
    """Return the text of a question cell; of messages, the text of all but the assistant's."""
    with suppress(InputError):
        if isinstance(prompt := parse_prompt(value), list):
            return "\n\n".join(message["content"] for message in prompt if message["role"] != "assistant").strip()
    return format_scalar(value).strip()


def get_options_cell(row: Row, names: tuple[str, ...]) -> Any:
    """Return the cell with a row's options, or a list of the cells if each option has a column. None if blank."""
    values = [get_cell(row, name) for name in names]
    if all(is_blank(value) or (isinstance(value, str) and value == "[]") for value in values):
        return None
    return values[0] if len(values) == 1 else values


def _get_answer_key(value: Any) -> str:
    """Return a text that is equal for two spellings of one final answer."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    text = re.sub(r"[\s$]|,(?=\d{3}\b)", "", final_reference(format_scalar(value)))
    return re.sub(r"\.0*$", "", text).casefold()


def is_majority(flags: Iterable[Any]) -> bool:
    values = [bool(flag) for flag in flags]
    return 2 * sum(values) > len(values)


class ColumnSelector:
    """Selects columns by their names and their values. A column that `columns` names is used as it is.

    template_columns: those that a prompt template inserts, which are therefore not selected as context.
    """

    def __init__(self, rows: list[Row], columns: Columns, template_columns: tuple[str, ...] = ()) -> None:
        self._template_columns = template_columns
        self._rows = rows
        self._sample = rows[:SAMPLE_ROW_COUNT]
        self._columns = columns
        self.names = [name for name in dict.fromkeys(itertools.chain.from_iterable(rows)) if name != SERIALISED_KEY]

    def _find_columns(self, names: Iterable[str]) -> list[str]:
        """Return the columns that match `names`, in the order of `names` and as the rows spell them."""
        matches = []
        for name in names:
            key = normalise_column_name(name)
            matches += [column for column in self.names if normalise_column_name(column) == key]
            if "." in name and find_column(self.names, (name.partition(".")[0],)) is not None:
                paths = (find_path(row, name) for row in self._sample)
                matches += [".".join(path) for path in itertools.islice(filter(None, paths), 1)]
        return list(dict.fromkeys(matches))

    def _find_setting(self, setting: str) -> tuple[str, ...]:
        """Return the columns that `columns.context` or `columns.options` lists."""
        value = getattr(self._columns, setting)
        if matches := self._find_columns([value]):
            return (value if value in matches else matches[0],)
        if value.casefold() in _DISABLED:
            return ()
        names = [name.strip() for name in value.strip("[]").split(",")]
        for name in names:
            if not self._find_columns([name]):
                raise unknown(f"column in columns.{setting}", name, map(str, self.names))
        return tuple(self._find_columns([name])[0] for name in names)

    def _get_values(self, name: str) -> Iterator[Any]:
        return (value for row in self._sample if not is_blank(value := get_cell(row, name)))

    def _has_values(self, name: str) -> bool:
        return any(not is_blank(get_cell(row, name)) for row in self._rows)

    def _mostly_matches(self, name: str, match: Callable[[str], Any]) -> bool:
        return is_majority(match(format_scalar(value).strip()[:2000]) for value in self._get_values(name))

    def _is_identifier(self, name: str) -> bool:
        texts = [format_scalar(value).strip() for value in self._get_values(name)]
        return bool(texts) and sum(bool(_IDENTIFIER.fullmatch(text)) for text in texts) >= 0.9 * len(texts)

    def _are_equivalent(self, names: list[str], get_key: Callable[[Any], str]) -> bool:
        """Return whether the columns agree in every row, apart from blank cells."""
        return len(names) < 2 or all(
            len({get_key(value) for name in names if not is_blank(value := get_cell(row, name))}) < 2
            for row in self._rows
        )

    def _create_ambiguity_error(self, setting: str, names: list[str]) -> InputError:
        examples = [f"{name!r} ({str(next(self._get_values(name), ''))[:40]!r})" for name in names]
        alternatives = " or ".join(f"columns.{setting}={name}" for name in names)
        return InputError(f"the {setting} could be in {' or '.join(examples)}, which differ: set {alternatives}")

    def _get_mean_length(self, name: str) -> float:
        return sum(len(value) for value in self._get_values(name) if isinstance(value, str)) / len(self._sample)

    def select_question(self) -> tuple[str, ...]:
        if self._columns.question:
            return (self._columns.question,)
        names = self._find_columns(_QUESTION_NAMES)
        names = [name for name in names if not isinstance(next(self._get_values(name), None), dict)] or names
        names = [name for name in names if self._has_values(name) and name != self._columns.context] or names
        known_names = self._find_columns((*_ANSWER_NAMES, *_GENERIC_ANSWER_NAMES, *_CONTEXT_NAMES, *_OPTION_NAMES))
        other_names = [name for name in self.names if name not in (*names, *known_names, self._columns.answer)]
        text_names = [name for name in other_names if self._mostly_matches(name, re.compile(r"\w\s+\w").search)]
        if not names:
            return self._select_generic_question(text_names)
        candidates = [name for name in names if not self._is_identifier(name)]
        if not candidates and (alternatives := text_names + self._find_columns(("body", "instruction"))):
            raise self._create_ambiguity_error("question", names + alternatives)
        candidates = candidates or names
        if not self._are_equivalent(candidates, get_question_text):
            raise self._create_ambiguity_error("question", candidates)
        return tuple(candidates)

    def _select_generic_question(self, text_names: list[str]) -> tuple[str, ...]:
        """Return a column such as `input`, unless a column with an unknown name has longer texts."""
        names = [name for name in self._find_columns(_GENERIC_QUESTION_NAMES) if self._has_values(name)]
        if len(names) > 1:  # an instruction is the context of an input
            names = [name for name in names if normalise_column_name(name) != "instruction"]
        if len(names) > 1:
            raise self._create_ambiguity_error("question", names)
        if names and any(self._get_mean_length(name) > self._get_mean_length(names[0]) for name in text_names):
            return ()
        return tuple(names)

    def select_context(self, question: tuple[str, ...]) -> tuple[str, ...]:
        if self._columns.context is not None:
            return self._find_setting("context")
        names = [
            name
            for name in self._find_columns(_CONTEXT_NAMES)
            if find_column((*question, self._columns.answer, *self._template_columns), (name,)) is None
            and self._adds_to_question(name, question)
        ]
        for name in filter(self._is_identifier, names):
            raise InputError(
                f"the column {name!r} may hold the question's context or an identifier: set columns.context={name} "
                "or columns.context=none"
            )
        if not self._are_equivalent(names, format_scalar):
            error = self._create_ambiguity_error("context", names)
            raise InputError(f"{error}, or columns.context={','.join(names)} for all, or columns.context=none")
        return tuple(names)

    def _adds_to_question(self, name: str, question: tuple[str, ...]) -> bool:
        """Return whether some row has a value in `name` that its question does not contain."""
        return bool(question) and any(
            format_scalar(value).strip() not in get_question_text(get_first_cell(row, question)[1])
            for row in self._rows
            if not is_blank(value := get_cell(row, name))
        )

    def select_answer(self, needs_reference: bool, other_roles: tuple[str, ...], has_options: bool) -> tuple[str, ...]:
        """other_roles: the columns selected as question, context and options."""
        if self._columns.answer:
            return (self._columns.answer,)
        names = self._find_columns(_ANSWER_NAMES if needs_reference else _COMMON_ANSWER_NAMES)
        names = [name for name in names if name not in other_roles]
        if not needs_reference:  # the reference is only displayed
            return tuple([name for name in names if not self._is_citation(name)][:1])
        names = list(filter(self._has_values, names)) or self._find_generic_answers(other_roles, has_options) or names
        if len(names) == 1 and self._is_citation(names[0]):
            example = str(next(self._get_values(names[0])))[:40]
            raise InputError(
                f"the column {names[0]!r} seems to hold citations ({example!r}), not answers: name the column of the "
                "answers with columns.answer="
            )
        if self._are_equivalent(names, _get_answer_key):
            return tuple(names)
        names = [name for name in names if not self._is_citation(name)] or names
        names = [name for name in names if not self._is_worked_solution(name)] or names
        if not self._are_equivalent(names, _get_answer_key):
            raise self._create_ambiguity_error("answer", names)
        return tuple(names)

    def _is_citation(self, name: str) -> bool:
        def is_citation(text: str) -> bool:
            return bool(_CITATION.search(text)) and not re.search(r"\\boxed|####", text)

        return normalise_column_name(name) == "reference" and self._mostly_matches(name, is_citation)

    def _is_worked_solution(self, name: str) -> bool:
        return normalise_column_name(name) == "solution" and self._mostly_matches(name, _WORKED_SOLUTION.search)

    def _find_generic_answers(self, other_roles: tuple[str, ...], has_options: bool) -> list[str]:
        """Return columns such as `target`, if options will validate them or no other column could hold the answer."""
        names = [name for name in self._find_columns(_GENERIC_ANSWER_NAMES) if name not in other_roles]
        remaining = [name for name in self.names if name not in (*names, *other_roles) and self._has_values(name)]
        return names if has_options or all(IDENTIFIER_NAME.fullmatch(str(name)) for name in remaining) else []

    def get_answer_candidates(self) -> list[str]:
        return [self._columns.answer] if self._columns.answer else self._find_columns(_ANSWER_NAMES)

    def select_options(self, question: tuple[str, ...]) -> tuple[str, ...]:
        if self._columns.options is not None:
            return self._find_setting("options")
        names = [name for name in self._find_columns(_OPTION_NAMES) if self._may_hold_options(name)]
        if len(names) > 1:
            raise self._create_ambiguity_error("options", names)
        distractors = tuple(name for name in self.names if are_distractor_columns((name,)))
        return tuple(names) or distractors or self._select_option_columns(question)

    def _may_hold_options(self, name: str) -> bool:
        """Return false for a column that is blank, or holds only settings such as {"temperature": 0}."""
        for row in self._rows:
            value = get_options_cell(row, (name,))
            if isinstance(value, dict):
                with suppress(InputError):
                    return bool(parse_options(value))
            elif value is not None and not isinstance(value, int | float):
                return True
        return False

    def _select_option_columns(self, question: tuple[str, ...]) -> tuple[str, ...]:
        """Return a series of columns such as A, B, C, D or option1, option2, if they hold options."""
        for name in self._find_columns(_GENERIC_OPTION_NAMES):
            if self._answers_denote_options((name,), question, has_option_name=True):
                return (name,)
        series: dict[str, dict[str, str]] = {}
        for name in self.names:
            if match := _SERIES_COLUMN.fullmatch(normalise_column_name(name)):
                series.setdefault(match["prefix"], {})[match["label"]] = name
        for prefix, by_label in sorted(series.items(), reverse=True):
            for labels in (ascii_lowercase, map(str, range(26)), map(str, range(1, 27))):
                names = tuple(by_label[label] for label in itertools.takewhile(by_label.__contains__, labels))
                if len(names) < 2 or set(names) & {*question, self._columns.answer}:
                    continue
                has_option_name = bool(_OPTION_PREFIX.fullmatch(prefix))
                if prefix in ("option", "choice") or self._answers_denote_options(names, question, has_option_name):
                    return names
        return ()

    def _answers_denote_options(self, names: tuple[str, ...], question: tuple[str, ...], has_option_name: bool) -> bool:
        """Distinguish options in columns a, b, c from operands there, which the question states.

        Unless `has_option_name`, only answers that are letters show that the columns hold options.
        """
        answer_names = (*self.get_answer_candidates(), *self._find_columns(_GENERIC_ANSWER_NAMES))
        votes = []
        for row in self._sample:
            with suppress(InputError):
                cell = get_options_cell(row, names)
                if len(names) > 1:  # `RowReader` reports an empty option
                    cell = ["?" if is_blank(value) else value for value in cell or ()]
                options = parse_options(cell)
                readings = list_readings(format_scalar(get_first_cell(row, answer_names)[1]), options)
                question_text = get_question_text(get_first_cell(row, question)[1])
                are_stated = all(text in question_text for text in options.texts.values())
                is_named_series = bool(readings) and (names[0] == "A" or len(str(names[0])) > 3)
                is_plausible = has_option_name and (len(names) >= 4 or "text" in readings or is_named_series)
                is_usual_series = names[:4] == ("A", "B", "C", "D") and bool(readings)
                votes.append("letter" in readings or is_usual_series or (is_plausible and not are_stated))
        return is_majority(votes)

    def select_layout(self, needs_reference: bool) -> Layout:
        if not self._rows:
            return Layout((), (), (), ())
        question = self.select_question()
        context = self.select_context(question)
        options = self.select_options(question)
        answer = self.select_answer(needs_reference, (*question, *context, *options), bool(options))
        return Layout(question, answer, context, options)

    def list_unused_columns(self, layout: Layout) -> list[str]:
        """Return the columns that have no role in `layout`, and are no rejected candidates for the question."""
        used_names = [*layout.question, *layout.answer, *layout.context, *layout.options, *self._template_columns]
        used_names += [str(name).partition(".")[0] for name in used_names]
        return [name for name in self.names if find_column((*used_names, *_QUESTION_NAMES), (name,)) is None]
