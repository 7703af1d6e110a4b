"""Resumed runs and sweeps notice edits to the user's code, and only those that matter."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from own_environments import Corridor, Unseeded
from own_games import Nim
from small_runs import ENVIRONMENT_SOURCE, SMALL_SETTINGS, get_language_settings, read_files, train_agent

import lightsearch
from lightsearch.config.code import import_file
from lightsearch.errors import InputError
from lightsearch.runs.code_checksum import compute_code_checksum
from lightsearch.runs.fingerprints import read_fingerprints
from lightsearch.scaling.slot import Slot

SOURCES = {
    "game.py": '''
import math
from lightsearch import train
import edited_package.tables as tables
from edited_base import *

SIZE = 3
BUDGET = 100
WALLS = [1]
WALLS.append(2)
RULES = []

def add_wall(walls): walls.append(10)

def register(rule): RULES.append(rule)

def configure():
    global SIZE
    SIZE += 11

def main():
    WALLS.sort()
    train(env=Game, budget={"steps": 12})

@register
def get_penalty(): return 13

add_wall(WALLS)
configure()

class Game(Base):
    """A game."""

    def returns(self, state):
        from edited_package import get_bonus
        return SIZE * tables.PRIZE + len(WALLS + RULES) + get_bonus() + math.pi  # the score

setattr(Game, 'limit', 14)

def plot(): return -1

if __name__ == "__main__":
    state = math.floor(BUDGET)
    math.ceil(5)
    main()
''',
    "edited_base.py": "class Base:\n    num_actions = 4\nUNUSED = 5\n",
    "edited_package/__init__.py": "from .bonus import get_bonus\n",
    "edited_package/bonus.py": "def get_bonus(): return 6\n",
    "edited_package/tables.py": "PRIZE = 7\nOTHER = 8\n",
}


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a cached file would hide an edit within the same second
    yield
    for name in [name for name in sys.modules if name.startswith("edited_")]:
        del sys.modules[name]


def edit_file(name, old_text, new_text):
    source = Path(name).read_text()
    assert old_text in source
    Path(name).write_text(source.replace(old_text, new_text))


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "is_change"),
    [
        ("game.py", "SIZE = 3", "SIZE = 4", True),
        ("game.py", "append(2)", "append(3)", True),
        ("game.py", "SIZE * ", "SIZE + ", True),
        ("game.py", "def plot", "Game.num_actions = 2\ndef plot", True),
        ("game.py", "append(10)", "append(20)", True),
        ("game.py", "+= 11", "+= 21", True),
        ("game.py", "return 13", "return 23", True),
        ("game.py", "'limit', 14", "'limit', 24", True),
        ("game.py", '"steps": 12', '"steps": 22', False),
        ("game.py", "(self, state):", "(self, state: int) -> float:", False),
        ("game.py", "SIZE = 3", "SIZE: int = 3", False),
        ("edited_base.py", "4", "5", True),
        ("edited_package/bonus.py", "6", "7", True),
        ("edited_package/tables.py", "7", "9", True),
        ("game.py", "the score", "a comment", False),
        ("game.py", "A game.", "A docstring.", False),
        ("game.py", "SIZE = 3", "\n\nSIZE = (3)", False),
        ("game.py", "BUDGET = 100", "BUDGET = 200", False),
        ("game.py", "return -1", "return -2", False),
        ("game.py", "ceil(5)", "ceil(6)", False),
        ("edited_base.py", "5", "6", False),
        ("edited_package/tables.py", "8", "9", False),
    ],
)
def test_checksum_covers_exactly_the_code_that_a_class_depends_on(name, old_text, new_text, is_change):
    for path, source in SOURCES.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(source)
    original = compute_code_checksum(import_file(Path("game.py").resolve()).Game)
    edit_file(name, old_text, new_text)
    assert (compute_code_checksum(import_file(Path("game.py").resolve()).Game) != original) == is_change


def test_checksum_covers_code_without_a_file_but_not_its_state():
    def define_game(source):
        namespace = {"__name__": "notebook"}
        exec(source, namespace)
        return namespace["Game"]

    source = "SIZE = 3\ncalls = 0\nclass Game:\n def next(self):\n  global calls\n  calls += 1\n  return SIZE + 1"
    game = define_game(source)
    original = compute_code_checksum(game)
    game().next()
    assert compute_code_checksum(game) == compute_code_checksum(define_game("\n" + source)) == original
    for old_text, new_text in (("= 3", "= 4"), ("SIZE + 1", "SIZE - 1")):
        assert compute_code_checksum(define_game(source.replace(old_text, new_text))) != original
    assert compute_code_checksum(partial(Nim, sticks=5)) != compute_code_checksum(partial(Nim, sticks=6))


def test_resume_refuses_edited_environment_until_the_change_is_allowed(cli):
    Path("walk.py").write_text(ENVIRONMENT_SOURCE)
    train_agent(env="walk.py:Walk")
    shutil.move("walk.py", "moved.py")
    assert cli("resume", "run", "code=moved.py")[0] == 0
    shutil.move("moved.py", "walk.py")
    edit_file("walk.py", "self.position == 2", "self.position in (2, 99)")  # random play cannot show this
    expected_files = read_files("run")
    status, _, error = cli("resume", "run", "code=walk.py", "budget.steps=64")
    assert status == 2 and "env has changed" in error and "allow_code_change=true" in error
    with pytest.raises(InputError, match="env has changed"):
        train_agent(env="walk.py:Walk", resume="auto")
    assert read_files("run") == expected_files
    assert cli("resume", "run", "code=walk.py", "budget.steps=64", "allow_code_change=true")[0] == 0
    assert "env has changed" in json.loads(Path("run/system.json").read_bytes())[-1]["code_change"]
    assert cli("resume", "run", "code=walk.py")[0] == 0


def test_resume_compares_code_although_fingerprints_file_is_truncated():
    Path("walk.py").write_text(ENVIRONMENT_SOURCE)
    train_agent(env="walk.py:Walk")
    Path("run/fingerprints.json").write_text('{"env": ')
    assert "env" in read_fingerprints(Path("run"))
    lightsearch.resume("run", code="walk.py", quiet=True)
    Path("run/fingerprints.json").unlink()
    edit_file("walk.py", "= 1.0", "= 2.0")
    with pytest.raises(InputError, match="env has changed"):
        lightsearch.resume("run", code="walk.py")


def test_resume_accepts_environment_moved_from_notebook_to_file():
    namespace = {"__name__": "notebook"}
    exec(ENVIRONMENT_SOURCE, namespace)
    train_agent(env=namespace["Walk"])
    Path("changed.py").write_text(ENVIRONMENT_SOURCE.replace("self.position == 2", "self.position in (2, 99)"))
    with pytest.raises(InputError, match="env has changed"):
        lightsearch.resume("run", code=[import_file(Path("changed.py").resolve()).Walk])
    Path("walk.py").write_text(ENVIRONMENT_SOURCE)
    lightsearch.resume("run", code=[import_file(Path("walk.py").resolve()).Walk], quiet=True)


def test_resume_refuses_edited_data_file():
    Path("walk.py").write_text(ENVIRONMENT_SOURCE.replace("= 1.0", "= float(open('reward.txt').read())"))
    Path("reward.txt").write_text("1")
    train_agent(env="walk.py:Walk")
    Path("reward.txt").write_text("2")
    with pytest.raises(InputError, match="the same seeds and actions give other"):
        lightsearch.resume("run", code="walk.py")


def test_resume_refuses_edited_class_behind_gymnasium_id(monkeypatch, tmp_path):
    Path("edited_walk.py").write_text(ENVIRONMENT_SOURCE + "gymnasium.register('EditedWalk-v0', Walk)\n")
    monkeypatch.syspath_prepend(tmp_path)
    train_agent(env="gym:edited_walk:EditedWalk-v0")
    edit_file("edited_walk.py", "= 1.0", "= 2.0")
    with pytest.raises(InputError, match="env has changed"):
        lightsearch.resume("run", code="edited_walk")


def test_resume_compares_objects_by_their_behaviour():
    train_agent(env=lambda: Corridor(prize=1.0), out="lambda")
    lightsearch.resume("lambda", code=[lambda: Corridor(prize=1.0)], quiet=True)
    with pytest.raises(InputError, match="env has changed"):
        lightsearch.resume("lambda", code=[lambda: Corridor(prize=2.0)])
    train_agent(env=Nim(5))
    with pytest.raises(InputError, match="env has changed"):
        lightsearch.resume("run", code=[Nim(6)])


def test_resume_accepts_environment_with_unseeded_randomness():
    assert lightsearch.resume(train_agent(env=Unseeded), budget={"steps": 48}, quiet=True).steps >= 48


def test_reason_refuses_edited_module_that_the_verifier_imports():
    Path("edited_scores.py").write_text("SCORE = 1.0")
    Path("verifier.py").write_text("from edited_scores import SCORE\ndef reward(response, row): return SCORE")
    lightsearch.reason(**get_language_settings(), verifier="verifier.py:reward", search="chains", limit=1, out="run")
    edit_file("edited_scores.py", "1.0", "0.0")
    with pytest.raises(InputError, match="verifier has changed"):
        lightsearch.resume("run", code="verifier.py", limit=2)


def test_sweep_refuses_edits_during_and_between_invocations(monkeypatch):
    Path("walk.py").write_text(ENVIRONMENT_SOURCE)
    start_process = Slot.start

    def start_and_edit(*arguments):
        start_process(*arguments)
        edit_file("walk.py", "= 1.0", "= 2.0")

    def sweep(seeds, **settings):
        settings = SMALL_SETTINGS | {"env": "walk.py:Walk", "budget.steps": 0, "workers": 1} | settings
        return lightsearch.sweep(grid={"seed": seeds}, **settings)

    monkeypatch.setattr(Slot, "start", start_and_edit)
    first, second = sweep([0, 1])
    assert (first.status, second.status) == ("finished", "failed")
    assert "while the sweep was running" in second.error
    for seeds in ([0], [2]):
        with pytest.raises(InputError, match=r"env has changed .* since the run in .*seed=0"):
            sweep(seeds)
    assert sweep([0], allow_code_change=True)[0].status == "skipped"
    edit_file("walk.py", "= 2.0", "= 1.0")
    assert sweep([0])[0].status == "skipped"
