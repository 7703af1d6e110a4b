"""From a task's name or file to its problems and verifier."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from lightsearch.errors import InputError, numbered, require_whole, unknown
from lightsearch.games.reasoning.columns import SAMPLE_ROW_COUNT, Columns, ColumnSelector
from lightsearch.games.reasoning.files import SUFFIXES, Rows, RowSource, open_data_set, open_task_file, suffix_of
from lightsearch.games.reasoning.generated import GENERATED
from lightsearch.games.reasoning.media import require_no_media
from lightsearch.games.reasoning.problem import SERIALISED_KEY, Problem, deserialise_problem
from lightsearch.games.reasoning.puzzle_detection import select_verifier_name
from lightsearch.games.reasoning.row_reader import RowReader
from lightsearch.games.reasoning.split_cells import find_split_answers
from lightsearch.games.reasoning.unused_columns import require_complete_prompts
from lightsearch.games.reasoning.verifiers import Verifier, make_verifier
from lightsearch.signatures import get_signature

ON_THE_HUB = {"gsm8k": "openai/gsm8k:main", "math500": "HuggingFaceH4/MATH-500"}
MOST_PROBLEMS = 10_000_000
DEFAULT_GENERATED_ROW_COUNT = 100


@dataclass
class ReasoningTask:
    """skipped: why each broken row was left out, by its number. description: the selected columns and verifier."""

    problems: list[Problem]
    verifier: Verifier
    skipped: dict[int, str] = field(default_factory=dict)
    description: str = ""


def _generated_rows(name: str, split: str, arguments: dict[str, Any]) -> Rows:
    known = list(get_signature(GENERATED[name]).parameters)[1:]
    for key in arguments.keys() - set(known):
        raise unknown("setting", f"task_args.{key}", [f"task_args.{each}" for each in known])
    for number in itertools.count(1):
        yield number, GENERATED[name](Random(f"{name} {split} {number}"), **arguments)


def _is_generated(task: Any) -> bool:
    return isinstance(task, str) and task in GENERATED


def _open_source(task: Any, split: str | None, columns: Columns, arguments: dict[str, Any]) -> RowSource:
    if _is_generated(task):
        return RowSource(_generated_rows(task, split or "test", arguments))
    if arguments:
        raise InputError(f"task_args are for the generated tasks: {', '.join(GENERATED)}")
    if not isinstance(task, str | Path):
        rows = task.to_dict("records") if hasattr(task, "iterrows") else task  # a pandas DataFrame
        return RowSource(enumerate((dict(row) if isinstance(row, Mapping) else row for row in rows), 1))
    path = Path(task).expanduser()
    if path.is_file():
        return open_task_file(path, columns.score_header, split)
    if path.is_dir():
        return open_data_set(str(path), split)
    if suffix_of(path) in SUFFIXES:
        raise InputError(f"there is no file {path}")
    name = ON_THE_HUB.get(str(task).lower().replace("-", ""), str(task))
    if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+(:.+)?", name):
        raise unknown("task", task, [*GENERATED, *ON_THE_HUB])
    return open_data_set(name, split)


def _read_rows(source: RowSource, limit: int, sample_count: int) -> list[tuple[int, Any]]:
    """Return `limit` rows, and further ones up to `sample_count` as far as the source is readable."""
    rows = list(itertools.islice(source.rows, limit))
    with suppress(InputError):
        rows += itertools.islice(source.rows, max(sample_count - limit, 0))  # keeps the rows before an error
    return rows


def _create_columns(columns: Columns | dict[str, str] | None) -> Columns:
    if isinstance(columns, dict):
        known_names = [setting.name for setting in dataclasses.fields(Columns)]
        for name in columns.keys() - set(known_names):
            raise unknown("setting", f"columns.{name}", [f"columns.{known}" for known in known_names])
        columns = Columns(**columns)
    columns = columns or Columns()
    columns.validate_values()
    return columns


@contextmanager
def _prefix_errors(task_name: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{task_name}: {error}") from None


def _read_problem(number: int, row: Any, reader: RowReader) -> Problem:
    if not isinstance(row, dict):
        raise row if isinstance(row, InputError) else InputError("it is not an object with named columns")
    return deserialise_problem(row, number) if SERIALISED_KEY in row else reader.read_problem(number, row)


def load_task(
    task: Any,
    *,
    limit: int | None = None,
    split: str | None = None,
    columns: Columns | dict[str, str] | None = None,
    verifier: Any = "auto",
    skip_bad_rows: bool = False,
    task_args: dict[str, Any] | None = None,
    template_columns: tuple[str, ...] = (),
    **verifier_options: float,
) -> ReasoningTask:
    """The first `limit` rows of a generated task, a data set on the hub, a file, or a list of dictionaries.

    verifier, verifier_options: what `make_verifier` takes; "auto" goes by the columns.
    template_columns: the columns that the caller's `prompt_template` inserts.
    """
    columns = _create_columns(columns)
    if limit is not None:
        require_whole("limit", limit, 1, MOST_PROBLEMS)
    elif _is_generated(task):
        limit = DEFAULT_GENERATED_ROW_COUNT
    source = _open_source(task, split, columns, task_args or {})
    sample_count = 0 if _is_generated(task) or isinstance(task, Iterator) else SAMPLE_ROW_COUNT
    numbered_rows = _read_rows(source, limit or MOST_PROBLEMS + 1, sample_count)
    name = task if isinstance(task, str | Path) else "the task"
    if not numbered_rows or len(numbered_rows) > MOST_PROBLEMS:
        raise InputError(f"{name} has " + (f"over {MOST_PROBLEMS:,} rows: set limit=" if numbered_rows else "no rows"))

    rows = [row for _, row in numbered_rows if isinstance(row, dict)]
    unread_rows = [row for row in rows if SERIALISED_KEY not in row]
    with _prefix_errors(name):
        if verifier == "auto":
            verifier = select_verifier_name(rows, columns)
    loaded = ReasoningTask([], make_verifier(verifier, **verifier_options))
    with _prefix_errors(name):
        selector = ColumnSelector(unread_rows, columns, template_columns)
        layout = selector.select_layout(loaded.verifier.needs_reference)
        unused_names = selector.list_unused_columns(layout)
        split_answers = {}
        if loaded.verifier.needs_reference and not _is_generated(task):
            require_complete_prompts(unread_rows, unused_names, layout, columns)
            split_answers = find_split_answers(source.cell_pairs, layout.answer, unused_names)
        reader = RowReader(unread_rows, source, layout, columns, loaded.verifier)

    for number, row in numbered_rows[:limit]:
        try:
            if number in split_answers:
                raise split_answers[number]
            if columns.context is None and isinstance(row, dict) and SERIALISED_KEY not in row:
                require_no_media(row, unused_names, layout.question, ",".join(layout.context) or "none")
            problem = _read_problem(number, row, reader)
            loaded.verifier.check(problem)
            loaded.problems.append(problem)
        except InputError as error:
            loaded.skipped[number] = str(error)
    if loaded.skipped and not (skip_bad_rows and loaded.problems):
        advice = "; skip_bad_rows=true leaves such rows out" if loaded.problems else ""
        raise InputError(f"{name}: {numbered('row', loaded.skipped)}{advice}")
    if unread_rows and not _is_generated(task):
        verifier_text = f"; verifier={verifier}" if isinstance(verifier, str) else ""
        choice = reader.describe_choice(selector.names, template_columns)
        loaded.description = f"Reading {name}: {choice}{verifier_text}"
    return loaded
