"""What a policy head's outputs mean, for each kind of action. `mcts.Sampled` draws from the same numbers.

Axes: K sampled actions, D components of one action, P outputs of the head.
"""

import math
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lightsearch.devices.arrays import constant

_NARROWEST = 0.05  # a deviation added to every target, before squashing, so that the policy's never reaches 0


def embed(actions: Tensor, table: Tensor) -> Tensor:
    """[B, width] from table [A, width], for actions as numbers [B] or as features [B, A]."""
    return actions @ table if actions.is_floating_point() else functional.embedding(actions, table)


class Categorical:
    """One action of many."""

    def __init__(self, num_actions: int) -> None:
        self.outputs = self.num_actions = num_actions
        self.sampling: dict[str, Any] = {}  # what `Sampled` must be told

    def features(self, actions: Tensor) -> Tensor:
        """[..., num_actions] floats, from actions [...] or [..., D]."""
        return functional.one_hot(actions, self.num_actions).float()

    def log_likelihood(self, outputs: Tensor, slots: Tensor) -> Tensor:
        """[..., K] of the sampled actions [..., K] or [..., K, D], under outputs [..., P]."""
        return outputs.log_softmax(-1).gather(-1, slots)

    def entropy(self, outputs: Tensor, legal: Tensor) -> Tensor:
        """[...] over the legal actions."""
        log_policy = outputs.masked_fill(~legal, -1e9).log_softmax(-1)
        return -(log_policy.exp() * log_policy).sum(-1)


class Choices(Categorical):
    """Several independent choices. Likelihood and entropy are means over them, so one weight suits any number."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        super().__init__(sum(sizes))
        self.sampling, self._sizes = {"choices": sizes}, list(sizes)
        self._firsts = tuple(accumulate(sizes[:-1], initial=0))

    def _places(self, actions: Tensor) -> Tensor:
        """Where each choice of actions [..., D] lies among the outputs."""
        return actions + constant(self._firsts, actions.device)

    def _log_policy(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.log_softmax(-1) for part in outputs.split(self._sizes, -1)], -1)

    def features(self, actions: Tensor) -> Tensor:
        zeros = torch.zeros(*actions.shape[:-1], self.num_actions, device=actions.device)
        return zeros.scatter_(-1, self._places(actions), 1)

    def log_likelihood(self, outputs: Tensor, slots: Tensor) -> Tensor:
        places = self._places(slots).flatten(-2)
        return self._log_policy(outputs).gather(-1, places).view(slots.shape).mean(-1)

    def entropy(self, outputs: Tensor, legal: Tensor) -> Tensor:
        log_policy = self._log_policy(outputs.masked_fill(~legal, -1e9))
        return -(log_policy.exp() * log_policy).sum(-1) / len(self._sizes)


class SquashedGaussian(Categorical):
    """The tanh of a normal distribution: D means, then D log-deviations. It too takes means over the D."""

    def __init__(self, dimensions: int) -> None:
        super().__init__(dimensions)
        self.outputs, self.sampling = 2 * dimensions, {"bounds": (-1, [1] * dimensions)}

    def features(self, actions: Tensor) -> Tensor:
        return actions

    def log_likelihood(self, outputs: Tensor, slots: Tensor) -> Tensor:
        """Less the terms that do not depend on `outputs`."""
        mean, log_deviation = outputs[..., None, :].chunk(2, -1)
        squares = (slots.clamp(-1 + 1e-6, 1 - 1e-6).atanh() - mean).square() + _NARROWEST**2
        return -(squares * (-2 * log_deviation).exp() / 2 + log_deviation).mean(-1)

    def entropy(self, outputs: Tensor, legal: Tensor) -> Tensor:
        """After squashing, whose share is estimated one deviation to either side of the mean."""
        mean, log_deviation = outputs.chunk(2, -1)
        points = torch.stack([mean - log_deviation.exp(), mean + log_deviation.exp()])
        log_slope = 2 * (math.log(2) - points - functional.softplus(-2 * points))
        return (log_deviation + log_slope.mean(0)).mean(-1) + math.log(2 * math.pi * math.e) / 2
