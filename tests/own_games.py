"""Games and a network as a user would write them."""

import numba
import numpy as np
import torch

from lightsearch.games import CHANCE


class Nim:
    """Take 1 to 3 sticks; the last one wins. The state is (sticks, player)."""

    num_actions = 3

    def __init__(self, sticks=10):
        self.sticks = sticks

    def initial(self):
        return self.sticks, 0

    def player(self, state):
        return state[1]

    def legal(self, state):
        return range(min(state[0], 3))

    def next(self, state, action):
        return state[0] - action - 1, 1 - state[1]

    def returns(self, state):
        return 0 if state[0] else 2 * state[1] - 1

    def observation(self, state):
        return np.arange(self.sticks + 1) == state[0]


class Cycle(Nim):
    """Two states, for ever."""

    max_moves = 30

    def next(self, state, action):
        return state[0], 1 - state[1]


class Bets:
    """One player, three rounds: take 100, or toss for 1000 at odds of 0.3. The state is (round, tossing, total)."""

    players, num_actions, num_outcomes = 1, 2, 3
    observation_shape = (3,)

    def initial(self):
        return 0, 0, 0

    def player(self, state):
        return CHANCE if state[1] else 0

    def legal(self, state):
        return [0, 2] if state[1] else [0, 1] if state[0] < 3 else []

    def probabilities(self, state):
        return 0.7, 0.3

    def next(self, state, action):
        if action == 1:
            return state[0], 1, state[2]
        return state[0] + 1, 0, state[2] + (500 * action if state[1] else 100)

    def returns(self, state):
        return state[2]

    def observation(self, state):
        return np.arange(3) == state[0]


class CompiledBets(Bets):
    def initial(self):
        return np.zeros(3, np.int64)

    @staticmethod
    @numba.njit
    def player(state):
        return CHANCE if state[1] else 0

    @staticmethod
    @numba.njit
    def legal(state, moves):
        moves[0], moves[1] = 0, 1 + state[1]
        return 2 if state[0] < 3 else 0

    @staticmethod
    @numba.njit
    def probabilities(state, odds):
        odds[0], odds[1] = 0.7, 0.3

    @staticmethod
    @numba.njit
    def next(state, action):
        if action != 1:
            state[0] += 1
            state[2] += 500 * action if state[1] else 100
        state[1] = action == 1

    @staticmethod
    @numba.njit
    def returns(state):
        return state[2]

    @staticmethod
    @numba.njit
    def observation(state, out):
        out[state[0]] = 1


class Net(torch.nn.Module):
    """With dropout and batch norm, whose state a resumed run must restore. Gives NaN at a chosen update."""

    def __init__(self, observation_shape, num_actions, fails_at: int = -1):
        super().__init__()
        nn = torch.nn
        layers = nn.Linear(np.prod(observation_shape), 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1)
        self.body = nn.Sequential(nn.Flatten(), *layers)
        self.policy, self.value, self.fails_at = nn.Linear(32, num_actions), nn.Linear(32, 1), fails_at

    def forward(self, observations):
        hidden = self.body(observations)
        broken = self.training and self.body[2].num_batches_tracked == self.fails_at
        return self.policy(hidden), self.value(hidden).tanh() * (np.nan if broken else 1)
