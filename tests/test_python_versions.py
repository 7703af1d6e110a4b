"""Extras on each supported Python version, and lazily evaluated annotations in user code."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from shared_data import ROOT

import lightsearch
from lightsearch.cli import main
from lightsearch.extras import format_install_advice

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]

USER_CODE = """
from typing import TYPE_CHECKING

import gymnasium

from lightsearch.world_models import LatentMLP

if TYPE_CHECKING:
    from gymnasium import Env

    from lightsearch.world_models import Task


def make_env(step_limit: int = 5) -> Env:
    return gymnasium.make("CartPole-v1", max_episode_steps=step_limit)


class Network(LatentMLP):
    def __init__(self, task: Task, width: int = 8):
        assert type(width) is int
        super().__init__(task, width=width)
"""


@pytest.mark.parametrize("extra", EXTRAS)
def test_install_advice_names_python_314_exactly_where_markers_omit_a_package(extra, monkeypatch):
    markers = [Requirement(requirement).marker for requirement in EXTRAS[extra]]
    is_omitted = any(marker and not marker.evaluate({"python_version": "3.15"}) for marker in markers)
    advice = {}
    for minor in (14, 15):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "version_info", (3, minor, 0))
            advice[minor] = format_install_advice(extra)
    assert ("no build for Python 3.15, so use Python 3.14" in advice[15]) == is_omitted
    assert "no build" not in advice[14]
    assert f'pip install -e ".[{extra}]"' in advice[14]


@pytest.mark.parametrize(
    ("environment_name", "module_name", "expected"),
    [
        ("gym:dm_control/cartpole-swingup-v0", "shimmy.dm_control_compatibility", "pip install --no-deps dm-control"),
        ("gym:LunarLander-v3", "Box2D", "apt install swig g++"),
        ("atari:Pong", "ale_py.vector_env", '".[atari]"'),
        ("openspiel:hex", "pyspiel", '".[openspiel]"'),
    ],
)
def test_missing_extra_prints_install_recipe_in_one_line(environment_name, module_name, expected, monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module_name, None)
    assert main(["train", f"env={environment_name}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line


def test_train_accepts_annotations_imported_only_for_type_checking(tmp_path):
    path = tmp_path / "typed.py"
    path.write_text(USER_CODE, encoding="utf-8")
    settings = {"env": f"{path}:make_env", "network": f"{path}:Network", "network.width": "16", "selfplay.games": 2}
    run = lightsearch.train(**settings, model={"value_prefix": False}, budget={"steps": 8}, out=tmp_path / "run")
    assert run.steps >= 8


SCRIPT_WITH_LAZY_ANNOTATIONS = """
import subprocess
import sys
from dataclasses import dataclass

from lightsearch.scaling.pickling import serialise_object


@dataclass
class State:
    count: int
    parent: State | None = None

    def add(self, other: OnlyForTypeCheckers, step: int = 1) -> State:
        return State(self.count + step, self)


receiver = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2).add(None).count)"
subprocess.run([sys.executable, "-c", receiver], input=serialise_object(State), check=True)
"""


def test_script_with_lazy_annotations_reaches_another_process():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT_WITH_LAZY_ANNOTATIONS], text=True)
    assert output.strip() == "3"
