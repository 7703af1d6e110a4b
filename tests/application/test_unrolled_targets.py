"""What a world model is taught, against episodes that are worked by hand."""

import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from own_environments import Corridor, Masked, Script

from lightsearch.config.code import Code
from lightsearch.config.compose import compose
from lightsearch.config.schema import Replay
from lightsearch.training.augmentation import augment
from lightsearch.training.loop import TrainingLoop
from lightsearch.training.priorities import Priorities
from lightsearch.training.replay import ReplayBuffer


class Scripted:
    """Plays given moves, and values its nth position at 100 + n."""

    def __init__(self, moves):
        self.moves = enumerate(moves)

    def search(self, model, roots, **_):
        number, move = next(self.moves)
        policy = np.eye(roots.legal.shape[1], dtype=np.float32)[[move] * len(roots)]
        return types.SimpleNamespace(action=policy.argmax(1), policy=policy, q=(100 + number) * policy, proven=False)


def build(**settings):
    code = Code()
    return TrainingLoop(compose(None, {"algo": "muzero", "strength_share": 0} | settings, code), code)


def played(env, moves, games=1, env_args=None, **model):
    settings = {"unroll": 3, "td_steps": 2, "discount": 0.5, "reanalysis": 1} | model
    selfplay = {"games": games} | ({"opening": 0} if env == "tic_tac_toe" else {})
    loop = build(env=env, env_args=env_args or {}, model=settings, selfplay=selfplay)
    loop.collector.policy = Scripted(moves)
    for _ in moves:
        loop.replay.add(**loop.collector.step())
    return loop


def targets(loop, time):
    """Each target for as long as it counts."""
    batch = {name: each[..., 0] for name, each in loop.objective.targets(np.array([time]), np.array([0])).items()}
    masks = {"value": "has_state", "reward": "has_step", "turn": "has_step"}
    return [batch[name][batch[mask] > 0].tolist() for name, mask in masks.items()]


def test_a_terminal_episode_ends_its_returns():
    loop = played(Script, [0] * 8)
    assert targets(loop, 0) == [[1 + 2 / 2 + 102 / 4, 2 + 4 / 2, 4], [1, 2, 4], [1, 1, 0]]
    assert targets(loop, 2) == [[4], [4], [0]]


def test_a_truncated_episode_bootstraps_from_its_final_observation():
    loop = played(Script, [0] * 8, env_args={"ending": "truncated"})
    assert loop.replay.fields["observation"]["vector"][:8].ravel().tolist() == [0, 1, 2, 3, 0, 1, 2, 3]
    assert targets(loop, 1) == [[2 + 4 / 2 + 103 / 4, 4 + 103 / 2, 103], [2, 4], [1, 1]]


def test_an_unfinished_episode_bootstraps_from_its_newest_step():
    assert targets(played(Script, [0] * 2), 0) == [[1 + 101 / 2, 101], [1, 2], [1, 1]]


def test_the_value_prefix_is_the_plain_sum_of_rewards():
    assert targets(played(Script, [0] * 8, value_prefix=True), 0)[1] == [1, 3, 7]


def test_two_players_targets_belong_to_each_mover():
    loop = played("tic_tac_toe", [0, 3, 1, 4, 2, 8], td_steps=9, discount=1, unroll=5)
    assert targets(loop, 0) == [[1, -1, 1, -1, 1], [0, 0, 0, 0, 1], [2, 2, 2, 2, 0]]
    loop = played("tic_tac_toe", [0, 3, 1, 4, 2, 8], td_steps=3)
    assert targets(loop, 0)[0] == [-103 / 8, -104 / 8, 1 / 4, -1 / 2]


def test_two_players_prefix_is_seen_by_the_last_mover():
    loop = played("tic_tac_toe", [0, 3, 1, 4], value_prefix=True)
    loop.replay.fields["reward"][:3, 0], loop.replay.fields["discount"][:3, 0] = [1, 2, 4], [-1, 1, -1]
    assert targets(loop, 0)[1:] == [[1, 2 - 1, 4 + 2 - 1], [2, 1, 2]]


def test_old_steps_get_a_shorter_horizon_or_the_searchs_own_value():
    episode = Script, [0] * 9, 1, {"length": 20}
    corrected = played(*episode, td_steps=3, off_policy_steps=4)
    assert [targets(corrected, t)[0][0] for t in (0, 4)] == [1 + 101 / 2, 16 + 32 / 2 + 106 / 4]
    mixed = played(*episode, search_values=True, search_values_after=9, search_values_age=5)
    assert [targets(mixed, t)[0][0] for t in (3, 4)] == [103, 16 + 32 / 2 + 106 / 4]


def test_a_return_stops_at_a_blunder():
    loop = played(Script, [0] * 8, td_steps=3, reanalysis=0)
    loop.learner.network.value_error.fill_(1)
    loop.replay.fields["regret"][:3, 0] = [1.9, 2.1, 0]
    loop.objective.refresh(loop.rng)
    assert targets(loop, 0)[0] == [1 + 101 / 2, 101, 4]


def test_cartpole_cut_to_three_steps_stores_six_steps_in_two_episodes_and_both_bootstrap():
    loop = played("gym:CartPole-v1", [0] * 8, 2, {"max_episode_steps": 3}, td_steps=5, frames=2)
    real = ~loop.replay.fields["closing"][:8]
    assert real.sum(0).tolist() == [6, 6] and loop.steps == 12 and loop.replay.fields["discount"][:8][real].all()
    assert [targets(loop, t)[0][0] for t in (2, 6)] == [1 + 103 / 2, 1 + 107 / 2]
    loop.objective.refresh(loop.rng)
    assert set(loop.objective.priorities.draw(loop.rng, 100, 1)[0]) == {0, 1, 2, 4, 5, 6}
    first, second = loop.replay.frame_steps(np.array([4]), np.array([0]), 2)[0]
    assert first == second  # no stack reaches back across the reset


@pytest.mark.parametrize("algo", ["muzero", "gumbel_muzero"])
def test_policy_targets_follow_a_mask_that_changes_in_each_step(algo):
    loop = build(env=Masked, algo=algo)
    for _ in range(4):
        loop.iterate()
    policy, legal = (loop.replay.fields[name][: loop.replay.rows] for name in ("policy", "legal"))
    assert policy.shape[2] == 3 and (legal.sum(2) == 2).all() and not policy[~legal].any()
    assert np.allclose(policy.sum(2), 1, atol=2e-3)


def test_reanalysis_reaches_every_stored_step_of_a_buffer_that_has_wrapped():
    loop = build(env=Masked, model={"reanalysis": 1.5, "frames": 2}, replay={"steps": 640})
    for _ in range(7):
        loop.iterate()
    loop.replay.fields["value"][:] = np.nan
    for _ in range(4):
        loop.objective.refresh(loop.rng)
    assert np.isnan(loop.replay.fields["value"]).any(1).sum() == 1  # the oldest row lacks its earlier frame


def test_a_symmetry_moves_the_boards_and_the_actions_together():
    loop = played("tic_tac_toe", [0, 1, 5, 3, 8], reanalysis=0)
    loop.objective.refresh(loop.rng)
    batch = loop.objective.sample(loop.rng)
    stones, first = batch["vector"].unflatten(2, (-1, 9))[:, :, :2].sum(2).int(), batch["action"][0]
    assert ((stones[:, 1] - stones[:, 0]).argmax(1) == first).all() and len(first.unique()) == 8
    assert (batch["policy"][0].argmax(1) == first).all() and (batch["legal"][0] == (stones[:, 0] == 0)).all()


def test_augmentation_shifts_and_scales_all_frames_of_a_sample_alike():
    torch.manual_seed(0)
    pictures = torch.zeros(200, 2, 1, 48, 48)
    pictures[:, 0, 0, 20, 20] = pictures[:, 1, 0, 25, 30] = 1
    brightness, places = augment(pictures, torch.float32).flatten(2).max(2)
    assert (places[:, 1] - places[:, 0] == 5 * 48 + 10).all() and len(places[:, 0].unique()) == 5 * 5
    assert (brightness[:, 0] == brightness[:, 1]).all()
    assert 0.899 < brightness.min() < 0.95 < 1.05 < brightness.max() < 1.101


@pytest.mark.parametrize("weight", [1e-9, 2])
def test_the_consistency_loss_makes_predicted_states_agree_with_real_ones(weight):
    loop = build(env=Corridor, model={"consistency": weight}, learner={"batch": 64}, network={"width": 32})
    for _ in range(8):
        loop.iterate()
    assert (np.mean(loop.learner.recent_losses["consistency"][-10:]) / weight < 0.04) == (weight == 2)


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_importance_weights_undo_the_priorities(seed, exponent):
    rng, replay = np.random.default_rng(seed), ReplayBuffer({"closing": (bool, ())}, 2, Replay(steps=8))
    priorities = Priorities(replay, exponent)
    priorities.update(np.arange(8), errors := rng.random(8) + 0.01)
    priorities.refresh(0, 4)
    times, games, weights = priorities.draw(rng, 20_000, 1)
    counts = np.bincount(2 * times + games)
    assert np.bincount(2 * times + games, weights) / weights.sum() == pytest.approx(1 / 8, rel=0.02)
    assert (np.diff(counts[errors.argsort()]) >= -2).all()


def test_the_papers_atari_buffer_fits_in_its_memory():
    pytest.importorskip("ale_py")
    code = Code()
    replay = TrainingLoop(compose("atari_100k", {}, code), code).replay
    assert replay.capacity * replay.games >= 100_000 and replay.fields["observation"].itemsize == 96 * 96 * 3
    assert sum(each.nbytes for each in replay.fields.values()) <= 3.2e9
