"""A user's own game, and what `check` says when it is wrong."""

import itertools

import numba
import numpy as np
import pytest
from own_games import Bets, CompiledBets, Cycle, Nim

from lightsearch.games import Episodes, check_game, make_rules


@pytest.mark.parametrize("game", [Nim, Bets, CompiledBets])
def test_a_sound_game_passes(game):
    report = check_game(game)
    assert (report.problems, report.notes, report.facts["compiled"]) == ([], [], game is CompiledBets)


@pytest.mark.parametrize("game", [Bets, CompiledBets])
def test_dice_follow_their_odds(game):
    rules = make_rules(game)
    assert rules.playout(rules.start(4000), np.arange(4000)).mean() == pytest.approx(600, rel=0.05)
    episodes = Episodes(rules, [[1]] * 4000, np.random.default_rng(0))
    assert episodes.positions.returns.mean() == pytest.approx(300, rel=0.07)
    assert np.array_equal(rules.replay(episodes.moves).returns, episodes.positions.returns)


def test_an_endless_game_is_noted():
    assert "had not ended by move 30" in check_game(Cycle).notes[0]


def take_in_place(self, state, action):
    state[:] = Nim.next(self, state, action)
    return state


@numba.njit
def mark(out, cell):
    out[cell] = 1


@numba.njit
def write_past_the_end(state, out):
    mark(out, state[0] + 1)


@numba.njit
def untypable(state):
    return "first"


coin = itertools.cycle([0, 1])


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (Nim, {"num_actions": None}, "num_actions must be"),
        (Nim, {"players": 3}, "players must be"),
        (Nim, {"returns": None}, "no method returns()"),
        (Nim, {"legal": lambda self, state: []}, "no move at the start"),
        (Nim, {"legal": lambda self, state: [3]}, "from 0 to 2"),
        (Nim, {"legal": lambda self, state: [-1]}, "from 0 to 2"),
        (Nim, {"legal": lambda self, state: [True, True, False]}, "whole numbers"),
        (Nim, {"legal": lambda self, state: [1, 1, 0]}, "not a mask"),
        (Nim, {"legal": lambda self, state: [0]}, "while legal() still had moves"),
        (Nim, {"player": lambda self, state: state[1] + 1}, "player() gave 2"),
        (Nim, {"player": lambda self, state: 1 - 2 * state[1]}, "num_outcomes is not set"),
        (Nim, {"initial": lambda self: [10, 0], "next": take_in_place}, "changes the state"),
        (Nim, {"next": lambda self, state, action: (state[0] - 1, next(coin))}, "different states"),
        (Nim, {"returns": lambda self, state: 0 if state[0] else 5}, "set return_range"),
        (Nim, {"returns": lambda self, state: (0, 0) if state[0] else (1, 0)}, "sum to 0"),
        (Nim, {"observation": lambda self, state: np.ones(state[0])}, "changed shape"),
        (Nim, {"observation": lambda self, state: [np.nan]}, "NaN"),
        (Nim, {"render": lambda self, state: 1 / 0}, "test_own_games.py"),
        (Nim, {"symmetries": lambda self, x, policy: [(x, policy * 0)]}, "only reorder"),
        (
            Nim,
            {"symmetries": lambda self, x, policy: [(x[[1, 0, *range(2, 11)]], policy[::-1])]},
            "do not share",
        ),
        (Nim, {"symmetries": lambda self, x, policy: [(x[::-1], policy[::-1])]}, "do not share"),
        (Nim, {"initial": lambda self: (9 + next(coin), 0)}, "initial() or __init__ is random"),
        (CompiledBets, {"legal": staticmethod(numba.njit(lambda state, moves: 5))}, "number of moves"),
        (Bets, {"probabilities": lambda self, state: (0.5, 0.3)}, "sum to 0.8"),
        (CompiledBets, {"legal": Bets.legal}, "legal must be too"),
        (CompiledBets, {"player": staticmethod(untypable)}, "player does not compile"),
        (CompiledBets, {"observation": staticmethod(write_past_the_end)}, "IndexError"),
    ],
)
def test_the_checker_names_the_fault(base, changes, message):
    (problem,) = check_game(type("Faulty", (base,), changes)).problems
    assert message in problem and "\n" not in problem
