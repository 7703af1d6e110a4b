"""File layouts and cell values as other programs write them."""

import csv
import io
import json
import re

import datasets
import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, strategies

from lightsearch.errors import InputError
from lightsearch.games import load_task
from lightsearch.games.reasoning.cells import format_scalar
from lightsearch.games.reasoning.tables import read_table_rows

ROWS = [{"question": f"What is {number} + 1?", "answer": str(number + 1)} for number in range(12)]
EXPECTED = [(row["question"], row["answer"]) for row in ROWS]


def read_pairs(task, **options):
    return [(problem.prompt, problem.reference) for problem in load_task(task, **options).problems]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return read_pairs(tmp_path / name, **options)

    return write_and_read


@pytest.fixture
def read_answers(read_text):
    def read_column(answers, separator=";", **options):
        file = io.StringIO()
        csv.writer(file, delimiter=separator).writerows([("question", "answer"), *(("Why?", cell) for cell in answers)])
        return [reference for _, reference in read_text("task.csv", file.getvalue(), **options)]

    return read_column


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize("row_count", [1, 12])
@pytest.mark.parametrize("has_named_index", [False, True])
def test_pandas_json_is_read_in_every_orientation(read_text, orient, row_count, has_named_index):
    frame = pandas.DataFrame(ROWS, index=[f"row{index}" for index in range(12)] if has_named_index else None)
    assert read_text("task.json", frame[:row_count].to_json(orient=orient)) == EXPECTED[:row_count]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"examples": ROWS},
        {"canary": "text", "authors": [{"name": "A"}], "examples": ROWS},
        {"prompt": "Add.", "data": {"rows": ROWS}},
        {"examples": [{"input": question, "target": answer} for question, answer in EXPECTED]},
        {name: [row[name] for row in ROWS] for name in ROWS[0]},
    ],
    ids=lambda document: ",".join(document),
)
def test_rows_under_one_key_are_read(read_text, document, indent):
    assert read_text("task.json", json.dumps(document, indent=indent)) == EXPECTED


def test_split_selects_among_several_keys(read_text):
    text = json.dumps({"train": ROWS[:2], "test": ROWS[2:]})
    with pytest.raises(InputError, match="'train', 'test': select one with split="):
        read_text("task.json", text)
    assert read_text("task.json", text, split="test") == EXPECTED[2:]


def test_single_object_is_one_row(read_text):
    assert read_text("task.json", json.dumps(ROWS[0] | {"examples": ROWS[1:]}, indent=2)) == EXPECTED[:1]
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "4"}]
    assert read_text("task.jsonl", json.dumps({"messages": messages})) == [(messages[:1], "4")]
    assert read_text("task.jsonl", "".join(json.dumps(row, indent=2) for row in ROWS)) == EXPECTED


def test_verl_parquet_is_read(tmp_path):
    prompt = [{"role": "user", "content": "What is 2 + 2?"}]
    row = {"data_source": "own", "prompt": prompt, "reward_model": {"ground_truth": "4"}, "extra_info": {"other": "5"}}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path := tmp_path / "task.parquet")
    assert read_pairs(path) == [(prompt, "4")]
    assert read_pairs(path, columns={"answer": "extra_info.other"}) == [(prompt, "5")]
    frame = pandas.read_parquet(path)
    frame.to_csv(tmp_path / "task.csv")
    assert read_pairs(frame) == read_pairs(tmp_path / "task.csv") == [(prompt, "4")]


def test_directory_from_save_to_disk_is_read(tmp_path):
    data_set = datasets.Dataset.from_list(ROWS)
    data_set.with_format("numpy").save_to_disk(tmp_path / "single")
    datasets.DatasetDict(train=data_set.select([0]), test=data_set).save_to_disk(tmp_path / "splits")
    assert read_pairs(tmp_path / "single") == read_pairs(tmp_path / "single", split="train") == EXPECTED
    assert read_pairs(tmp_path / "splits") == EXPECTED
    assert read_pairs(tmp_path / "splits", split="train") == EXPECTED[:1]


def test_float32_answers_keep_their_decimal_value(tmp_path):
    expected = ["0.1", "1234.56", "1234567.1", "-0.00007", "16777216.0"]
    table = pyarrow.table({"question": ["Why?"] * 5, "Answer": np.array(expected, np.float32)})
    pyarrow.parquet.write_table(table, tmp_path / "task.parquet")
    datasets.Dataset(table).save_to_disk(tmp_path / "saved")
    numpy_rows = [{"question": "Why?", "Answer": value} for value in np.array(expected, np.float32)]
    for task in (tmp_path / "task.parquet", tmp_path / "saved", numpy_rows):
        problems = load_task(task).problems
        assert [problem.reference for problem in problems] == expected
        assert problems[0].row["Answer"] == 0.1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.10000000149011612, "0.1"),
        ("0.10000000149011612", "0.1"),
        (0.10000000149, "0.1"),
        (3.1400001049, "3.14"),
        (0.1000000016, "0.1000000016"),
        (3.1415926536, "3.1415926536"),
        (np.float64(0.25), "0.25"),
        (2.0**-20, "0.00000095367431640625"),
        (1048576.25, "1048576.25"),
        (1 / 3, "0.3333333333333333"),
    ],
)
def test_only_widened_float32_values_are_shortened(value, expected):
    assert format_scalar(value) == expected


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["2,5", "7"], ["2.5", "7"]),
        (["-0,125", "1,250", "1.250", "1.234,5", "1 234,5"], ["-0.125", "1.250", "1250", "1234.5", "1234.5"]),
        (["12,5 %", "\u20ac2,50", "1,5E-05", "(2,5)"], ["12.5 %", "\u20ac2.50", "1.5E-05", "(2,5)"]),
        (["0.5", "1,250", "3.142"], ["0.5", "1,250", "3.142"]),
        (['="007"'], ["007"]),
    ],
)
def test_decimal_separator_is_inferred_in_a_semicolon_file(read_answers, answers, expected):
    assert read_answers(answers) == expected


@pytest.mark.parametrize(
    ("answers", "separator", "with_comma"),
    [(["1,250"], ";", "1.250"), (["1.250"], ";", "1250"), (["2,5", "1,2,3"], ";", "2.5"), (["2,5", "7"], "\t", "2.5")],
)
def test_ambiguous_decimal_separator_requires_a_setting(read_answers, answers, separator, with_comma):
    with pytest.raises(InputError, match=re.escape(f"row 2: its cell 'answer' holds {answers[0]}, which is ambiguous")):
        read_answers(answers, separator)
    assert read_answers(answers, separator, columns={"decimal": "comma"})[0] == with_comma
    assert read_answers(answers, separator, columns={"decimal": "point"}) == answers


@pytest.mark.parametrize("answers", [["1,250", "7"], ["2,5", "0.5"], ["1,3", r"\pi", "x+y"], ["NaN", "yes", "no"]])
def test_answers_in_a_comma_file_are_kept(read_answers, answers):
    assert read_answers(answers, ",") == answers


@pytest.mark.parametrize(
    "cell",
    [
        "#N/A",
        "#DIV/0!",
        "#VALUE!",
        "#NAME?",
        "#WERT!",
        "Err:502",
        "nan",
        "N/A",
        "-",
        "2-Jan",
        "(5)",
        "5-",
        "1.23457E+11",
        "=A1+B1",
    ],
)
def test_spreadsheet_artefact_is_refused_with_its_cell(read_answers, cell):
    with pytest.raises(InputError, match=re.escape(f"row 3: its cell 'answer' holds {cell}, a")):
        read_answers(["1", cell], ",")
    assert read_answers(["1", cell], ",", skip_bad_rows=True) == ["1"]


@pytest.mark.parametrize(
    "rows",
    [
        [('"Five inches', "1"), ("Why?", "2"), ('How long is 7"', "3")],
        [("Why?", '"1'), ("How?", "2"), ("Who?", '3"')],
        [('"Hi" he said', "1"), ('"Hi"', "2")],
        [('"Five', '5"'), ('"Never closed', "2"), ("Why?", "3")],
    ],
)
def test_stray_quote_in_a_tsv_merges_no_rows(read_text, rows):
    assert (
        read_text("task.tsv", "".join(f"{left}\t{right}\n" for left, right in [("question", "answer"), *rows])) == rows
    )


def test_stray_quote_leaves_quoted_cells_of_a_tsv_intact(read_text):
    text = 'question\tanswer\n"def f():\n\treturn ""a"""\t1\n"Five\t2\nSeven"\t3\n'
    assert read_text("task.tsv", text) == [('def f():\n\treturn "a"', "1"), ('"Five', "2"), ('Seven"', "3")]


def test_stray_quote_in_a_ragged_tsv_is_refused(read_text):
    with pytest.raises(InputError, match=r"row 2: .* spans 3 lines"):
        read_text("task.tsv", 'question\tanswer\tnote\n"Five\t1\nWhy?\t2\tshort\nSeven"\t3\n')


@given(strategies.lists(strategies.tuples(*[strategies.from_regex(r'[a"][a" \n]{0,4}[a"]', fullmatch=True)] * 2)))
def test_tsv_from_the_csv_module_is_read_unchanged(rows):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter="\t").writerows([("x", "y"), *rows])
    file.seek(0)
    assert [tuple(row.values()) for _, row in read_table_rows(file, 0, "\t")] == rows


@pytest.mark.parametrize(
    "command", ["frac{1}{2}", "boxed{2}", "times 3", "text{ cm}", "right)", "neq 1", "theta", "beta"]
)
@pytest.mark.parametrize("column", ["question", "answer"])
def test_single_backslash_in_json_is_refused_with_its_cause(read_text, command, column):
    text = json.dumps(ROWS[0] | {column: "2 COMMAND"})
    name = re.match("[a-z]+", command)[0]
    with pytest.raises(InputError, match=rf"row 1: its cell '{column}' has the control character .* write \\\\{name}"):
        read_text("task.jsonl", text.replace("COMMAND", "\\" + command))
    assert f"2 \\{command}" in read_text("task.jsonl", text.replace("COMMAND", "\\\\" + command))[0]


@pytest.mark.parametrize("name", ["task.json", "task.jsonl"])
def test_invalid_escape_in_json_is_refused_with_its_cause(read_text, name):
    with pytest.raises(InputError, match="every backslash to be doubled"):
        read_text(name, r'{"question": "\sqrt{4}", "answer": 2}')


def test_intended_control_characters_are_kept():
    question = "a)\tan apple\ne) one\nu = 3\n\textra\r\nequal\fPage\n\to item"
    assert read_pairs([{"question": question, "answer": 1}]) == [(question, "1")]


def test_error_beyond_limit_is_not_reported(read_text):
    assert read_text("task.csv", 'question,answer\nWhy?,1\n"Unclosed,2\n', limit=1) == [("Why?", "1")]


def test_title_with_a_column_name_is_not_the_header(read_text):
    assert read_text("task.csv", "Problem;Set 3\n\nQUESTION;Final Answer\nWhy?;1\n") == [("Why?", "1")]


@pytest.mark.parametrize("separator", [",", ";", ", ", "|"])
@pytest.mark.parametrize(
    "rows",
    [
        [('"Five inches', "1", "a"), ('How long is 7"', "3", "b")],
        [("Why?", '"1', "a"), ("How?", "2", ""), ("Who?", '3"', "b")],
        [("Why?", "1", '"'), ("How?", "2", "a"), ("Who?", "3", '"')],
        [('"Five inches', "1"), ("Why?", "2", "a"), ('How long is 7"', "3")],
    ],
)
def test_stray_quote_that_merges_rows_of_a_csv_is_refused(read_text, rows, separator):
    text = "".join(separator.join(row) + "\n" for row in [("question", "answer", "note"), *rows])
    with pytest.raises(InputError, match=f"row 2: a quoted cell spans {len(rows)} lines"):
        read_text("task.csv", text)


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    "question",
    [
        "Tom has 3, Ann has 4; Bo has 5.\nHow many?",
        "Let $A,B$ be sets and f(x;y) = 1.\nWhy?",
        "It costs $1,250\nHow much?",
        "Sum the table:\n1,2;3\n4,5;6",
        "int a;\nint b,\nWhy?",
    ],
)
def test_multiline_cell_of_a_csv_is_read_unchanged(read_text, question, separator):
    assert read_text("task.csv", f'question{separator}answer\n"{question}"{separator}7\n') == [(question, "7")]


def test_fully_quoted_csv_has_no_stray_quote(read_text):
    assert read_text("task.csv", '"question","answer"\n"1,2\n3","7"\n') == [("1,2\n3", "7")]


def test_unquoted_comma_that_shifts_cells_is_refused(read_text):
    with pytest.raises(InputError, match="row 2: a comma in its text"):
        read_text("task.csv", "question,answer,note\nIf I have 2, how many?,2\n")


def test_utf_16_table_with_a_text_prefix_is_read(tmp_path):
    (tmp_path / "task.tsv").write_text("question\tanswer\r\nHalf of 1 \u20ac?\t'1/2\r\n", encoding="utf-16")
    assert read_pairs(tmp_path / "task.tsv") == [("Half of 1 \u20ac?", "1/2")]


def test_class_label_answer_is_read_by_its_name(tmp_path):
    data_set = datasets.Dataset.from_dict({"question": ["Is it?", "Is it not?"], "answer": [1, 0]})
    data_set = data_set.cast_column("answer", datasets.ClassLabel(names=["no", "yes"]))
    data_set.save_to_disk(tmp_path / "saved")
    data_set.to_parquet(tmp_path / "task.parquet")
    expected = [("Is it?", "yes"), ("Is it not?", "no")]
    assert read_pairs(tmp_path / "saved") == read_pairs(tmp_path / "task.parquet") == expected


def test_data_set_of_csv_files_keeps_the_spelling_of_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/test.csv").write_text("question,answer,level\nA?,0101,1\nB?,1.10,2\nC?,None,3\n")
    problems = load_task(tmp_path / "data").problems
    assert [problem.reference for problem in problems] == ["0101", "1.10", "None"]
    assert problems[0].row["level"] == 1


def test_answers_that_are_lists_written_as_text_are_unwrapped(read_answers):
    assert read_answers(['["8"]', "['x + 1']"], ",") == ["8", "x + 1"]
    assert read_answers(["['a']", "7"], ",") == ["['a']", "7"]


@pytest.mark.parametrize(
    "answer", ["1,250", "2,3", "2, -3", "$1,250.50", "1,250 km", "(1,2)", "x=1,y=2", "Paris, France"]
)
@pytest.mark.parametrize(
    ("header_end", "clean_row_end", "split_row_end"),
    [
        (",", ",", ""),
        (",notes", "", ""),
        (",source", ",", ""),
        (",topic,notes", ",sums,", ",sums"),
        (",n,x", ",3,", ",3,"),
    ],
)
def test_answer_split_by_comma_is_refused(read_text, answer, header_end, clean_row_end, split_row_end):
    template = f"question,answer{header_end}\nA?,5{clean_row_end}\nB?,{{}}{split_row_end}\nC?,6.5{clean_row_end}\n"
    with pytest.raises(InputError, match=r"row 3.*split its answer"):
        read_text("task.csv", template.format(answer))
    assert read_text("task.csv", template.format(f'"{answer}"'))[1] == ("B?", answer)


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,steps\nA?,1,250\nB?,2,3\nC?,3,\n",
        "question,answer,steps\nA?,1,250,\nB?,2,3,\nC?,3,4,\n",
        "question,answer,tolerance\nA?,1,0.01\nB?,2,\nC?,3,\n",
        "question,answer,\nA?,1,checked\nB?,2,1 + 1 = 2\nC?,3,\n",
        'question,answer,count\nA?,1,4\nB?,"2",5\nC?,"3",6\n',
        'question,answer,notes\nA?,"1",250\nB?,2,\nC?,3,\n',
    ],
)
def test_separate_cell_after_answer_is_accepted(read_text, text):
    assert read_text("task.csv", text) == [("A?", "1"), ("B?", "2"), ("C?", "3")]


def test_duplicate_json_key_is_refused(read_text):
    lines = ['{"question": "A?", "answer": 1, "answer": 2}', '{"question": "B?", "answer": 3, "answer": 3}']
    for name, text in [("task.jsonl", "\n".join(lines)), ("task.json", f"[{','.join(lines)}]")]:
        with pytest.raises(InputError, match="duplicate key 'answer'"):
            read_text(name, text)
    assert read_text("task.jsonl", "\n".join(lines), skip_bad_rows=True) == [("B?", "3")]


@pytest.mark.parametrize("date", ["1/2/2025", "1/2/25", "2025-01-02", "2025-01-02 00:00:00", "01.02.2025", "2-Jan-25"])
def test_date_among_numeric_answers_is_refused(read_answers, date):
    for other_answers in (["5", "7"], ["13/40", "17/50"]):
        with pytest.raises(InputError, match="a date"):
            read_answers([*other_answers, date], ",")
    assert read_answers([date, date, "1999"], ",") == [date, date, "1999"]
    assert read_pairs([*ROWS, {"question": "What is the date tomorrow?", "answer": date}])[-1][1] == date


@pytest.mark.parametrize(
    "cells",
    [
        {"image": "17"},
        {"images": [{"bytes": b"x", "path": None}]},
        {"audio": {"array": np.zeros(3), "sampling_rate": 8000}},
        {"file_name": "plots/a.PNG"},
        {"question": [{"role": "user", "content": "Why?", "images": ["a"]}]},
        {"question": [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Why?"}]}]},
        {"question": json.dumps([{"role": "user", "parts": [{"inline_data": {"data": "a"}}, {"text": "Why?"}]}])},
    ],
)
def test_media_is_refused_unless_context_is_none(cells):
    rows = [{"question": "Why?", "answer": "1"} | cells]
    with pytest.raises(InputError, match=r"would not see.*columns\.context=none"):
        load_task(rows)
    assert load_task(rows, columns={"context": "none"}).problems[0].messages[0]["content"] == "Why?"


def test_empty_media_column_is_accepted():
    cells = {"image": None, "images": [], "audio": "", "figure": "none", "meta": {"type": "diagram"}}
    assert read_pairs([row | cells for row in ROWS]) == EXPECTED


def test_data_set_media_is_not_decoded(tmp_path):
    data_set = datasets.Dataset.from_list([row | {"scan": {"bytes": b"x", "path": None}} for row in ROWS])
    data_set.cast_column("scan", datasets.Image()).save_to_disk(tmp_path)
    with pytest.raises(InputError, match="'scan' holds an image"):
        load_task(tmp_path)
    assert read_pairs(tmp_path, columns={"context": "none"}) == EXPECTED
