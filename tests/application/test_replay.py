"""Value targets, symmetries and the buffer's storage."""

import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightsearch.config.schema import Learner, Replay, SelfPlay
from lightsearch.games import make_rules
from lightsearch.training.alphazero import AlphaZeroObjective
from lightsearch.training.gathering import Gatherer
from lightsearch.training.replay import ReplayBuffer
from lightsearch.training.selfplay import SelfPlayCollector
from lightsearch.training.targets import update_returns


class Scripted:
    """A search policy that plays given moves, and values every position at 0.5."""

    simulations = 1

    def __init__(self, moves, width):
        self.moves, self.width = iter(moves), width

    def search(self, model, positions, **_):
        policy = np.eye(self.width, dtype=np.float32)[[move := next(self.moves)]]
        return types.SimpleNamespace(action=np.array([move]), policy=policy, q=0.5 * policy, proven=[False])


def objective_after(game, moves, td_lambda=1.0):
    rules = make_rules(game)
    settings = SelfPlay(games=1, opening=0)
    collector = SelfPlayCollector(rules, Scripted(moves, rules.width), None, settings, np.random.default_rng(0))
    replay = ReplayBuffer(collector.fields, 1, Replay(steps=20))
    objective = AlphaZeroObjective(rules, Gatherer(replay), Learner(td_lambda=td_lambda), False)
    for _ in moves:
        replay.add(**collector.step())
        objective.refresh()
    return objective


@pytest.mark.parametrize(
    ("moves", "td_lambda", "targets"),
    [
        ([0, 3, 1, 4, 2], 1, [1, -1, 1, -1, 1]),
        ([0, 1, 2, 4, 3, 5, 7, 6, 8], 1, [0] * 9),
        ([0, 3, 1, 4, 2, 4, 0], 1, [1, -1, 1, -1, 1, -0.5, 0.5]),
        ([0, 3, 1, 4, 2], 0.5, [0.203125, 0.09375, 0.3125, -0.125, 0.75]),
    ],
    ids=["win", "draw", "next game unfinished", "mixed with search values"],
)
def test_value_targets_belong_to_each_mover(moves, td_lambda, targets):
    assert objective_after("tic_tac_toe", moves, td_lambda).returns[: len(moves), 0].tolist() == targets


def test_targets_keep_their_sign_across_a_repeated_turn():
    pytest.importorskip("pyspiel")
    objective = objective_after("openspiel:dots_and_boxes(num_rows=1,num_cols=2)", [0, 1, 2, 4, 3, 5, 6])
    assert objective.returns[:7, 0].tolist() == [-1, 1, -1, 1, -1, 1, 1]


def test_symmetries_move_board_mask_and_policy_together():
    batch = objective_after("tic_tac_toe", [0, 1, 5]).sample(np.random.default_rng(0))
    stones, policy = batch["observation"].flatten(2).numpy(), batch["policy"].numpy()
    assert np.array_equal(stones.sum(1) == 0, batch["legal"])
    third = stones.sum((1, 2)) == 2
    forms = {
        (mine.argmax(), theirs.argmax(), move)
        for (mine, theirs), move in zip(stones[third], policy[third].argmax(1), strict=True)
    }
    assert forms == {(0, 1, 5), (2, 1, 3), (2, 5, 7), (8, 5, 1), (8, 7, 3), (6, 7, 5), (6, 3, 1), (0, 3, 7)}


@given(st.integers(0, 2**32), st.lists(st.integers(1, 12), min_size=1, max_size=12))
def test_targets_kept_up_to_date_equal_targets_made_afresh(seed, additions):
    rng, capacity, end = np.random.default_rng(seed), 10, 0
    steps, kept = np.zeros((4, capacity, 3), np.float32), np.zeros((capacity, 3), np.float32)
    for count in additions:
        for t in range(end, end + count):
            steps[:, t % capacity] = rng.random((4, 3))
            steps[1, t % capacity] = rng.choice([-1, 1, 0], 3)
        first, fresh, end = max(end + count - capacity, 0), end, end + count
        update_returns(*steps, first, fresh, end, kept)
    update_returns(*steps, first, 0, end, afresh := np.zeros_like(kept))
    assert np.array_equal(kept, afresh)


def test_checkpoints_add_chunks_and_drop_old_ones(tmp_path):
    def buffer():
        return ReplayBuffer({"t": (np.int32, ())}, 2, Replay(steps=40))

    replay, stamps = buffer(), {}
    for t in range(90):
        replay.add(t=[t, -t])
        if t % 7 == 5:
            state = replay.save(tmp_path)
            replay.tidy(tmp_path)
            files = {path: path.stat().st_mtime_ns for path in (tmp_path / "replay").iterdir()}
            assert all(stamps.setdefault(path, stamp) == stamp for path, stamp in files.items()) and len(files) <= 8
    (restored := buffer()).restore(tmp_path, state)
    drawn = restored.flat("t")[restored.draw(np.random.default_rng(0), 2000)]
    assert set(drawn.tolist()) == {sign * t for t in range(70, 90) for sign in (1, -1)}
