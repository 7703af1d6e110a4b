"""What `train` and `play` print: current strength, no lucky episode as a result, and trajectories as text."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from own_environments import Corridor, Gamble, Masked, Match, Script
from own_games import Bets

import lightsearch
from lightsearch.commands.train import summarise
from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.games.actions import ActionCodec
from lightsearch.training import reproducibility, strength
from lightsearch.training.loop import TrainingLoop

SETTINGS = {"quiet": True, "threads": 1, "strength_share": 0, "search.simulations": 2}


class FakeMeter(strength.StrengthMeter):
    """Plays `move_count` moves of 10 ms on a fake clock. Its first move also compiles for 5 s."""

    def __init__(self, clock, move_count):
        super().__init__(SimpleNamespace(load=lambda weights: None), 0.04)
        self.clock = clock
        self.move_count = move_count
        self.compile_seconds = 5

    def _measure(self, seed):
        for _ in range(self.move_count):
            self.clock.now += 0.01 + self.compile_seconds
            self.compile_seconds = 0
            yield
        self._record_return(1)

    def _format_progress(self, move_count):
        return "measuring"


@pytest.mark.parametrize("move_count", [5, 100, 10_000])
def test_strength_line_is_current_and_measuring_keeps_to_its_share(monkeypatch, move_count):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(strength, "time", SimpleNamespace(monotonic=lambda: clock.now))
    meter = FakeMeter(clock, move_count)
    for iteration in range(1, 10_001):
        clock.now += 0.5
        steps = 128 * iteration
        meter.advance({}, steps)
        displayed_step = int(re.search(r"[\d,]+$", meter.format_status(steps))[0].replace(",", ""))
        assert displayed_step >= 0.75 * steps
    assert 0.035 < 1 - 5000 / clock.now < 0.06


@pytest.mark.parametrize("move_count", [5, 50, 200])
def test_strength_meter_keeps_to_its_share_in_a_short_run(monkeypatch, move_count):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(strength, "time", SimpleNamespace(monotonic=lambda: clock.now))
    meter = FakeMeter(clock, move_count)
    meter.compile_seconds = 0
    for iteration in range(1, 241):
        clock.now += 0.5
        meter.advance({}, 128 * iteration)
    assert 1 - 120 / clock.now == pytest.approx(0.04, abs=0.001)


@pytest.mark.parametrize("env", ["tic_tac_toe", "game_2048", "gym:CartPole-v1"])
def test_strength_line_describes_the_measurement_in_progress(env):
    code = Code()
    loop = TrainingLoop(compose(None, {"env": env, "selfplay.games": 2}, code), code)
    meter = loop.strength
    for steps in (100, 200):
        meter._play_move(meter._prepare_measurement(loop.learner.average, steps))
    assert re.search(r"(still running|against random, at turn 2), over steps 100 to 200$", meter.format_status(200))
    loop.close()


def test_strength_line_scores_the_finished_games_of_a_match_in_progress():
    code = Code()
    loop = TrainingLoop(compose(None, {"env": "tic_tac_toe", "selfplay.games": 2}, code), code)
    meter = loop.strength
    while not meter.summary:
        status = meter.format_status(100)
        meter._play_move(meter._prepare_measurement(loop.learner.average, 100))
    score = meter.metrics["strength/random"]
    assert status == f"{score:.2f} against random in the first 32 of 32 games to end, as of step 100"
    loop.close()


class RareLoss(Gamble):
    def step(self, action):
        return 0, -1000.0 if self.np_random.random() < 0.02 else 1.0, True, False, {}


class LateFailure(Script):
    def reset(self, seed=None, options=None):
        assert seed != 500
        return super().reset(seed)


class FixedTarget(Match):
    def reset(self, seed=None, options=None):
        return super().reset(seed=0)


@pytest.mark.parametrize(
    ("env", "env_args", "is_announced"),
    [
        (Gamble, {}, False),
        (RareLoss, {}, False),
        (LateFailure, {}, False),
        (Corridor, {}, False),
        (Masked, {}, False),
        (Bets, {}, False),
        (Script, {}, True),
        (FixedTarget, {"kind": "box"}, True),
    ],
)
def test_train_announces_the_best_episode_only_without_chance(capsys, env, env_args, is_announced):
    settings = SETTINGS | {"budget.steps": 300, "learner.start_steps": 10_000}
    if env is Masked:
        settings["selfplay.max_steps"] = 5
    run = lightsearch.train(env=env, env_args=env_args, **settings)
    summarise(run)
    out = capsys.readouterr().out
    assert ("best episode" in out) == is_announced
    assert ("on average" in out) != is_announced


@pytest.mark.parametrize("kind", ["box", "choices", "binary", "whole", "billion"])
def test_encode_actions_inverts_decode(kind):
    codec = ActionCodec(Match(kind).action_space)
    decoded = codec.decode(codec.draw(np.ones((20, codec.num_actions), bool), np.random.default_rng(0)))
    assert codec.decode(reproducibility._encode_actions(codec, decoded.tolist())) == pytest.approx(decoded)


ENVIRONMENTS = r"""
from gymnasium.wrappers import NormalizeReward
from own_environments import Script

class NoRendering(Script):
    pass

def make_normalised():
    return NormalizeReward(Script())

class TextOnly(Script):
    metadata = {"render_modes": ["ansi"]}

    def __init__(self, render_mode=None):
        assert render_mode in (None, "ansi")
        super().__init__()

    def render(self):
        return f"\x1b[31mclock\x1b[0m {self.clock}\x1b[2J"
"""


@pytest.mark.parametrize("name", ["NoRendering", "TextOnly", "make_normalised"])
def test_play_prints_the_trajectory_if_the_environment_cannot_render(cli, name):
    Path("environments.py").write_text(ENVIRONMENTS)
    lightsearch.train(env=f"environments.py:{name}", out="run", budget={"steps": 0}, **SETTINGS)
    code = "code=environments.py"
    status, out, _ = cli("play", "run", code)
    assert status == 0
    assert re.findall(r"step (\d): action [01], reward (\d), observation \[(\d)\]", out) == [
        ("1", "1", "1"),
        ("2", "2", "2"),
        ("3", "4", "3"),
    ]
    assert ("clock 3" in out) == (name == "TextOnly")
    assert "\x1b" not in out
    result = json.loads(cli("play", "run", code, "steps=2", "--json")[1])
    assert result.items() >= {"video": None, "return": 3, "steps": 2, "finished": False}.items()
    assert cli("play", "run", code, "video=episode.gif")[0] != 0
