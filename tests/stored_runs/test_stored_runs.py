"""Runs stored by a release open, score the same and resume."""

import json
import runpy
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import lightsearch
from lightsearch.errors import InputError

DIRECTORY = Path(__file__).parent
recording = SimpleNamespace(**runpy.run_path(str(DIRECTORY / "record_runs.py")))


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Extract the runs into the working directory, and return the results recorded with them."""
    with tarfile.open(DIRECTORY / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    recorded = json.loads(Path("expected.json").read_bytes())
    for path in tmp_path.glob("*/config.yaml"):  # a language run stores its model and task as absolute paths
        path.write_text(path.read_text().replace(recorded["directory"], str(tmp_path)))
    return recorded


def select_numbers(results):
    """Return the numeric entries of `results` that do not measure time."""
    return {key: value for key, value in results.items() if isinstance(value, int | float) and "second" not in key}


@pytest.mark.parametrize("name", recording.AGENT_RUNS)
def test_stored_agent_searches_and_scores_as_recorded(expected, name):
    for key, values in recording.analyse_start(name).items():
        assert values == pytest.approx(expected[name]["analysis"][key], rel=1e-3, abs=1e-4)
    scores = select_numbers(recording.evaluate_agent(name))
    assert scores == pytest.approx(select_numbers(expected[name]["evaluation"]), rel=1e-3)


@pytest.mark.parametrize("name", recording.AGENT_RUNS)
def test_stored_agent_resumes_with_recorded_losses(expected, name):
    run = lightsearch.resume(name, budget={"steps": expected[name]["steps"] + 64}, quiet=True)
    actual, recorded = run.metrics[-1], expected[name]["continued"]
    for key in ("steps", "games", "updates"):
        assert actual[key] == recorded[key]
    losses = {key: value for key, value in recorded.items() if key.startswith("loss/")}
    assert losses
    assert {key: actual[key] for key in losses} == pytest.approx(losses, rel=0.02, abs=1e-3)


def test_stored_language_training_scores_as_recorded_and_resumes(expected):
    scores = select_numbers(lightsearch.evaluate("treerl", temperature=1))
    assert scores == pytest.approx(select_numbers(expected["treerl"]["evaluation"]))
    assert lightsearch.resume("treerl", budget={"steps": 3}, quiet=True).steps == 3


def test_stored_reasoning_run_resumes_with_verifier_from_other_python_version(expected):
    with pytest.warns(UserWarning, match="verifier is assumed unchanged"):
        run = lightsearch.resume("reason", code=recording.create_verifier(), quiet=True)
    for label, recorded in expected["reason"]["results"].items():
        assert select_numbers(run.results[label]) == pytest.approx(select_numbers(recorded))
    with pytest.raises(InputError, match="verifier has changed"):
        lightsearch.resume("reason", code=lambda response, row: True, quiet=True)
    extended = lightsearch.resume("reason", code=recording.create_verifier(), limit=6, quiet=True)
    assert len(list(extended.records("eptree"))) == 6


def test_report_includes_every_stored_run(expected):
    lightsearch.report(".")
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(name in page for name in ("tic_tac_toe", "CartPole", "Pendulum", "game_2048", "treerl", "eptree"))
