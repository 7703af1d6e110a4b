import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightsearch.games import CHANCE, OVER, Episodes, make_rules

RULES = make_rules("game_2048")
boards = st.lists(st.sampled_from([0, 0, 1, 1, 2, 3, 15, 16]), min_size=16, max_size=16).filter(any)


def position(powers):
    return RULES.advance(np.array([[*powers, 0, 0]]), np.zeros(1, np.int64), None)


def slide_left(row):
    """The row, and the score of its merges."""
    powers, score = [], 0
    for power, run in itertools.groupby(filter(None, row)):
        pairs, single = divmod(len(list(run)), 2)
        powers, score = powers + [power + 1] * pairs + [power] * single, score + pairs * 2 ** (power + 1)
    return powers + [0] * (4 - len(powers)), score


@settings(max_examples=200, derandomize=True, deadline=None)
@given(boards)
def test_a_move_merges_each_pair_once_and_is_legal_if_it_changes_the_board(powers):
    before, board = position(powers), np.reshape(powers, (4, 4))
    for action, (name, turns) in enumerate({"up": 1, "left": 0, "down": 3, "right": 2}.items()):
        rows, scores = zip(*map(slide_left, np.rot90(board, turns).tolist()), strict=True)
        expected = np.rot90(rows, -turns)
        assert RULES.move_name(before.states[0], action) == name
        assert before.legal[0, action] == (expected != board).any()
        if before.legal[0, action]:
            after = RULES.step(before, [action])
            assert after.states[0, :16].tolist() == expected.ravel().tolist() and after.returns[0] == sum(scores)
            empty = expected.ravel() == 0
            assert after.player[0] == CHANCE
            assert after.odds[0] == pytest.approx(np.outer(empty / empty.sum(), [0.9, 0.1]).ravel())


@settings(max_examples=50, derandomize=True, deadline=None)
@given(boards)
def test_the_eight_symmetries_commute_with_moves(powers):
    before = position(powers)
    assert len(RULES.symmetries[0]) == 8
    for cells, moves in zip(*RULES.symmetries, strict=True):
        mirrored = position(np.array(powers)[cells[:16]])
        assert np.array_equal(mirrored.observation.ravel(), before.observation.ravel()[cells])
        assert np.array_equal(mirrored.legal[0, :4], before.legal[0, moves])
        for action in np.flatnonzero(mirrored.legal[0]):
            ours, theirs = RULES.step(mirrored, [action]), RULES.step(before, [moves[action]])
            assert np.array_equal(ours.states[0, :16], theirs.states[0, cells[:16]])


def test_random_games_start_with_two_tiles_and_end_on_a_full_board():
    episodes = Episodes(RULES, [[]] * 400, np.random.default_rng(0))
    first = episodes.positions.states[:, :16]
    assert ((first > 0).sum(1) == 2).all() and (first == 2).sum() / 800 == pytest.approx(0.1, abs=0.03)
    while len(live := np.flatnonzero(episodes.positions.player != OVER)):
        episodes.play_at_random(live)
    assert episodes.positions.states[:, :16].all()
    assert episodes.positions.returns.mean() == pytest.approx(1090, rel=0.08)  # the known mean of random play
