"""Small Gymnasium environments, written as a user would."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """Walk to the end that the sign shows. The other end pays nothing, and a time limit ends dawdling."""

    action_space = spaces.Discrete(2)

    def __init__(self, prize=1.0, unit=1.0, render_mode=None):
        self.prize, self.unit, self.render_mode = prize, unit, render_mode
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def observe(self):
        return np.float32([self.place + 100, self.sign]) * np.float32(self.unit)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.sign, self.clock = 0, self.np_random.choice([-1, 1]), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.clock = self.place + 2 * action - 1, self.clock + 1
        reward = self.prize * (self.place == 3 * self.sign)
        return self.observe(), reward, abs(self.place) == 3, self.clock == 12, {}

    def render(self):
        picture = np.zeros((16, 56, 3), np.uint8)
        picture[:, 8 * (self.place + 3) : 8 * (self.place + 4)] = 255
        return picture


class Glimpse(Corridor):
    """The sign shows only at the start, in a picture, so that it takes a stack of frames."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (32, 42, 3), np.uint8)

    def observe(self):
        picture = np.full((32, 42, 3), 90, np.uint8)
        picture[8:24, 6 * (self.place + 3) : 6 * (self.place + 4), 0] = 255
        picture[8:24, :, 1] = 90 + 60 * self.sign * (self.clock == 0)
        return picture


class Unseeded(Corridor):
    """Its noise ignores the seed."""

    def observe(self):
        return super().observe() + np.random.default_rng().random(2, np.float32)


class Masked(gymnasium.Env):
    """Three actions, numbered from 5, of which another is forbidden in each step. The highest allowed one pays."""

    action_space, observation_space = spaces.Discrete(3, start=5), spaces.Discrete(3)

    def observe(self):
        self.forbidden = self.np_random.integers(3)
        return self.forbidden, {"action_mask": np.int8(np.arange(3) != self.forbidden)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def step(self, action):
        assert action - 5 != self.forbidden
        reward = float(action - 5 == (1 if self.forbidden == 2 else 2))
        observation, info = self.observe()
        return observation, reward, False, False, info


class Gamble(gymnasium.Env):
    """Take 6 for sure, or 100 with a chance of one in ten."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 100.0 * (self.np_random.random() < 0.1) if action else 6.0, True, False, {}


class Script(gymnasium.Env):
    """Pays 1, 2, 4, ... and shows the number of its step, until it ends as told."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(0, 99, (1,))

    def __init__(self, length=3, ending="terminated"):
        self.length, self.ending = length, ending

    def reset(self, seed=None, options=None):
        self.clock = 0
        return [0], {}

    def step(self, action):
        self.clock += 1
        last = self.clock == self.length
        ends = last and self.ending == "terminated", last and self.ending == "truncated"
        return [self.clock], 2.0 ** (self.clock - 1), *ends, {}


def make_env(prize=1.0):
    return Corridor(prize)


class Cliff(gymnasium.Env):
    """Repeating the bit pays 1, and the third action is fatal. Its endings are None until they are true."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.bit = 0, self.np_random.integers(2)
        return self.bit, {}

    def step(self, action):
        reward = -100 if action == 2 else action == self.bit
        self.clock, self.bit = self.clock + 1, self.np_random.integers(2)
        return self.bit, reward, action == 2 or self.clock == 10 or None, None, {}


class LoadedDie(gymnasium.Env):
    """Take a sure prize (0), or roll a loaded die (1). Then calling its parity wins its face, and a miss loses 4."""

    odds = (0.1, 0.2, 0.3, 0.4)  # of the faces 1 to 4, so that rolling is worth 3
    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)

    def __init__(self, sure=2.5):
        self.sure = sure

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.face = 0
        return 0, {}

    def step(self, action):
        if self.face:
            return self.face, self.face if action == self.face % 2 else -4, True, False, {}
        if action == 0:
            return 0, self.sure, True, False, {}
        self.face = 1 + self.np_random.choice(4, p=self.odds)
        return self.face, 0, False, False, {}


class Match(gymnasium.Env):
    """A single step, which pays up to 1 for coming close to one of two actions. The observation says which."""

    observation_space = spaces.Discrete(2)

    def __init__(self, kind):
        self.kind = kind
        self.action_space, self.goals = {
            "box": (spaces.Box(np.array([[-5.0, 100]]), np.array([[1.0, 101]]), dtype=float), [[-4, 100.2], [0, 101]]),
            "choices": (spaces.MultiDiscrete([3, 5, 4], start=[1, -2, 0]), [[1, 2, 0], [3, -2, 2]]),
            "binary": (spaces.MultiBinary(6), [[1, 0, 1, 1, 0, 0], [0, 1, 1, 0, 0, 1]]),
            "whole": (spaces.Box(-3, 3, (2,), int), [[-3, 1], [2, 0]]),
            "billion": (spaces.Discrete(10**9, start=7), [10**8, 8 * 10**8]),
            "masked": (spaces.Discrete(5000), [501, 4001]),
        }[kind]
        self.span = {"box": [6, 1], "billion": 1e9, "masked": 5000, "binary": 1}.get(kind, 4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        masks = {
            "choices": (np.int8([1, 0, 1]), np.ones(5, np.int8), np.int8([1, 1, 1, 0])),
            "masked": np.arange(5000) % 100 == 1,
        }
        return self.cue, {"action_mask": masks.get(self.kind)}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.kind != "choices" or (action[0] != 2 and action[2] != 3)
        assert self.kind != "masked" or action % 100 == 1
        return self.cue, 1 - np.mean(np.abs(np.subtract(action, self.goals[self.cue])) / self.span), True, False, {}


class Lottery(gymnasium.Env):
    """Continuous or several choices, and chance: a coin is shown, and the next action should take its sign."""

    observation_space = spaces.Discrete(3)

    def __init__(self, continuous=True):
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Box(-1, 1, (2,), int)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = 0
        return 0, {}

    def step(self, action):
        if self.coin:
            return self.coin, action.mean() * (2 * self.coin - 3), True, False, {}
        self.coin = self.np_random.integers(1, 3)
        return self.coin, 0, False, False, {}
