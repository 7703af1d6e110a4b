"""Settings that cannot fit in memory are refused before they take it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from own_environments import Corridor
from small_runs import get_language_settings, train_agent, train_language_model

import lightsearch
from lightsearch.errors import InputError, LightsearchError
from lightsearch.runs import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def limit_memory(monkeypatch, byte_count):
    """Stand in for a container's limit."""
    monkeypatch.setattr(memory, "_list_cgroup_limits", lambda: [byte_count])


class WideNetwork(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)


class LargeCorridor(Corridor):
    def __init__(self):
        super().__init__()
        self.terrain = np.ones(2**25 + 2**20, np.uint8)  # past glibc's largest reused block


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"selfplay.games": 10**6}, "past the limit of 131,072"),
        ({"env": "gym:CartPole-v1", "selfplay.games": 10**5}, "replay.steps=200,000 would drop some"),
        ({"env": LargeCorridor, "selfplay.games": 5000}, "selfplay.games=5,000 of .*LargeCorridor needs at least"),
        ({"network.width": 4096, "network.blocks": 1024}, "training this network needs at least"),
        ({"env": "gym:CartPole-v1", "network.width": 16384}, "training this network needs at least"),
        ({"network": WideNetwork, "network.width": 16384}, "training this network needs at least"),
        ({"network.width": 512, "learner.batch": 2**20}, "learner.batch=1,048,576 needs at least"),
        ({"selfplay.games": 256, "search.simulations": 10**6}, "search.simulations=1,000,000 needs at least"),
    ],
)
def test_oversized_setting_is_refused_and_leaves_no_directory(monkeypatch, settings, expected_message):
    limit_memory(monkeypatch, 2**31)
    with pytest.raises(LightsearchError, match=expected_message):
        train_agent(**settings)
    assert not Path("run").exists()


def test_sweep_refuses_oversized_network_before_any_run(monkeypatch):
    limit_memory(monkeypatch, 2**31)
    with pytest.raises(InputError, match="training this network needs at least"):
        lightsearch.sweep("tic_tac_toe", grid={"network.width": [8, 16384]})


def test_oversized_language_model_is_refused(monkeypatch):
    limit_memory(monkeypatch, 1000)
    with pytest.raises(InputError, match="parameters, needs at least"):
        train_language_model()
    with pytest.raises(InputError, match="parameters, needs at least"):
        lightsearch.reason(**get_language_settings())


def test_memory_limit_follows_ulimit():
    program = (
        "import resource; from lightsearch.runs.memory import get_memory_limit; "
        "resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29)); print(*get_memory_limit())"
    )
    byte_count, source = subprocess.check_output([sys.executable, "-c", program], text=True).split(maxsplit=1)
    assert 0 < int(byte_count) < 2**29 and "ulimit -v" in source
    assert memory.get_memory_limit().byte_count <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
