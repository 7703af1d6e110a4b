"""Without a GPU, the tests that take a device run again on two stand-ins, each in a process of its own."""

import os
import re
import subprocess
import sys

import pytest
from shared_data import ROOT

pytest.importorskip("numba_cuda", reason="needs the extra cuda")

TREES = "tests/mcts/test_golden_trees.py", "tests/devices/test_device_tree.py"


def passed(*words, **variables):
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", "-m", "not gpu", *words]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    return int(re.search(r"(\d+) passed", done.stdout)[1])


# Each class can go to another worker.
class TestSimulator:
    def test_it_gives_the_hosts_trees(self):
        assert passed(*TREES, "-W", "ignore:overflow", NUMBA_ENABLE_CUDASIM="1") >= 25


class TestSearchOnTheCard:
    def test_the_kernels_compile_to_ptx_and_give_the_hosts_trees(self):
        others = (f"tests/devices/test_{name}.py" for name in ("graphs", "placement", "own_rules"))
        assert passed(*TREES, *others, "--card") >= 75


class TestTrainingOnTheCard:
    def test_it_follows_the_hosts(self):
        assert passed("tests/devices/test_device_training.py", "--card", "-k", "not is_learned") >= 18
