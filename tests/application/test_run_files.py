"""A run writes only its own files, and never uses damaged ones."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from own_environments import Corridor
from small_runs import get_language_settings, read_files, train_agent, train_language_model

import lightsearch
from lightsearch.errors import InputError, LightsearchError
from lightsearch.reasoning.records import Records
from lightsearch.runs import checkpoint, folder
from lightsearch.runs.metrics import read_metrics
from lightsearch.runs.output_directory import OutputDirectory
from lightsearch.scaling.slot import Slot
from lightsearch.training.loop import TrainingLoop
from lightsearch.tuning.trainer import Tuner

posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows cannot rename a directory that is in use")


def call_once_after(monkeypatch, owner, method_name, action):
    original = getattr(owner, method_name)

    def call_then_act(*arguments):
        monkeypatch.setattr(owner, method_name, original)
        result = original(*arguments)
        action()
        return result

    monkeypatch.setattr(owner, method_name, call_then_act)


def overwrite_bytes(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 0xFF
    Path(path).write_bytes(content)


def run_reason(**settings):
    return lightsearch.reason(**get_language_settings() | {"search": "chains", "limit": 3, "out": "run"} | settings)


@posix_only
@pytest.mark.parametrize(
    ("start_run", "owner", "method_name"),
    [(train_agent, TrainingLoop, "iterate"), (train_language_model, Tuner, "iterate"), (run_reason, Records, "append")],
)
def test_renamed_run_follows_its_directory_and_spares_the_new_run(monkeypatch, start_run, owner, method_name):
    expected_files = {}

    def replace_run():
        Path("run").rename("renamed")
        start_run(seed=1)
        expected_files.update(read_files("run"))

    call_once_after(monkeypatch, owner, method_name, replace_run)
    run = start_run()
    assert read_files("run") == expected_files
    assert run.path == Path("renamed").resolve()
    assert lightsearch.resume("renamed", quiet=True).config.seed == 0
    assert folder.read_starts(run.path)[-1]["from_step"] == getattr(run, "steps", 3)


@posix_only
def test_renamed_sweep_writes_nothing_under_its_old_name(monkeypatch):
    def replace_sweep():
        Path("study").rename("renamed")
        Path("study/seed=0").mkdir(parents=True)

    call_once_after(monkeypatch, Slot, "start", replace_sweep)
    (run,) = lightsearch.sweep("tic_tac_toe", grid={"seed": [0]}, budget={"steps": 0}, out="study", quiet=True)
    assert (run.status, run.path) == ("finished", Path("renamed/seed=0").resolve())
    assert (run.path / "finished.yaml").exists()
    assert not read_files("study")


@posix_only
def test_deleted_run_stops_and_spares_the_new_directory(monkeypatch):
    def replace_directory():
        shutil.rmtree("run")
        Path("run").mkdir()

    call_once_after(monkeypatch, TrainingLoop, "iterate", replace_directory)
    with pytest.raises(LightsearchError, match=r"output directory run was deleted .* during the run$"):
        train_agent()
    assert not read_files("run")


@posix_only
def test_lock_holds_after_its_file_is_deleted(tmp_path):
    with OutputDirectory(tmp_path):
        (tmp_path / ".lock").unlink()
        with pytest.raises(InputError, match="locked by another process"):
            OutputDirectory(tmp_path)


@pytest.fixture(scope="module")
def small_checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "checkpoint.pt"
    checkpoint.save(path, {"weights": torch.arange(64.0)})
    return path


@settings(max_examples=400)
@given(offset=st.integers(0, 4000), mask=st.sampled_from([1, 8, 0x10, 0xFF]))
@example(offset=-1, mask=0x10)
def test_overwritten_checkpoint_is_refused_or_loads_unchanged(small_checkpoint, offset, mask):
    content = bytearray(small_checkpoint.read_bytes())
    if offset < 0:  # the attributes of the tensor's entry in the central directory
        offset = content.rindex(b"archive/data/0") - 8
    content[offset % len(content)] ^= mask
    damaged_path = small_checkpoint.with_name("damaged.pt")
    damaged_path.write_bytes(content)
    try:
        loaded = checkpoint.load(damaged_path)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert torch.equal(loaded["weights"], torch.arange(64.0))


def test_checkpoint_has_crcs_even_if_the_caller_disabled_them():
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        checkpoint.save(Path("saved.pt"), {"steps": 3})
    assert checkpoint.load(Path("saved.pt"))["steps"] == 3


def test_resume_names_damaged_or_foreign_replay_file_and_changes_nothing():
    train_agent()
    (path,) = Path("run/replay").glob("0*.pt")
    overwrite_bytes(path, path.read_bytes().index(checkpoint.load(path)["policy"].numpy().tobytes()))
    expected_files = read_files("run")
    with pytest.raises(InputError, match=f"run.replay.{path.name} .* is damaged"):
        lightsearch.resume("run")
    assert read_files("run") == expected_files
    checkpoint.save(path, {"observation": torch.zeros(1, 1)})
    with pytest.raises(InputError, match="belongs to another run"):
        lightsearch.resume("run")


@pytest.mark.parametrize("kept_fraction", [0, 0.3, 0.99])
def test_resume_and_report_accept_truncated_metrics_and_system_files(kept_fraction):
    train_agent()
    lightsearch.resume("run", quiet=True)
    for path in (Path("run/metrics.jsonl"), Path("run/system.json")):
        os.truncate(path, int(path.stat().st_size * kept_fraction))
    lightsearch.report("run", trees=0)
    assert lightsearch.resume("run", quiet=True).metrics[-1]["steps"] == 32
    assert lightsearch.resume("run", budget={"steps": 48}, quiet=True).metrics[-1]["steps"] == 48
    assert [json.loads(line) for line in Path("run/metrics.jsonl").read_bytes().splitlines()] == read_metrics(
        Path("run")
    )
    assert len(json.loads(Path("run/system.json").read_bytes())) >= 2 + (kept_fraction > 0.5)


def test_read_metrics_skips_damaged_lines(tmp_path):
    lines = [b'{"steps": 1, "seconds": 1}', b"\0\xff", b"7", b'{"steps": "x", "seconds": 1}', b'{"steps": 2, "sec']
    (tmp_path / "metrics.jsonl").write_bytes(b"\n".join(lines))
    assert read_metrics(tmp_path) == [{"steps": 1, "seconds": 1}]


def test_reason_rewrites_truncated_results():
    expected = run_reason().results
    for name in ("results.json", "system.json"):
        os.truncate(Path("run", name), 20)
    lightsearch.resume("run", quiet=True)
    assert json.loads(Path("run/results.json").read_bytes()).keys() == expected.keys()


def write_user_files(*names):
    for name in names:
        Path("run", name).parent.mkdir(parents=True, exist_ok=True)
        Path("run", name).write_text("the user's")
    return dict.fromkeys(map(Path, names), b"the user's")


def test_agent_checkpoint_keeps_user_files():
    train_agent()
    expected_files = write_user_files(
        "replay/backup-1.pt", "replay/000000000-000000008.pt.bak", "checkpoint.pt.partial"
    )
    lightsearch.resume("run", budget={"steps": 48}, quiet=True)
    assert expected_files.items() <= read_files("run").items()


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_language_checkpoint_keeps_user_files_and_repairs_damaged_weights(lora_rank):
    train_language_model(**{"learner.lora_rank": lora_rank, "budget.steps": 0})
    expected_files = write_user_files("model.old/a", "model.partial/a", "model/notes/a", "model/README.md")
    Path("run/model/tokenizer_config.json").write_text("{}")
    expected_files[Path("model/tokenizer_config.json.backup-1")] = b"{}"
    overwrite_bytes(next(Path("run/model").glob("*.safetensors")), -3)
    with pytest.raises(InputError, match="safetensors is damaged"):
        lightsearch.evaluate("run")
    with pytest.raises(InputError, match="safetensors is damaged"):
        run_reason(model="run", out="searched")
    lightsearch.resume("run", budget={"steps": 1}, quiet=True)
    assert expected_files.items() <= read_files("run").items()
    assert lightsearch.evaluate("run")["episodes"] == 2


def test_start_refuses_directory_that_only_resembles_a_run():
    train_agent(out="original", **{"budget.steps": 0})
    Path("run").mkdir()
    Path("run/config.yaml").write_text("# the user's notes\n" + Path("original/config.yaml").read_text())
    with pytest.raises(InputError, match="not empty"):
        train_agent(resume="auto")
    shutil.rmtree("run")
    write_user_files("trees/chains.jsonl")
    with pytest.raises(InputError, match="not empty"):
        run_reason()


@pytest.mark.parametrize("name", ["video.gif", "video.mp4"])
def test_play_replaces_only_its_own_video(cli, name):
    train_agent(env=Corridor, **{"budget.steps": 0})
    arguments = ["play", "run", f"code={Path(__file__).parent.parent / 'own_environments.py'}", f"video={name}"]
    assert cli(*arguments)[0] == 0
    assert cli(*arguments)[0] == 0
    foreign_video = Path(name).read_bytes().replace(b"lightsearch", b"another app")
    Path(name).write_bytes(foreign_video)
    status, _, error = cli(*arguments)
    assert status == 2 and "choose another video=" in error
    assert Path(name).read_bytes() == foreign_video


def test_language_run_keeps_its_settings_and_problems_after_damage_to_their_files():
    train_language_model(**{"loss.kl": 0.3})
    config_path = Path("run/config.yaml")
    config_text = config_path.read_text()
    config_path.write_text(config_text.replace("kl: 0.3", "kl: 0.5"))
    with pytest.raises(InputError, match=r"loss.kl=0.3, not 0.5"):
        lightsearch.resume("run")
    held_out_path = Path("run/held_out.jsonl")
    held_out_path.write_text(held_out_path.read_text().splitlines(keepends=True)[0])
    with pytest.raises(InputError, match="fewer than the run's 2 held-out problems"):
        lightsearch.evaluate("run")
    for first_lost_key in ("loss:", "algo:"):
        config_path.write_text(config_text[: config_text.index(first_lost_key)])
        run = lightsearch.resume("run", quiet=True)
        assert (run.steps, run.config.loss.kl) == (2, 0.3)
    assert lightsearch.evaluate("run")["episodes"] == 2
