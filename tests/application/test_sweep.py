"""Grids of runs in local processes."""

import json
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_games import Nim

import lightsearch
from lightsearch.errors import InputError
from lightsearch.runs import checkpoint
from lightsearch.scaling.grid import alternatives, points


def test_commas_separate_values_only_outside_brackets():
    assert alternatives("0..2, 7") == ["0", "1", "2", "7"]
    assert alternatives("[1,2],openspiel:go(a=1,b=2),../x") == ["[1,2]", "openspiel:go(a=1,b=2)", "../x"]


@given(st.lists(st.text(max_size=300), min_size=1, max_size=5, unique_by=str.casefold))
def test_each_point_gets_a_folder_of_its_own_within_the_sweeps(values):
    named = points({"env": values, "seed": [0, 1]})
    assert [(point["seed"], point["env"]) for point in named.values()] == [(s, v) for s in (0, 1) for v in values]
    assert all(len(name) < 255 and Path(name).name == name and name.isascii() for name in named)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("seed=0,0", "a value twice"),
        ("seed=0,00", "a value twice"),
        ("env=tic_tac_toe,tic_tac_to", "did you mean 'tic_tac_toe'"),
        ("seed=0,1 search.simulatons=3", "simulatons"),
        ("seed=0,", "an empty value"),
        ("seed=0..999 learner.batch=2..99", "takes up to 10,000"),
        ("learner.batch=64,many", "must be a whole number"),
        ("seed=0,1 workers=1,2", "takes one value"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_starts(cli, words, message):
    status, _, err = cli("sweep", "tic_tac_toe", *words.split())
    assert status == 2 and message in err and not Path("runs").exists()


def test_a_failure_stops_no_other_run_and_a_finished_run_is_found_again():
    Path("mine.yaml").write_text("seed: 7\nbudget: {steps: 600}\nstrength_share: 0")

    def sweep(rates, **grid):
        return lightsearch.sweep("mine.yaml", grid={"learner.learning_rate": rates} | grid, env=Nim, quiet=True)

    failed, finished = sweep([1e30, 0.01])
    assert (failed.status, finished.status) == ("failed", "finished") and "stopped at step" in failed.error
    assert lightsearch.load(finished, code=Nim).config.seed == 7
    (again,) = sweep([0.01], **{"learner.batch": [256]})
    assert (again.status, again.path) == ("skipped", finished.path)
    with pytest.raises(InputError, match=r"has another learner\.batch"):
        lightsearch.sweep("mine.yaml", grid={"learner.learning_rate": [0.01]}, env=Nim, learner={"batch": 8})


def test_ctrl_c_saves_every_run_and_the_same_command_goes_on(cli):
    words = ["sweep", "tic_tac_toe", "seed=0,1", "strength_share=0", "workers=2", "out=study"]
    sweep = psutil.Popen([sys.executable, "-m", "lightsearch", *words, "budget.minutes=2"])
    while sum(path.stat().st_size > 0 for path in Path("study").glob("*/metrics.jsonl")) < 2:
        assert sweep.poll() is None
        time.sleep(0.05)
    children = sweep.children()
    if sys.platform == "linux" and len(psutil.Process().cpu_affinity()) > 1:
        assert not set.intersection(*(set(child.cpu_affinity()) for child in children))
    sweep.send_signal(signal.SIGINT)
    assert sweep.wait(60) == 130 and not any(child.is_running() for child in children)
    saved = [checkpoint.load(path)["steps"] for path in sorted(Path("study").glob("*/checkpoint.pt"))]
    status, out, _ = cli(*words, f"budget.steps={max(saved) + 1}", "--json")
    assert status == 0 and min(saved) > 0
    starts = [json.loads(Path(run["out"], "system.json").read_bytes()) for run in json.loads(out)["runs"]]
    assert [each[1]["from_step"] for each in starts] == saved
