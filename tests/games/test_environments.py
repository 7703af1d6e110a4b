"""Gymnasium's spaces and environments, Atari, and their checker."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from optional_dependencies import skip_without_extra
from own_environments import Corridor, Masked, Script, Unseeded

from lightsearch.errors import InputError
from lightsearch.games import make_environments
from lightsearch.games.atari_scores import RANDOM_AND_HUMAN, human_normalised
from lightsearch.games.check_environment import check
from lightsearch.games.spaces import ObservationCodec

LEAVES = st.sampled_from(
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
        spaces.Box(-5, 5, ()),
        spaces.Box(0, 9, (2, 3), np.int64),
        spaces.Box(0, 255, (20, 17, 3), np.uint8),
        spaces.Box(0, 1, (2, 5, 5), np.float64),
        spaces.Box(0, 255, (2, 16, 16, 3), np.uint8),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


def started(source, count=1, seed=0, **options):
    environments = make_environments(source, count=count, **options)
    environments.restart(np.arange(count), seed + np.arange(count))
    return environments


@given(SPACES, st.integers(0, 2**30))
def test_records_differ_exactly_where_observations_do(space, seed):
    space.seed(seed)
    codec, samples = ObservationCodec(space), [space.sample(), space.sample()]
    records = np.zeros(3, codec.dtype)
    for observation, record in zip([*samples, samples[1], samples[0]], [*records, records[2]], strict=True):
        codec.write(observation, record)
    assert records[2] == records[0]
    assert (records[0] == records[1]) == np.array_equal(*(spaces.flatten(space, each) for each in samples))


@pytest.mark.parametrize(
    ("shape", "stored"), [((40, 50, 3), (3, 40, 50)), ((3, 40, 50), (3, 40, 50)), ((40, 50), (1, 40, 50))]
)
def test_pictures_are_stored_as_bytes_with_their_channels_first(shape, stored):
    assert ObservationCodec(spaces.Box(0, 255, shape, np.uint8)).dtype["image"] == np.dtype((np.uint8, stored))


def test_a_large_picture_is_shrunk_to_its_means():
    codec, picture = ObservationCodec(spaces.Box(0, 255, (401, 600, 3), np.uint8)), np.zeros((401, 600, 3), np.uint8)
    picture[:2, :4, 1] = picture[400] = 200
    codec.write(picture, record := np.zeros(1, codec.dtype)[0])
    assert record["image"].shape == (3, 101, 150) and record["image"][:, 0, 0].tolist() == [0, 100, 0]
    assert (record["image"][:, -1] == 200).all()
    with pytest.raises(InputError, match="0 to 255"):
        codec.write(picture + np.int64(100), record)


def test_a_step_limit_replaces_a_registered_one():
    environments = started("gym:MountainCar-v0", max_steps=250)
    while not environments.over[0]:
        environments.step(np.ones(1, int))
    assert environments.lengths[0] == 250


def test_minigrids_cells_are_one_hot_and_its_missions_differ():
    pytest.importorskip("minigrid")
    environments = started("gym:MiniGrid-Fetch-5x5-N2-v0", 8)
    flags = environments.history["flags"][:, 0]
    assert (flags[:, :-128].sum(1) == 1 + 7 * 7 * 3).all()
    missions = {env.unwrapped.mission for env in environments.envs}
    assert len(np.unique(flags[:, -128:], axis=0)) == len(missions) > 1


@pytest.mark.parametrize(
    ("ending", "max_steps", "truncated"), [("terminated", 3, False), ("truncated", None, True), ("never", 3, True)]
)
def test_termination_and_truncation_are_told_apart(ending, max_steps, truncated):
    environments = started(Script, arguments={"ending": ending}, frames=3, max_steps=max_steps)
    stacks = []
    while not environments.over[0]:
        stacks.append(environments.history["vector"].ravel().tolist())
        _, ends = environments.step(np.zeros(1, int))
    assert stacks == [[0, 0, 0], [0, 0, 1], [0, 1, 2]]
    assert (environments.truncated[0], ends[0], environments.scores[0]) == (truncated, not truncated, 7)


def test_an_endless_episode_is_cut_off_by_default():
    environments = started(Masked)
    while not environments.over[0]:
        environments.step(environments.legal.argmax(1))
    assert environments.lengths[0] == 10_000 and environments.truncated[0]


@pytest.mark.parametrize("source", ["gym:CartPole-v1", "gym:FrozenLake-v1", "gym:LunarLander-v3", "atari:Breakout"])
def test_saved_episodes_go_on_as_the_originals_do(source):
    skip_without_extra(source)
    options = {"arguments": {"sticky_actions": 0.25}} if source.startswith("atari") else {}
    rng, original = np.random.default_rng(0), started(source, 3, max_steps=40, **options)
    for step in range(50):
        original.restart(rows := np.flatnonzero(original.over | (np.arange(3) * 9 == step)), rows + step)
        original.step(rng.integers(original.num_actions, size=3))
    restored = make_environments(source, count=3, max_steps=40, **options)
    assert restored.restore(original.save()) == 0
    for actions in rng.integers(original.num_actions, size=(15, 3)):
        assert np.array_equal(original.step(actions), restored.step(actions))
        assert (original.history == restored.history).all()


def test_an_emulator_refuses_to_be_copied_and_plays_on():
    pytest.importorskip("ale_py")
    pong, twin = started("atari:Pong"), started("atari:Pong")
    for step in range(60):
        pong.step(actions := np.array([step % 6]))
        twin.step(actions)
        if step == 49:
            with pytest.raises(InputError, match="cannot be copied"):
                copy.deepcopy(pong)
    assert (pong.history == twin.history).all()


def test_a_pellet_is_1_to_the_learner_and_10_on_the_score_and_a_lost_life_ends_only_the_return():
    pytest.importorskip("ale_py")
    game, rewards, ends = started("atari:MsPacman"), [], []
    while not game.over[0]:
        reward, end = game.step(np.array([3]))
        rewards.append(reward[0])
        ends.append(end[0])
        if sum(rewards) == 1:
            assert game.scores[0] == 10
    assert set(rewards) == {0, 1} and sum(ends) == 3 and not game.truncated[0]


def test_the_benchmarks_games_exist_and_are_normalised():
    roms = pytest.importorskip("ale_py.roms").get_all_rom_ids()
    assert len(RANDOM_AND_HUMAN) == 26 and set(RANDOM_AND_HUMAN) <= set(roms)
    assert [human_normalised("pong", score) for score in (-20.7, 14.6)] == [0, 1]


def broken(**methods):
    return type("Broken", (Corridor,), methods)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (broken(reset=lambda self, seed=None: np.zeros(2)), "must return (observation, info)"),
        (broken(step=lambda self, action: (np.zeros(2), 0, False, {})), "terminated, truncated"),
        (broken(observe=lambda self: np.zeros(3)), "its shape is (3,), not (2,)"),
        (broken(observe=lambda self: np.full(2, np.nan)), "NaN"),
        (broken(step=lambda self, action: (np.zeros(2), np.inf, False, False, {})), "reward is NaN or infinite"),
        (broken(step=lambda self, action: (np.zeros(2), [1, 2], False, False, {})), "single numbers"),
        (broken(step=lambda self, action: 1 / 0), "test_environments.py"),
        (broken(reset=lambda self, seed=None: (np.zeros(2), {"action_mask": [0, 0]})), "allows no action"),
        (broken(reset=lambda self, seed=None: (np.zeros(2), {"action_mask": [1]})), "for each of the 2 actions"),
        (broken(action_space=spaces.Box(0, np.inf)), "no finite bounds"),
        (lambda: gymnasium.make_vec("CartPole-v1"), "a single one"),
    ],
)
def test_the_checker_names_the_fault(source, problem):
    assert problem in check(source).problems[0]


def test_the_checker_notes_an_environment_that_ignores_its_seed():
    assert any("same seed" in note for note in check(Unseeded).notes)
    report = check("gym:CartPole-v1")
    assert not report.notes and not report.problems and report.facts["observation_parts"] == {"vector": [4]}
