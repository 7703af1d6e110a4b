"""Rows of a CSV or TSV file, whose separator and header line are detected."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from lightsearch.errors import InputError
from lightsearch.games.reasoning.split_cells import CellPairs, find_cell_pairs

type HeaderScorer = Callable[[list[str]], int]  # 0 unless the names include a question column; higher is likelier
type Record = list[str] | InputError

MAX_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_MAX_CELL_LENGTH = 2**30
_BRACKETED_TEXT = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|\$(?!\d)[^$]*\$")
_THOUSANDS = re.compile(r"\b\d{1,3}(?:,\d{3})+\b(?![\r\n]*\Z)|(?:[=>$]|####) ?-?\d{1,3}(?:,\d{3})+\b")
_UNQUOTED_COMMA = re.compile(r"\w, [a-z]+\b[^,]*,\S")  # punctuation in a text, and then a separator


def find_header(lines: list[str], score_header: HeaderScorer) -> tuple[int, str]:
    """Return the index of the line that names the columns, and the separator. A title may precede that line."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    candidates = []
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if score := score_header(cells):
            has_several_names = sum(bool(cell.strip()) for cell in cells) > 1
            candidates.append(((has_several_names, score, -index, len(cells), separator == ","), index, separator))
    if candidates:
        return max(candidates)[1:]
    # No name is known, so the caller reports the names on the first line that has several.
    widths = [sum(bool(cell.strip()) for cell in re.split(f"[{_SEPARATORS}]", line)) for line in lines]
    index = next((index for minimum in (2, 1) for index, width in enumerate(widths) if width >= minimum), 0)
    return index, max(_SEPARATORS, key="".join(lines[index : index + 1]).count)


def _count_unquoted_cells(line: str, separator: str, is_spaced: bool) -> int:
    """Return the number of cells in `line` if quotes mean nothing. Punctuation in prose and formulas separates none.

    is_spaced: whether the record has a space after its separators.
    """
    if line.count(separator) == 1 and line.rstrip().endswith(separator):
        return 1
    line = _THOUSANDS.sub("0", _BRACKETED_TEXT.sub("()", line))
    return line.count(separator) + 1 - (0 if is_spaced else line.count(f"{separator} "))


def _find_quoting_error(lines: list[str], cells: list[str], header: str, separator: str) -> InputError | None:
    """Return an error if the `lines` of one record have another likely reading, through a stray or a missing quote."""
    if header.startswith('"') and header.rstrip().endswith('"'):  # the writer quotes every text
        return None
    lines = [line for line in lines if line.strip()]
    if len(lines) == 1:
        if separator == "," and ", " not in header and '"' not in lines[0] and _UNQUOTED_COMMA.search(lines[0]):
            return InputError("a comma in its text seems to split a cell: enclose that cell in quotation marks")
        return None
    is_spaced = len(cells) == 1 or f"{separator} " in re.sub(r'"[^"]*"', '""', "".join(lines))
    cell_counts = {_count_unquoted_cells(line, separator, is_spaced) for line in lines}
    column_count = header.count(separator) + 1
    are_full_rows = cell_counts == {column_count}
    are_ragged_rows = len(lines) > 2 and cell_counts <= set(range(2, column_count + 1))
    has_merged_cell = any(separator in cell and re.search("[\r\n]", cell) for cell in cells)
    if column_count > 1 and has_merged_cell and (are_full_rows or are_ragged_rows):
        return InputError(
            f"a quoted cell spans {len(lines)} lines, which may be separate rows with a stray quotation mark: enclose "
            'each cell of the file in quotation marks and double those inside it (""), or use JSONL'
        )
    return None


def _parse_records(
    lines: Iterable[str], separator: str, header_index: int, cell_pairs: CellPairs | None
) -> Iterator[Record]:
    """Parse a table whose separator is not a tab. The first of `lines` is the header."""
    parsed_lines, source_lines = itertools.tee(lines)
    reader = csv.reader(parsed_lines, delimiter=separator, skipinitialspace=True, strict=True)
    header = None
    line_count = 0
    for number, cells in enumerate(reader, header_index + 1):
        record_lines = list(itertools.islice(source_lines, reader.line_num - line_count))
        line_count = reader.line_num
        if header is None:
            header = "".join(record_lines)
            names = cells
            yield cells
        else:
            if cell_pairs is not None and separator == "," and any(cells):
                cell_pairs[number] = find_cell_pairs("".join(record_lines), names, cells)
            yield _find_quoting_error(record_lines, cells, header, separator) or cells


def _split_at_tabs(line: str) -> list[str]:
    return line.rstrip("\r\n").split("\t")


def _parse_tab_record(lines: list[str], start: int, column_count: int) -> tuple[Record | None, int]:
    """Parse the record at `lines[start]` with quoting. Return it, or None if a quote is stray, and its line count."""
    reader = csv.reader(
        (lines[index] for index in range(start, len(lines))), delimiter="\t", skipinitialspace=True, strict=True
    )
    try:
        cells = next(reader)
    except csv.Error:
        return None, 1
    if column_count == 1 or not any("\t" in cell for cell in cells):
        return cells, reader.line_num
    plain_rows = [_split_at_tabs(line) for line in lines[start : start + reader.line_num] if line.strip()]
    if all(len(row) == column_count for row in plain_rows):
        return None, 1
    if len(plain_rows) > 1 and any("\t" in cell.partition("\n")[0] for cell in cells if "\n" in cell):
        message = (
            f"a cell that starts with a quotation mark contains tabs and spans {reader.line_num} lines, which may be "
            'separate rows: enclose a cell in quotation marks and double those inside it (""), or use JSONL'
        )
        return InputError(message), reader.line_num
    return cells, reader.line_num


def _parse_tab_records(lines: list[str]) -> list[Record]:
    """Parse a TSV, whose cells a spreadsheet quotes and a script seldom does. `lines[0]` is the header."""
    column_count = lines[0].count("\t") + 1 if lines else 0
    records: list[Record] = []
    has_stray_quote = False
    start = 0
    while start < len(lines):
        record, line_count = _parse_tab_record(lines, start, column_count)
        has_stray_quote |= record is None
        records.append(_split_at_tabs(lines[start]) if record is None else record)
        start += line_count
    is_unquoted = has_stray_quote and len(records) == len(lines) and not any('""' in line for line in lines)
    return [_split_at_tabs(line) for line in lines] if is_unquoted and '"' not in lines[0] else records


def _read_names(header: Record) -> list[str]:
    if isinstance(header, InputError):
        raise header
    names = [name.strip() for name in header]
    seen = set()
    for name in filter(None, names):
        if name.casefold() in seen:
            raise InputError(f"two columns are named {name!r}")
        seen.add(name.casefold())
    return names


def read_table_rows(
    lines: Iterable[str], header_index: int, separator: str, cell_pairs: CellPairs | None = None
) -> Iterator[tuple[int, dict[str, str] | InputError]]:
    """Yield each row with its number, as a spreadsheet numbers it. Empty rows and repeated headers are skipped.

    cell_pairs: receives an entry for each row that is read from a comma-separated table.
    """
    lines = itertools.islice(lines, header_index, None)
    records = _parse_records(lines, separator, header_index, cell_pairs)
    if separator == "\t":
        records = iter(_parse_tab_records(list(lines)))
    number = header_index
    try:
        names = _read_names(next(records, []))
        number += 1
        for number, record in enumerate(records, header_index + 2):
            if isinstance(record, InputError):
                yield number, record
                continue
            cells = [cell.strip() for cell in record]
            if any(cells[len(names) :]):
                yield number, InputError(f"it has more cells than the header: quote a text that holds {separator!r}")
            elif any(cells) and cells[: len(names)] != names:
                yield number, {name: cell or "" for name, cell in itertools.zip_longest(names, cells) if name}
    except csv.Error as error:
        raise InputError(f"row {number + 1} has a misplaced or unclosed quotation mark ({error})") from None
