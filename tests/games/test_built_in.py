"""The compiled rules, move by move beside OpenSpiel's."""

import numpy as np
import pytest
from shared_data import shared

from lightsearch.errors import InputError
from lightsearch.games import BUILT_IN, OVER, Episodes, check_game, make_rules
from lightsearch.games.rules import sample


@pytest.mark.parametrize(
    ("name", "arguments", "theirs", "games"),
    [
        ("tic_tac_toe", {}, "tic_tac_toe", 300),
        ("connect_four", {}, "connect_four", 500),
        ("gomoku", {}, "gomoku", 40),
        ("gomoku", {"size": 6, "connect": 4}, "gomoku(size=6,connect=4)", 300),
        ("gomoku", {"size": 26, "connect": 6}, "mnk(m=26,n=26,k=6)", 10),
        ("othello", {}, "othello", 200),
    ],
)
def test_random_games_match_openspiel(name, arguments, theirs, games):
    game = pytest.importorskip("pyspiel").load_game(theirs)
    rules, rng = make_rules(name, **arguments), np.random.default_rng(0)
    episodes, states = Episodes(rules, [[]] * games, rng), [game.new_initial_state() for _ in range(games)]
    while len(live := np.flatnonzero(~episodes.over)):
        actions = sample(episodes.positions.legal[live], rng.integers(2**63, size=len(live)))
        episodes.play(live, actions)
        positions = episodes.positions
        for row, action in zip(live, actions, strict=True):
            (state := states[row]).apply_action(action)
            assert np.flatnonzero(positions.legal[row]).tolist() == state.legal_actions()
            assert positions.player[row] == (OVER if state.is_terminal() else state.current_player())
            assert positions.returns[row] == state.returns()[0]
    assert all(state.is_terminal() for state in states)


@pytest.mark.parametrize(("name", "count"), [("tic_tac_toe", 8), ("connect_four", 2), ("gomoku", 8), ("othello", 8)])
def test_the_checker_passes_it_and_its_symmetries(name, count):
    report = check_game(BUILT_IN[name], games=5)
    assert (report.problems, report.facts["symmetries"]) == ([], count)
    assert [note[:19] for note in report.notes] == ["4 of the symmetries"] * (name == "othello")  # they alter its start


def test_observation_and_board_show_the_stones():
    rules = make_rules("connect_four")
    position = rules.replay([[3, 3, 0]])
    assert np.argwhere(position.observation[0]).tolist() == [[0, 4, 3], [1, 5, 0], [1, 5, 3]]
    assert rules.render(position.states[0]).splitlines()[-3:] == [
        ". . . O . . .",
        "X . . X . . .",
        "1 2 3 4 5 6 7",
    ]


def test_solved_positions_replay_without_ending():
    lines = [line.split() for path in shared("connect-four").glob("Test_*") for line in path.read_text().splitlines()]
    positions = make_rules("connect_four").replay([[int(column) - 1 for column in line[0]] for line in lines])
    assert positions.legal.tolist() == [[score != "x" for score in line[2:]] for line in lines]


@pytest.mark.parametrize("moves", [[0, 0], [9], [-1], [0.5], ["a1"], [0, 3, 1, 4, 2, 5]])
def test_an_illegal_move_is_named(moves):
    with pytest.raises(InputError, match=f"move {len(moves)} of position 1"):
        make_rules("tic_tac_toe").replay([[], moves])
