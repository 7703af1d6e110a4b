"""The models that every side of `search_speed.py` and `gpu.py` searches, and how all benchmarks keep time."""

import statistics
import time

import numpy as np
import torch

DISCOUNT = 0.997
TABLE_STATES = 1024
HIDDEN = 64
SIDE, BLOCKS = 6, 6  # of the residual network, whose state is HIDDEN planes


def seconds_per_call(function, at_least=0.3, warm_up=True):
    """The median of at least three calls, or of fewer once they have taken 3 seconds."""
    if warm_up:
        function()
    times = []
    while (len(times) < 3 and sum(times) < 3) or sum(times) < at_least:
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def tables(actions):
    """(successor [S, A], logits [S, A], value [S], reward [S]) of a random graph."""
    rng = np.random.RandomState(0)  # the same numbers under every version of numpy
    logits = rng.standard_normal((TABLE_STATES, actions)).astype(np.float32)
    value, reward = rng.uniform(-1, 1, (2, TABLE_STATES)).astype(np.float32)
    return rng.randint(TABLE_STATES, size=logits.shape).astype(np.int64), logits, value, 0.1 * reward


def mlp_weights(actions):
    """(action embedding, two hidden layers, one head for logits, value and reward)."""
    rng = np.random.RandomState(0)
    shapes = (actions, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, actions + 2)
    scales = 1, HIDDEN**-0.5, HIDDEN**-0.5, 2 * HIDDEN**-0.5
    return [
        (scale * rng.standard_normal(shape)).astype(np.float32) for shape, scale in zip(shapes, scales, strict=True)
    ]


def resnet_weights(actions):
    """(action embedding, each block's two convolutions, one head). Both sides compute with them in bfloat16."""
    rng = np.random.RandomState(0)
    shapes = (actions, HIDDEN), (BLOCKS, 2, HIDDEN, HIDDEN, 3, 3), (SIDE * SIDE * HIDDEN, actions + 2)
    scales = 1, (9 * HIDDEN) ** -0.5, 2 / SIDE * HIDDEN**-0.5
    return [
        (scale * rng.standard_normal(shape)).astype(np.float32) for shape, scale in zip(shapes, scales, strict=True)
    ]


def root_states(model, batch):
    if model == "table":
        return np.arange(batch, dtype=np.int64) % TABLE_STATES
    shape = (batch, HIDDEN) if model == "mlp" else (batch, SIDE, SIDE, HIDDEN)
    return np.random.RandomState(1).uniform(-1, 1, shape).astype(np.float32)


class Table:
    """`predict` gives (logits, value, reward)."""

    def __init__(self, actions):
        self.successor, self.logits, self.value, self.reward = tables(actions)

    def advance(self, states, actions):
        return self.successor[states, actions]

    def predict(self, states):
        return self.logits.take(states, 0), self.value.take(states), self.reward.take(states)


class TorchMLP:
    def __init__(self, actions, device="cpu"):
        weights = (torch.from_numpy(each).to(device) for each in mlp_weights(actions))
        self.embedding, self.first, self.second, self.head = weights

    def advance(self, states, actions):
        hidden = torch.addmm(self.embedding.index_select(0, actions), states, self.first).relu_()
        return hidden.mm(self.second).tanh_()

    def predict(self, states):
        outputs = states.mm(self.head)
        outputs = outputs.numpy() if outputs.is_cpu else outputs
        return outputs[:, :-2], outputs[:, -2], outputs[:, -1]


class TorchResNet:
    def __init__(self, actions, device):
        self.embedding, blocks, self.head = (torch.from_numpy(x).to(device).bfloat16() for x in resnet_weights(actions))
        self.blocks = [[x.contiguous(memory_format=torch.channels_last) for x in block] for block in blocks]

    def advance(self, states, actions):
        hidden = (states + self.embedding[actions][:, None, None]).permute(0, 3, 1, 2)
        for first, second in self.blocks:
            hidden = torch.conv2d(torch.conv2d(hidden, first, padding=1).relu_(), second, padding=1).add_(hidden)
        return hidden.tanh_().permute(0, 2, 3, 1)

    def predict(self, states):
        outputs = states.flatten(1).mm(self.head).float()
        return outputs[:, :-2], outputs[:, -2], outputs[:, -1]


class Stepped:
    """A workload as a `Model`, stepped from Python."""

    def __init__(self, world):
        from lightsearch.mcts import Prediction  # the peers' environments need not have it

        self.world, self.prediction = world, Prediction

    def start(self, states):
        return states, self.prediction(*self.world.predict(states), DISCOUNT)

    def step(self, states, actions):
        return self.start(self.world.advance(states, actions))
