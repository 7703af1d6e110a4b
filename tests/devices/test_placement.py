"""What `device` and `resident` choose, and what is said when a device cannot do the job."""

import json
from types import SimpleNamespace

import pytest
import torch

import lightsearch
from lightsearch.cli import main
from lightsearch.devices import placement
from lightsearch.errors import DeviceMemoryError, InputError
from lightsearch.training.learner import Learner


@pytest.fixture
def machine(monkeypatch):
    def having(*parts):
        def tried(name):
            if "broken" in parts:
                raise InputError("no kernel image is available")
            return torch.device(name)

        monkeypatch.setattr(placement, "_tried", tried)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in parts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: parts.count("cuda"))
        for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
            monkeypatch.setenv(name, "2" if "team" in parts else "1")
        monkeypatch.setattr(placement, "has_kernels", lambda device: device.type == "cuda" and "extra" in parts)
        monkeypatch.setattr(placement, "has_apple_gpu", lambda: "mps" in parts)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "H100")

    return having


@pytest.mark.parametrize(
    ("parts", "asked", "kind", "resident", "words"),
    [
        ("", ["auto"], "cpu", False, "networks and search on cpu"),
        ("cuda extra", ["auto"], "cuda", False, "networks on cuda (H100), search on cpu; device=cuda moves"),
        ("cuda extra", ["cuda:1"], "cuda", True, "cuda:1 (H100)"),
        ("cuda extra", [torch.device("cuda")], "cuda", True, "networks and search on cuda (H100)"),
        ("cuda extra", ["cuda", False], "cuda", False, "search on cpu"),
        ("cuda extra", ["auto", True], "cuda", True, "H100"),
        ("cuda", ["cuda"], "cuda", False, 'pip install -e ".[cuda]"'),
        ("cuda broken", ["auto"], "cpu", False, "on cpu"),
        ("cuda team", ["auto"], "cpu", False, "on cpu"),
        ("cuda cuda team", ["auto"], "cuda", False, "on cuda"),
        ("mps team", ["auto"], "cpu", False, "on cpu"),
        ("mps", ["auto"], "mps", False, "networks on mps, search on cpu"),
        ("cuda extra", ["cuda", None, "cuda"], "cuda", True, "H100"),
        ("cuda extra", ["auto", None, "cuda"], "cuda", False, "search on cpu"),
        ("cuda extra", ["cuda", True, "cpu"], "cpu", False, "search on cpu"),
    ],
)
def test_the_choice_of_device(machine, parts, asked, kind, resident, words):
    machine(*parts.split())
    chosen = placement.place(*asked)
    assert (chosen.device.type, chosen.resident) == (kind, resident) and words in chosen.describe(
        SimpleNamespace(tree_on_device=resident)
    )


@pytest.mark.parametrize(("part", "words"), [("cuda", "requires the extra cuda"), ("mps", "needs a CUDA GPU")])
def test_a_device_that_cannot_be_resident_is_refused(machine, part, words):
    machine(part)
    with pytest.raises(InputError, match=words):
        placement.place("auto", True)


def test_a_run_and_its_evaluation_say_where_they_work(device, tmp_path, capsys):
    assert (
        main(["train", "tic_tac_toe", f"out={tmp_path}", "budget.steps=1", f"device={device}", "resident=false"]) == 0
    )
    said = json.loads((tmp_path / "system.json").read_bytes())[0]["device"]
    assert f"on {device}" in said and "search on cpu" in said and said in "".join(capsys.readouterr())
    assert f"on {device}" in lightsearch.evaluate(tmp_path, episodes=2, opponent="random", device=device)["device"]


@pytest.mark.parametrize(
    ("owner", "method", "setting"),
    [(Learner, "_descend", "learner.batch"), (torch.nn.Linear, "forward", "selfplay.games")],
)
@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory")]
)
def test_running_out_of_memory_names_the_setting_to_lower(owner, method, setting, error, tmp_path, monkeypatch):
    usual = getattr(owner, method)

    def greedy(self, first, *others):
        if owner is Learner or len(first) > 2:
            raise error
        return usual(self, first, *others)

    monkeypatch.setattr(owner, method, greedy)
    with pytest.raises(DeviceMemoryError, match=f"out of memory: lower {setting}.*is intact"):
        lightsearch.train("tic_tac_toe", out=tmp_path, budget={"steps": 5000}, quiet=True)
