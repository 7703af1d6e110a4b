"""Masks, bounds, limits and encodings of wrapped Gymnasium environments."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from own_environments import Corridor, Masked, Script

from lightsearch.errors import InputError
from lightsearch.games import make_environments
from lightsearch.games.atari import AtariProtocol
from lightsearch.games.check_environment import check
from lightsearch.games.spaces import ObservationCodec


class MaskMethod(gymnasium.Env):
    """Masks by sb3-contrib's convention, and fails on a masked action."""

    observation_space = spaces.Discrete(2)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def action_masks(self):
        assert self.step_count < 5, "the episode is over"
        size = spaces.flatdim(self.action_space) * (1 + isinstance(self.action_space, spaces.MultiBinary))
        return (np.arange(size) % 2 == self.step_count % 2).tolist()

    def step(self, action):
        assert np.all(np.asarray(action) % 2 == self.step_count % 2)
        self.step_count += 1
        return self.step_count % 2, 1.0, self.step_count == 5, False, {}


def play_randomly(environments, step_count):
    """Return the learner's rewards [step_count, B]."""
    rng = np.random.default_rng(0)
    rewards = []
    for step in range(step_count):
        rows = np.flatnonzero(environments.over)
        environments.restart(rows, rows + step)
        rewards.append(environments.step(environments.actions.draw(environments.legal, rng))[0])
    return np.array(rewards)


def test_version_1_ignores_a_mask_method_beneath_another_action_space():
    def make_env():
        env = MaskMethod(spaces.Discrete(4))
        return wrappers.TransformAction(env, lambda _: env.step_count % 2, spaces.Discrete(3))

    assert check(make_env, games=1, version=1).problems == []


@pytest.mark.parametrize(
    "space", [spaces.Discrete(4), spaces.Discrete(5000), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(3)], ids=str
)
def test_action_masks_method_is_obeyed_under_wrappers(space):
    report = check(lambda: wrappers.TimeLimit(MaskMethod(space), 9), games=3)
    assert report.problems == []
    assert report.facts["action_mask"]


def test_mask_method_and_info_mask_both_apply():
    environments = make_environments(type("Both", (Masked,), {"action_masks": lambda self: [1, 1, 0]}), count=8)
    play_randomly(environments, 5)
    expected = [[env.forbidden != 0, env.forbidden != 1, False] for env in environments.envs]
    assert environments.legal.tolist() == expected


def create_continuous_env(space):
    return type("Continuous", (Corridor,), {"action_space": space})()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(-3.4e38, 3.4e38, "f4"), (0, np.finfo("f8").max, "f8"), (-sys.maxsize, 0, "f4"), (-65504, 65504, "f2")],
)
def test_huge_action_bounds_are_refused_as_infinite(low, high, dtype):
    space = spaces.Box(low, high, (2,), np.dtype(dtype))
    for wrap in (lambda env: env, wrappers.ClipAction):
        assert "no finite bounds" in check(lambda wrap=wrap: wrap(create_continuous_env(space))).problems[0]


def test_clip_action_takes_bounds_of_wrapped_environment():
    def create_clipped():
        return wrappers.ClipAction(gymnasium.make("Pendulum-v1"))

    def create_rescaled():
        return wrappers.ClipAction(wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(0), np.float32(5)))

    extremes = np.float32([[-1], [1]])
    for factory, expected in ((lambda: wrappers.TimeLimit(create_clipped(), 5), [-2, 2]), (create_rescaled, [0, 5])):
        assert make_environments(factory).actions.decode(extremes).ravel().tolist() == expected
    with pytest.raises(InputError, match="no finite bounds"):
        make_environments(lambda: wrappers.TransformAction(create_clipped(), lambda action: action / 100, None))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((7, 7, 20), (20, 7, 7)),
        ((20, 7, 7), (20, 7, 7)),
        ((4, 4, 16), (16, 4, 4)),
        ((6, 7, 20), (20, 6, 7)),
        ((20, 6, 7), (20, 6, 7)),
        ((3, 8, 64), (3, 8, 64)),
        ((12, 84, 84), (12, 84, 84)),
        ((2, 7, 7, 20), (40, 7, 7)),
    ],
)
def test_channel_axis_is_the_one_unlike_the_sides(shape, expected):
    assert ObservationCodec(spaces.Box(0, 1, shape)).dtype["image"].shape == expected


@pytest.mark.parametrize(
    ("wrapper_names", "arguments", "image_shape"),
    [
        ("FullyObsWrapper", {}, None),
        ("SymbolicObsWrapper", {}, [3, 5, 5]),
        ("RGBImgPartialObsWrapper", {"tile_size": 4}, [3, 28, 28]),
        ("RGBImgObsWrapper", {"tile_size": 4}, [3, 20, 20]),
        ("OneHotPartialObsWrapper", {}, [20, 7, 7]),
        ("OneHotPartialObsWrapper ImgObsWrapper", {}, [20, 7, 7]),
        ("FullyObsWrapper DictObservationSpaceWrapper", {}, [3, 5, 5]),
        ("FullyObsWrapper DirectionObsWrapper", {}, None),
        ("FullyObsWrapper FlatObsWrapper", {}, None),
        ("ViewSizeWrapper", {"agent_view_size": 3}, None),
        ("ActionBonus PositionBonus StochasticActionWrapper", {}, None),
    ],
)
def test_minigrid_wrappers_pass_check(wrapper_names, arguments, image_shape):
    minigrid_wrappers = pytest.importorskip("minigrid.wrappers")

    def create_env():
        env = gymnasium.make("MiniGrid-Empty-Random-5x5-v0")
        for name in wrapper_names.split():
            env = getattr(minigrid_wrappers, name)(env, **arguments)
        return env

    report = check(create_env, games=4)
    assert report.problems == []
    assert report.facts["observation_parts"].get("image") == image_shape


def test_time_limit_above_default_is_kept():
    assert make_environments(lambda: wrappers.TimeLimit(Script(), 50_000)).max_steps == 50_000


@pytest.mark.parametrize(("name", "expected"), [("ALE/Pong-v5", 27_000), ("PongNoFrameskip-v4", 108_000)])
def test_atari_ids_are_known_and_keep_their_frame_limit(name, expected):
    pytest.importorskip("ale_py")
    assert make_environments(f"gym:{name}").max_steps == expected


@pytest.mark.parametrize(
    ("source", "arguments"),
    [("atari:Warlords", {}), ("atari:maze_craze", {}), ("gym:ALE/Pong-v5", {"game": "joust"})],
)
def test_multiplayer_roms_are_refused(source, arguments):
    pytest.importorskip("ale_py")
    with pytest.raises(InputError, match="no single-player mode"):
        make_environments(source, arguments)


def test_only_full_length_atari_protocol_is_comparable():
    assert AtariProtocol(size=64, sticky_actions=0.25).has_benchmark_length
    assert not AtariProtocol(max_frames=1000).has_benchmark_length
    assert not AtariProtocol(noop_max=5000).has_benchmark_length


def create_normalised_script():
    return wrappers.ClipReward(wrappers.NormalizeReward(Script(length=4)), -3, 3)


def test_score_is_raw_and_learner_gets_normalised_rewards():
    environments = make_environments(create_normalised_script, {"action_repeat": 2}, count=2)
    rewards = play_randomly(environments, 2)
    assert environments.scores.tolist() == [15, 15]
    reference = create_normalised_script()
    reference.reset()
    assert rewards.sum(0) == pytest.approx(sum(reference.step(0)[1] for _ in range(4)))


def test_restore_continues_reward_statistics():
    original = make_environments(create_normalised_script, count=2)
    play_randomly(original, 10)
    restored = make_environments(create_normalised_script, count=2)
    assert restored.restore(original.save()) == 0
    assert np.array_equal(play_randomly(original, 6), play_randomly(restored, 6))


def test_normalize_observation_is_refused_unless_frozen():
    def create_env(frozen):
        env = wrappers.NormalizeObservation(Corridor())
        env.update_running_mean = not frozen
        return wrappers.TimeLimit(env, 5)

    assert "uses NormalizeObservation" in check(create_env, {"frozen": False}).problems[0]
    assert check(create_env, {"frozen": True}, games=2).problems == []
