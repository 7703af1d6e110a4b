"""`check` refuses games whose observation hides state, and OpenSpiel parameters that crash it."""

import runpy
import time

import numpy as np
import pytest
from own_games import Nim
from shared_data import ROOT

from lightsearch.errors import InputError
from lightsearch.games import CHANCE, check_game, make_rules
from lightsearch.games.check_observations import find_aliasing


class HighCards:
    """Each player is dealt a hand, and then folds (0) or calls (1). The state is (cards, actions)."""

    num_actions = 2

    def __init__(self, deck_size=3, hand_size=1, shows_all_cards=False):
        self.num_outcomes = deck_size
        self.hand_size = hand_size
        self.shows_all_cards = shows_all_cards

    def initial(self):
        return (), ()

    def player(self, state):
        return CHANCE if len(state[0]) < 2 * self.hand_size else len(state[1]) % 2

    def legal(self, state):
        if self.player(state) == CHANCE:
            return [card for card in range(self.num_outcomes) if card not in state[0]]
        return [] if 0 in state[1] or len(state[1]) == 2 else [0, 1]

    def probabilities(self, state):
        card_count = len(self.legal(state))
        return [1 / card_count] * card_count

    def next(self, state, action):
        return ((*state[0], action), ()) if self.player(state) == CHANCE else (state[0], (*state[1], action))

    def returns(self, state):
        if 0 in state[1]:
            return 0.5 if state[1][0] else -0.5
        return np.sign(sum(state[0][::2]) - sum(state[0][1::2])) if len(state[1]) == 2 else 0

    def observation(self, state):
        hands = np.zeros((2, self.num_outcomes))
        for index, card in enumerate(state[0]):
            hands[index % 2, card] = self.shows_all_cards or index % 2 == self.player(state)
        return hands.ravel()


class SeededCards(HighCards):
    """One chance outcome is the seed of the whole deal."""

    def __init__(self):
        super().__init__(52, 3)
        self.num_outcomes = 1000

    def legal(self, state):
        return super().legal(state) if state[0] else range(1000)

    def next(self, state, action):
        if state[0]:
            return super().next(state, action)
        return tuple(np.random.default_rng(action).permutation(52)[:6].tolist()), ()

    def observation(self, state):
        return sorted(state[0][self.player(state) :: 2])


class MatchingPennies:
    """The second player does not see the first one's choice. There is no chance."""

    num_actions = 2

    def initial(self):
        return ()

    def player(self, state):
        return len(state) % 2

    def legal(self, state):
        return [0, 1] if len(state) < 2 else []

    def next(self, state, action):
        return (*state, action)

    def returns(self, state):
        return 0 if len(state) < 2 else 1 if state[0] == state[1] else -1

    def observation(self, state):
        return [len(state)]


class HiddenPrize(MatchingPennies):
    """Chance hides a prize behind one of 50 doors, and the only player opens one after `delay` idle moves."""

    players = 1
    num_actions = num_outcomes = 50

    def __init__(self, delay=0):
        self.delay = delay

    def player(self, state):
        return 0 if state else CHANCE

    def legal(self, state):
        return range(50) if len(state) < 2 + self.delay else []

    def probabilities(self, state):
        return [0.02] * 50

    def returns(self, state):
        return float(len(state) == 2 + self.delay and state[0] == state[-1])


class TimedWalk:
    """The observation omits only the move count."""

    players = 1
    num_actions = 2

    def initial(self):
        return 0, 0, 0.0

    def player(self, state):
        return 0

    def legal(self, state):
        return [0, 1] if state[1] < 12 else []

    def next(self, state, action):
        return state[0] + 2 * action - 1, state[1] + 1, state[2] + 0.1 * state[0]

    def returns(self, state):
        return state[2]

    def observation(self, state):
        return [state[0]]


class TokenWalk:
    """Players move one token to any cell, and lose by repeating a position. The observation omits the history."""

    num_actions = 7

    def initial(self):
        return (0,)

    def player(self, state):
        return (len(state) - 1) % 2

    def legal(self, state):
        return [] if state[-1] in state[:-1] else range(7)

    def next(self, state, action):
        return (*state, action)

    def returns(self, state):
        return 0 if self.legal(state) else 1 - 2 * self.player(state)

    def observation(self, state):
        return np.arange(7) == state[-1]


class Tour:
    """The player makes five trips, and pays their length at the end. The observation omits the length so far."""

    players = 1
    num_actions = 6

    def __init__(self, shows_city=True):
        self.shows_city = shows_city

    def initial(self):
        return (0,)

    def player(self, state):
        return 0

    def legal(self, state):
        return range(6) if len(state) < 6 else []

    def next(self, state, action):
        return (*state, action)

    def returns(self, state):
        return 0 if self.legal(state) else -np.abs(np.diff(state)).sum()

    def observation(self, state):
        return [len(state), state[-1] if self.shows_city else 0]


ParityNim = type("ParityNim", (Nim,), {"observation": lambda self, state: [state[0] % 2]})


@pytest.mark.parametrize(
    ("game", "arguments"),
    [
        (HighCards, {}),
        (HighCards, {"deck_size": 52, "hand_size": 13}),
        (SeededCards, {}),
        (MatchingPennies, {}),
        (HiddenPrize, {}),
        (HiddenPrize, {"delay": 10}),
        (ParityNim, {}),
        (Tour, {"shows_city": False}),
    ],
)
def test_check_refuses_hidden_state_with_valid_evidence(game, arguments):
    (problem,) = check_game(game, arguments, games=1).problems
    assert "observation hides part of the state" in problem
    rules = make_rules(game, **arguments)
    aliasing = find_aliasing(rules)
    positions = rules.replay([aliasing.moves, aliasing.other_moves])
    assert positions.states[0] != positions.states[1]
    assert np.array_equal(*positions.observation)


def test_steps_of_a_long_deal_are_not_counted():
    assert find_aliasing(make_rules(HighCards, deck_size=20, hand_size=8), step_count=4).is_hidden


def test_hidden_state_is_only_noted_where_search_cannot_exploit_it():
    declared = type("Declared", (HighCards,), {"perfect_information": True})
    for report in (check_game(HighCards, games=1, searches_state=False), check_game(declared, games=1)):
        assert not report.problems
        assert "hides part of the state" in report.notes[0]


@pytest.mark.parametrize("game", [TokenWalk, Tour])
def test_check_accepts_omitted_history_that_the_players_have_seen(game):
    report = check_game(game, games=1)
    assert not report.problems
    assert "omits history" in report.notes[0]


def test_check_accepts_complete_observations():
    memory_game = runpy.run_path(str(ROOT / "examples" / "memory.py"))["Memory"]
    for game in ("connect_four", "game_2048", TimedWalk, memory_game, HighCards(8, 2, shows_all_cards=True)):
        assert find_aliasing(make_rules(game)) is None


def test_quoridor_is_refused_and_its_warning_is_shown():
    pytest.importorskip("pyspiel")
    with pytest.warns(UserWarning, match="known issues"):
        report = check_game("openspiel:quoridor", games=1)
    assert "train blind" in report.problems[0]
    assert any("known issues" in note for note in report.notes)


@pytest.mark.parametrize(
    ("spec", "arguments"),
    [
        ("connect_four", {"rows": 0}),
        ("connect_four(columns=-1)", {}),
        ("misere(game=connect_four(rows=0))", {}),
        ("connect_four", {"rows": 40_000, "columns": 40_000}),
        ("hex", {"board_size": 0}),
    ],
)
def test_invalid_openspiel_parameters_are_refused_quickly(spec, arguments):
    pytest.importorskip("pyspiel")
    start_time = time.monotonic()
    with pytest.raises(InputError, match="does not load"):
        make_rules(f"openspiel:{spec}", **arguments)
    assert time.monotonic() - start_time < 15
