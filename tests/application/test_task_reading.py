"""`reason` prints how it reads a task, and a resumed run never mixes two readings."""

import json
from pathlib import Path

from language import digits_model, save

ROWS = [
    {"Problem": number, "Body": "Count.", "Prompt": "Which?", "choices": ["1", "2", "3"], "Answer": "ABC"[number % 3]}
    for number in range(4)
]


def test_resume_refuses_another_reading_of_the_same_file(cli, tmp_path):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    model = save(tmp_path / "model", *digits_model())
    settings = [f"model={model}", "task=rows.jsonl", "search=chains", "max_tokens=16", "budget.tokens=16", "out=out"]

    status, stdout, stderr = cli("reason", *settings, "limit=2")
    assert status == 0
    assert "question from 'Prompt'; context from 'Body'; options from 'choices'" in " ".join((stdout + stderr).split())
    trees = Path("out/trees/chains.jsonl").read_text()
    assert json.loads(trees.splitlines()[0])["prompt"] == "Count.\n\nWhich?\n\nA. 1\nB. 2\nC. 3"

    status, _, stderr = cli("resume", "out", "limit=4", "columns.context=none")
    assert (status, "row 1" in stderr) == (2, True)
    assert Path("out/trees/chains.jsonl").read_text() == trees

    assert cli("resume", "out", "limit=4", "columns.context=Body")[0] == 0
    assert len(Path("out/trees/chains.jsonl").read_text().splitlines()) == 4
