"""Rows from a JSONL, JSON, CSV, TSV or Parquet file, or from a data set. JSON and CSV files may be gzipped."""

import codecs
import gzip
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from lightsearch.errors import InputError, unknown
from lightsearch.extras import import_optional
from lightsearch.games.reasoning.json_rows import SPLIT_ERROR, read_json_rows
from lightsearch.games.reasoning.split_cells import CellPairs
from lightsearch.games.reasoning.tables import MAX_LINES_ABOVE_HEADER, HeaderScorer, find_header, read_table_rows

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
type Rows = Iterator[tuple[int, Any]]  # a row's number, and its columns or an InputError

_NARROW_FLOAT_TYPES = {"float": "float32", "halffloat": "float16"}  # numpy's names, by Arrow's
_SAVED_DATA_SET_FILES = ("dataset_dict.json", "state.json")  # `save_to_disk` writes one of them


@dataclass
class RowSource:
    """separator: that of a CSV or TSV file.

    float_types: the dtype of each narrow float column, by dotted name.
    class_names: for each `ClassLabel` column of a data set, the names that its integers stand for.
    cell_pairs: the cells of a CSV file that a comma may have split, in the rows read so far.
    """

    rows: Rows
    separator: str | None = None
    float_types: dict[str, str] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    cell_pairs: CellPairs = field(default_factory=dict)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _report_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"cannot read {path}: save it as UTF-8") from None
    except (ValueError, OSError, EOFError, RecursionError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None


@contextmanager
def _open_text(path: Path) -> Iterator[IO[str]]:
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with _report_read_errors(path):
        with open_file(path, "rb") as binary_file:
            is_utf_16 = binary_file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Excel's "Unicode Text"
        with open_file(path, "rt", encoding="utf-16" if is_utf_16 else "utf-8-sig", newline="") as file:
            yield file


def _find_float_types(arrow_fields: Any, prefix: str = "") -> dict[str, str]:
    float_types = {}
    for arrow_field in arrow_fields:
        type_name = str(getattr(arrow_field.type, "value_type", arrow_field.type))  # of a list's entries
        if type_name in _NARROW_FLOAT_TYPES:
            float_types[prefix + arrow_field.name] = _NARROW_FLOAT_TYPES[type_name]
        elif str(arrow_field.type).startswith("struct"):
            float_types |= _find_float_types(arrow_field.type, f"{prefix}{arrow_field.name}.")
    return float_types


def _find_class_names(arrow_schema: Any) -> dict[str, list[str]]:
    """Read the features that `datasets` stores in a schema. Names that are numbers add nothing to the integers."""
    metadata = json.loads((arrow_schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    return {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict)
        and feature.get("_type") == "ClassLabel"
        and not all(class_name.isdigit() for class_name in feature.get("names") or ())
    }


def _create_arrow_source(rows: Rows, arrow_schema: Any) -> RowSource:
    return RowSource(rows, float_types=_find_float_types(arrow_schema), class_names=_find_class_names(arrow_schema))


def _open_parquet(path: Path) -> RowSource:
    parquet = import_optional("pyarrow.parquet", "llm", "a Parquet file")

    def read_rows() -> Rows:
        with _report_read_errors(path), parquet.ParquetFile(path) as table:
            yield from enumerate((row for batch in table.iter_batches(1024) for row in batch.to_pylist()), 1)

    with _report_read_errors(path):
        return _create_arrow_source(read_rows(), parquet.read_schema(path))


def _open_table(path: Path, score_header: HeaderScorer) -> RowSource:
    with _open_text(path) as file:
        header_index, separator = find_header(list(itertools.islice(file, MAX_LINES_ABOVE_HEADER)), score_header)
    cell_pairs: CellPairs = {}

    def read_rows() -> Rows:
        with _open_text(path) as file:
            yield from read_table_rows(file, header_index, separator, cell_pairs)

    return RowSource(read_rows(), separator, cell_pairs=cell_pairs)


def _read_json(path: Path, score_header: HeaderScorer, split: str | None) -> Rows:
    with _open_text(path) as file:
        yield from read_json_rows(file, score_header, split, is_jsonl=suffix_of(path) != ".json")


def open_task_file(path: Path, score_header: HeaderScorer, split: str | None) -> RowSource:
    """split: the key of the rows in a JSON file that has several lists of rows."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise InputError(f"cannot read {path}: a task file ends in {', '.join(SUFFIXES)}")
    if "json" in suffix:
        return RowSource(_read_json(path, score_header, split))
    if split:
        raise InputError(SPLIT_ERROR)
    return _open_parquet(path) if suffix == ".parquet" else _open_table(path, score_header)


def _restore_spelling(row: dict[str, Any], text_row: dict[str, str]) -> dict[str, Any]:
    """Return `row` with the text of each cell that type inference has changed, such as 0101, 1.10 or None."""
    return row | {
        name: text
        for name, text in text_row.items()
        if text and (row[name] is None or text not in (str(row[name]), str(row[name]).removesuffix(".0")))
    }


def open_data_set(name: str, split: str | None) -> RowSource:
    """name: a directory, or OWNER/NAME on the Hugging Face hub with an optional :SUBSET."""
    datasets = import_optional("datasets", "llm", "a data set from the hub or a directory")
    directory = Path(name).expanduser()
    repository, _, subset = (str(directory.resolve()), "", "") if directory.is_dir() else name.partition(":")
    text_splits = None
    try:
        if any((directory / file_name).is_file() for file_name in _SAVED_DATA_SET_FILES):
            splits = datasets.load_from_disk(repository)
        else:
            splits = datasets.load_dataset(repository, subset or None)
            first_split = next(iter(splits.values()))
            if first_split.info.builder_name == "csv":
                features = datasets.Features(dict.fromkeys(first_split.features, datasets.Value("string")))
                text_splits = datasets.load_dataset(repository, subset or None, features=features, na_filter=False)
    except Exception as error:  # the hub's client has many of its own
        raise InputError(f"cannot load the data set {name}: {' '.join(str(error).split())[:400]}") from None
    if not isinstance(splits, dict):  # a single saved split serves for training too, as a file does
        splits = dict.fromkeys(("train", str(splits.split or "train")), splits)
    split = split or next((known for known in ("test", "validation") if known in splits), next(iter(splits)))
    if split not in splits:
        raise unknown("split", split, map(str, splits))
    data_set = splits[split].with_format(None)  # `save_to_disk` keeps a format such as "torch"
    if text_splits is not None:
        return RowSource(enumerate(map(_restore_spelling, data_set, text_splits[split]), 1), separator=",")
    rows = data_set
    if re.search(r"\b(?:Image|Audio|Video|Pdf)\(", repr(data_set.features)):  # decoding them needs further packages
        rows = (row for batch in data_set.with_format("arrow").iter(64) for row in batch.to_pylist())
    return _create_arrow_source(enumerate(rows, 1), data_set.features.arrow_schema)
