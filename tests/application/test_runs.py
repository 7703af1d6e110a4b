"""Runs survive interruptions, and never overwrite each other."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import own_games
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lightsearch
from lightsearch.errors import InputError
from lightsearch.runs import checkpoint, folder
from lightsearch.runs.metrics import read_metrics

COMMAND = [sys.executable, "-m", "lightsearch"]
SMALL = ["threads=1", "selfplay.games=32", "learner.batch=64", "replay.steps=600"]
OWN = own_games.__file__
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def contents(run):
    """All that a run's future depends on."""
    saved = checkpoint.load(Path(run) / "checkpoint.pt")
    chunks = [checkpoint.load(path) for path in sorted(Path(run, "replay").glob("[0-9]*.pt"))]
    replay = {name: torch.cat([chunk[name] for chunk in chunks])[-18:] for name in ("observation", "policy", "value")}
    learner = saved["learner"] | {"optimisers": [each["state"] for each in saved["learner"]["optimisers"]]}
    return [saved["weights"], learner, replay], [saved[key] for key in ("steps", "collector", "rng")]


def assert_same_run(one, other):
    (tensors, counters), (other_tensors, other_counters) = contents(one), contents(other)
    torch.testing.assert_close(tensors, other_tensors, rtol=0, atol=0)
    assert counters == other_counters


@pytest.mark.parametrize(
    "words",
    [
        ["env=connect_four"],
        [f"env={OWN}:Bets", f"network={OWN}:Net", "search=puct", "selfplay.full_share=0.5"],
    ],
    ids=["compiled", "own game with dice and own network"],
)
def test_a_resumed_run_equals_an_unbroken_one(cli, words):
    assert cli("train", *words, *SMALL, "out=whole", "budget.steps=1280")[0] == 0
    assert cli("train", *words, *SMALL, "out=halves", "budget.steps=640")[0] == 0
    subprocess.run([*COMMAND, "resume", "halves", "budget.steps=1280", f"code={OWN}"], check=True)
    assert_same_run("whole", "halves")


def start_and_wait_for_progress(*words, **options):
    command = [*COMMAND, "train", *words, *SMALL, "out=my run", "checkpoint_seconds=0"]
    process, deadline = (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options),
        time.time() + 120,
    )
    while not list(Path("my run/replay").glob("*.pt")):
        assert process.poll() is None and time.time() < deadline
        time.sleep(0.02)
    return process


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_a_command_that_works(cli, number):
    process = start_and_wait_for_progress(f"env={OWN}:Nim", "budget.minutes=5")
    process.send_signal(number)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number and "Traceback" not in message
    steps = checkpoint.load(Path("my run/checkpoint.pt"))["steps"]
    assert f"Saved at step {steps:,}" in message
    words = shlex.split(message.splitlines()[-1].partition("To go on: lightsearch")[2])
    assert cli(*words, f"budget.steps={steps + 640}")[0] == 0
    cli("train", f"env={OWN}:Nim", *SMALL, "out=unbroken", f"budget.steps={steps + 640}")
    assert_same_run("my run", "unbroken")


@posix_only
def test_after_kill_9_the_run_goes_on_as_if_unbroken(cli):
    process = start_and_wait_for_progress("env=tic_tac_toe", "budget.minutes=5")
    time.sleep(0.3)
    assert "another process" in cli("resume", "my run")[2]
    process.kill()
    process.communicate()
    with open("my run/metrics.jsonl", "a") as metrics:
        metrics.write('{"steps": 99999999}\n{"torn')
    budget = f"budget.steps={checkpoint.load(Path('my run/checkpoint.pt'))['steps'] + 640}"
    for out in ("my run", "unbroken"):
        assert cli("train", "env=tic_tac_toe", *SMALL, f"out={out}", "resume=auto", budget)[0] == 0
    assert_same_run("my run", "unbroken")
    steps = [row["steps"] for row in read_metrics(Path("my run"))]
    assert steps == sorted(set(steps))


@posix_only
def test_a_write_that_fails_midway_leaves_the_last_checkpoint(cli):
    """A limit on file size cuts the checkpoint short, as a full disk does."""
    import resource

    cli("train", "env=tic_tac_toe", *SMALL, "out=run", "budget.steps=0")
    room = Path("run/checkpoint.pt").stat().st_size + 10_000  # the optimiser's state will not fit
    result = subprocess.run(
        [*COMMAND, "resume", "run", "budget.steps=640"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "checkpoint of step 0 is intact" in result.stderr and not list(Path("run").glob("*.partial"))
    assert cli("resume", "run", "budget.steps=640")[0] == 0


def test_a_nan_stops_the_run_with_its_cause_and_spares_the_checkpoint(cli):
    words = ["train", "env=tic_tac_toe", f"network={OWN}:Net", *SMALL, "checkpoint_seconds=0"]
    status, _, error = cli(*words, "network.fails_at=20", "out=broken")
    assert status == 1 and "stopped at step 384: the value loss of update 20 is nan" in error
    cli(*words, "out=sound", "budget.steps=256")
    assert_same_run("broken", "sound")


def test_runs_never_overwrite_each_other(cli):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(folder.new_folder, [None] * 16, ["same"] * 16))) == 16
    words = ["train", "tic_tac_toe", "budget.steps=0"]
    assert cli(*words, "out=run")[0] == 0
    before = Path("run/checkpoint.pt").read_bytes()
    assert "holds a run" in cli(*words, "out=run")[2]
    assert "has seed=0, not 1" in cli(*words, "out=run", "resume=auto", "seed=1")[2]
    assert "may change only" in cli("resume", "run", "learner.batch=8")[2]
    assert "not empty" in cli(*words, "out=runs")[2]
    assert Path("run/checkpoint.pt").read_bytes() == before
    cli("resume", "run", "budget.steps=1")
    Path("run/checkpoint.pt").rename("run/best.pt")
    assert "not empty" in cli(*words, "out=run", "resume=auto")[2] and read_metrics(Path("run"))


@posix_only
def test_a_closed_pipe_loses_no_work():
    process = start_and_wait_for_progress("env=tic_tac_toe", "budget.steps=5120")
    process.stderr.close()
    process.wait(60)
    assert checkpoint.load(Path("my run/checkpoint.pt"))["steps"] == 5120


def test_the_folder_records_metrics_settings_and_hardware(tic_tac_toe):
    rows = tic_tac_toe.metrics
    timings = [rows[-1][f"seconds/{name}"] for name in ("search", "network", "environment", "learning")]
    assert min(timings) > 0 and 0.5 * tic_tac_toe.seconds < sum(timings) < tic_tac_toe.seconds
    assert any("strength/random" in row for row in rows)
    events = EventAccumulator(str(tic_tac_toe.path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("games")] == [row["games"] for row in rows]
    assert json.loads((tic_tac_toe.path / "system.json").read_text())[0]["threads"] == 1
    again = lightsearch.train(tic_tac_toe.path / "config.yaml", out="again", budget={"steps": 0}, quiet=True).config
    assert (again.network, again.search, again.learner) == tuple(
        getattr(tic_tac_toe.config, key) for key in ("network", "search", "learner")
    )


def test_a_checkpoint_runs_no_code_unless_its_file_is_named(cli):
    Path("game.py").write_text(Path(OWN).read_text() + "\nopen('imported', 'w').close()\n")
    assert "code=" in cli("train", "env=game.py:Nim", "out=run", "budget.steps=0")[1]
    Path("imported").unlink()
    with pytest.raises(InputError, match=r"add code=.*game\.py"):
        lightsearch.load("run")
    assert not Path("imported").exists()
    shutil.move("game.py", "renamed.py")
    assert lightsearch.load("run", code="renamed.py").act([2, 2, 0]) == 2


def test_a_pickle_that_would_run_code_is_refused():
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    torch.save({"format_version": 1, "weights": Payload()}, "bad.pt")
    with pytest.raises(InputError, match="not a lightsearch checkpoint"):
        lightsearch.load("bad.pt")
    assert not Path("ran").exists()


def test_damaged_and_newer_checkpoints_are_named(tic_tac_toe):
    Path("cut.pt").write_bytes((tic_tac_toe.path / "checkpoint.pt").read_bytes()[:5000])
    torch.save({"format_version": 99}, "newer.pt")
    for name, message in (("cut.pt", "damaged"), ("newer.pt", "upgrade lightsearch")):
        with pytest.raises(InputError, match=message):
            lightsearch.load(name)
