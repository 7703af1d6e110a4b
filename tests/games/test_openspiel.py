import sys

import numpy as np
import pytest

from lightsearch.errors import InputError
from lightsearch.games import CHANCE, Episodes, check_game, make_rules
from lightsearch.games.openspiel import openspiel_names

pytest.importorskip("pyspiel")


@pytest.mark.parametrize("name", openspiel_names())
def test_every_listed_game_passes_the_checker(name):
    assert check_game(f"openspiel:{name}", games=1).problems == []


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("kuhn_poker", "hidden information"),
        ("matrix_rps", "do not move in turn"),
        ("pig(players=3)", "3 players"),
        ("stones_and_gems", "probabilities"),
        ("hexx", "did you mean 'hex'"),
        ("hex(sizee=3)", "Unknown parameter 'sizee'"),
    ],
)
def test_other_kinds_are_refused_with_the_reason(spec, reason, capfd):
    with pytest.raises(InputError, match=reason):
        make_rules(f"openspiel:{spec}")
    assert capfd.readouterr().err == ""


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(InputError, match="requires the extra openspiel"):
        make_rules("openspiel:hex")


def test_backgammon_rolls_before_the_first_move():
    rules = make_rules("openspiel:backgammon")
    assert rules.start().player[0] == CHANCE
    positions = Episodes(rules, [[]] * 8, np.random.default_rng(0)).positions
    for row, state in enumerate(positions.states):
        assert np.flatnonzero(positions.legal[row]).tolist() == state.legal_actions()
        assert positions.observation[row].tolist() == [*state.observation_tensor(), state.current_player()]


def test_the_observation_tells_the_movers_apart():
    positions = make_rules("openspiel:dots_and_boxes").replay([[0], [0, 1]])
    assert positions.observation[:, -1].mean((1, 2)).tolist() == [1, 0]


def test_returns_come_from_returns_and_not_from_summed_rewards():
    episodes = Episodes(make_rules("openspiel:2048"), [[]], np.random.default_rng(0))
    while not episodes.over[0]:
        episodes.play(np.array([0]), episodes.positions.legal.argmax(1))
    assert episodes.positions.returns[0] == episodes.positions.states[0].returns()[0] > 0
