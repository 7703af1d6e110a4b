"""`compare`, `report` and the `reason` table: metric directions, labels, and truncated files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import lightsearch
from lightsearch.reasoning.summary import summarise, table
from lightsearch.reports import figures
from lightsearch.reports.curves import Curve
from lightsearch.reports.directions import get_direction
from lightsearch.reports.groups import find_runs, group_runs
from lightsearch.reports.labels import wrap_labels


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("comparisons") / "run"
    settings = {"budget.steps": 3000, "network.width": 16, "strength_share": 0}
    return lightsearch.train("tic_tac_toe", out=out, threads=1, quiet=True, **settings)


def write_group(source, width, value):
    """Write ten seeds with `network.width=width`, whose metrics all end near `value`."""
    config = yaml.safe_load((source.path / "config.yaml").read_text())
    for seed in range(10):
        directory = Path(f"runs/{width}-{seed}")
        directory.mkdir(parents=True)
        config |= {"seed": seed, "network": config["network"] | {"width": width}}
        (directory / "config.yaml").write_text(yaml.safe_dump(config))
        shutil.copy(source.path / "system.json", directory)
        row = source.metrics[-1] | dict.fromkeys(("loss/value", "strength/random", "updates"), value + seed / 100)
        (directory / "metrics.jsonl").write_text(json.dumps(row | {"strength/as_of_step": 1}) + "\n")


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("loss/value", "A run of network.width=8 usually beats a run of network.width=16: in 100% of pairs"),
        ("strength/random", "A run of network.width=16 usually beats a run of network.width=8: in 100% of pairs"),
        ("updates", "A run of network.width=16 usually exceeds a run of network.width=8: in 100% of pairs"),
    ],
)
def test_compare_verdict_follows_the_direction_of_the_metric(trained_run, cli, monkeypatch, metric, expected):
    monkeypatch.setattr(figures, "encoded", lambda *_: b"")  # rendering takes most of the time
    write_group(trained_run, 8, 0.1)
    write_group(trained_run, 16, 0.5)
    status, out, _ = cli("compare", "runs", f"metric={metric}", "games=0")
    assert status == 0
    assert expected in out
    assert ('"better"' in Path("comparison/tests.csv").read_text()) == (metric != "updates")


@pytest.mark.parametrize(
    ("direction", "metrics"),
    [
        (-1, "loss loss/entropy loss/reward seconds learn_seconds truncated_share unanswered_share verifier_failures"),
        (1, "accuracy held_out_accuracy held_out_answered pass_rate reward selfplay/return strength/mcts:100"),
        (0, "entropy kl length selfplay/length strength/as_of_step updates"),
    ],
)
def test_get_direction_classifies_stored_metrics(direction, metrics):
    assert {get_direction(metric) for metric in metrics.split()} == {direction}


@pytest.mark.parametrize("kept_fraction", [0, 0.9])
def test_report_and_compare_keep_a_finished_run_with_truncated_files(trained_run, kept_fraction):
    shutil.copytree(trained_run.path, "runs/truncated")
    for path in (Path("runs/truncated/metrics.jsonl"), Path("runs/truncated/system.json")):
        content = path.read_bytes()
        path.write_bytes(content[: int(kept_fraction * len(content))])
    result = lightsearch.report("runs", trees=0)
    assert "metrics.jsonl is truncated" in result["notes"][0]
    assert "unfinished" not in Path(result["out"]).read_text(encoding="utf-8")
    (row,) = lightsearch.compare("runs", opponent="random", episodes=2, simulations=0, quiet=True)["scores"]
    assert row["steps"] == trained_run.steps
    with pytest.raises(ValueError, match="last value of updates is lost"):
        lightsearch.compare("runs", metric="updates", quiet=True)


@pytest.mark.parametrize("suffix", ["", " and a long ending" * 20])
def test_legend_and_rows_show_where_long_labels_differ(suffix):
    labels = [f"system={'Think step by step. ' * 20}{word}{suffix}" for word in ("apples", "oranges", "lemons")]
    curve = Curve(np.arange(5.0), np.arange(5.0), None, 1)
    legend = figures.curves(dict.fromkeys(labels, curve), "x", "y").legends[0].get_texts()
    rows = figures.intervals([(label, 0.0, None, []) for label in labels], "x").axes[0].get_yticklabels()
    for texts in (legend, rows):
        for text, word in zip(texts, ("apples", "oranges", "lemons"), strict=True):
            assert word in text.get_text()
            assert text.get_text().count("\n") < 3


@given(st.lists(st.lists(st.sampled_from(["a", "b", " ", "\n", "long " * 30])).map("".join), max_size=8))
def test_wrap_labels_returns_distinct_labels(labels):
    assert len(set(wrap_labels(labels, 28))) == len(labels)


def test_reason_table_names_each_policy_with_its_truncated_fraction():
    record = {"correct": False, "passed": True, "tokens": 9, "leaves": 100, "seconds": 1, "verifier_failures": 0}
    counts = {"chains": (0, 30), "beam": (12, 0)}
    results = {
        label: summarise(
            [record | {"used_reference": False, "truncated_leaves": truncated, "unanswered_leaves": unanswered}],
            None,
            0,
        )
        for label, (truncated, unanswered) in counts.items()
    }
    assert "count as wrong: chains 0.0%, beam 12.0%." in table(results)
    assert "no final answer: chains 30.0%, beam 0.0%." in table(results)


def test_group_runs_separates_versions_of_a_game_but_not_of_its_encoding(trained_run):
    write_group(trained_run, 8, 0.1)
    config_path = Path("runs/8-9/config.yaml")
    config_path.write_text(config_path.read_text().replace("env_version: 2\n", ""))
    for checksums, expected in ((["aaaa"] * 4, [[10]]), (["aaaa"] * 4 + ["bbbb"] * 6, [[4], [6]])):
        for seed, checksum in enumerate(checksums):
            Path(f"runs/8-{seed}/fingerprints.json").write_text(json.dumps({"env": checksum}))
        studies = group_runs(find_runs(("runs",), []), [])
        assert [[len(group.runs) for group in study.groups] for study in studies] == expected
