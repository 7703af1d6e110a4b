import gzip
import json
import re

import pyarrow
import pyarrow.parquet
import pytest
from shared_data import shared

from lightsearch.errors import InputError
from lightsearch.games import load_task, verify_math

ROWS = [{"question": "One, then two;\nsum?", "answer": "3"}, {"question": 'Say "\u00e9"', "answer": "007"}]
EXPECTED = [(row["question"], row["answer"]) for row in ROWS]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = 'question,answer\n"One, then two;\nsum?",3\n"Say ""\u00e9""",007\n'


def read(path, text=None, **options):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(problem.prompt, problem.reference) for problem in load_task(path, **options).problems]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", JSONL),
        ("a.JSONL", "\ufeff\n" + JSONL.replace("}\n", "}\r\n\r\n")),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.jsonl", JSONL.replace('"question"', '"Problem"').replace('"3"', "3")),
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("question,answer", " Question , ANSWER ")),
        ("a.csv", "sep=;\n" + CSV.replace('",', '";').replace("n,a", "n;a")),
        ("a.tsv", CSV.replace('",', '"\t').replace("n,a", "n\ta")),
        ("a.csv", "My question list,\nQuestion\n,\n" + CSV.replace("3\n", "3\n\n,\n") + ",,\n"),
    ],
)
def test_files_read_as_users_save_them(tmp_path, name, text):
    assert read(tmp_path / name, text) == EXPECTED


def test_a_tsv_needs_no_quoting(tmp_path):
    assert read(tmp_path / "a.tsv", 'question\tanswer\n"Hi" he said\t1\n') == [('"Hi" he said', "1")]


def test_parquet_and_a_data_set_folder(tmp_path):
    (tmp_path / "set").mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "set" / "test.parquet")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS[1:]), tmp_path / "set" / "train.parquet")
    assert read(tmp_path / "set" / "test.parquet") == read(tmp_path / "set") == EXPECTED
    assert read(tmp_path / "set", split="train") == EXPECTED[1:]


def test_named_columns_and_chat_messages():
    assert read([{"Q": "Why?", "gold": 1e-5}], columns={"question": "q", "answer": "gold"}) == [("Why?", "0.00001")]
    asked, said = [{"role": "user", "content": "Why?"}], [{"role": "assistant", "content": "#### 4"}]
    assert read([{"messages": asked + said}]) == [(asked, "#### 4")]
    assert read([{"messages": str(asked + said), "answer": 4}]) == [(asked, "4")]  # as pandas saves them
    assert read([{"messages": json.dumps(asked), "answer": 0}]) == [(asked, "0")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", JSONL + "\n{broken\n", "row 4: it is not one JSON object"),
        ("a.jsonl", JSONL + '{"question": "Why?"}\n', "row 3: it has no column 'answer'"),
        ("a.jsonl", JSONL + '{"question": " ", "answer": 1}\n', "row 3: the question is empty"),
        ("a.jsonl", JSONL + '{"question": [{"role": "user"}], "answer": 1}\n', "row 3: each chat message"),
        ("a.jsonl", JSONL + '{"question": "\\ud800", "answer": 1}\n', "row 3: the question is not valid Unicode"),
        ("a.csv", CSV + "Why?,\n", "row 4: it has no reference"),
        ("a.csv", CSV + "1,2 and 3,6\n", "row 4: it has more cells"),
        ("a.csv", CSV + '"Why,1\nHow,2\n', "row 4 has a misplaced or unclosed"),
        ("a.csv", "text;gold\nWhy?;1\n", "no column 'question', only 'text', 'gold'"),
        ("a.csv", "question,answer,Answer\nWhy?,1,2\n", "two columns"),
        ("a.csv", CSV.encode("latin-1"), "UTF-8"),
        ("a.csv", "", "no rows"),
        ("a.csv", "nums,target\n1 2.5,3\n", "row 2: a puzzle needs whole"),
        ("a.parquet", CSV, "cannot read"),
        ("a.xlsx", CSV, "ends in .jsonl"),
    ],
)
def test_a_broken_file_is_refused_with_its_row(tmp_path, name, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path / name, text)


def test_broken_rows_can_be_left_out_and_the_rest_keep_their_numbers():
    task = load_task([ROWS[0], "?", ROWS[1]], skip_bad_rows=True)
    assert ([problem.number for problem in task.problems], list(task.skipped)) == ([1, 3], [2])


def test_arithmetic_is_right_and_its_splits_differ():
    problems = load_task("arithmetic", limit=200, task_args={"steps": 5}).problems
    for problem in problems:
        terms = re.findall(r"(\w+) (\d+)", problem.prompt)
        total = sum(int(count) * (-1 if verb in ("away", "loses", "sells") else 1) for verb, count in terms)
        assert (len(terms), total) == (6, int(problem.reference))
    assert read("arithmetic", limit=3) == read("arithmetic")[:3] != read("arithmetic", limit=3, split="train")


def test_gsm8k_solutions_pass_their_own_references():
    problems = load_task(shared("reasoning/gsm8k_test_first660.jsonl.gz")).problems
    assert len(problems) == 660
    assert all(verify_math(problem.reference, problem.reference) for problem in problems)
    unmarked = [re.sub("<<.*?>>", "", problem.reference.rpartition("####")[0]) for problem in problems]
    assert sum(verify_math(text, problem.reference) for text, problem in zip(unmarked, problems, strict=True)) >= 640


def test_the_game_of_24_file_needs_no_settings():
    task = load_task(shared("reasoning/game24.csv.gz"))
    assert len(task.problems) == 1362
    assert "1, 1, 4, 6" in task.problems[0].prompt
    assert task.verifier.judge("Answer: 1 * 1 * 4 * 6", task.problems[0]).correct
