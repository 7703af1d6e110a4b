"""Stochastic MuZero's model. An action leads to an afterstate, where chance picks one of C learned codes.

To the network a code is one more action, and an afterstate one more state. So any `WorldNetwork` will do, and one
call serves a batch of both kinds. The codes take the slots after the policy's P outputs.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightsearch.jit import Array
from lightsearch.mcts import Prediction
from lightsearch.world_models.learned_model import LearnedModel


class StochasticModel(LearnedModel):
    def _slots(self, actions: Tensor) -> Tensor:
        """[R] which code each of actions [R, ...] is, or a negative number for a player's action."""
        return actions.reshape(len(actions), -1)[:, 0].long() - self._network.distribution.outputs

    def _inputs(self, actions: Tensor) -> Tensor:
        codes = self._slots(actions)
        moved = (codes < 0)[:, None]
        own = self._network.action_inputs(actions * moved.view(-1, *[1] * (actions.ndim - 1)))
        return torch.where(
            moved, own, functional.one_hot(codes.clamp(min=0) + self._network.task.num_actions, own.shape[1])
        )

    def _root_mask(self, legal: Array) -> Array:
        mask = np.zeros((len(legal), len(self._network.policy_head.weight)), np.bool_)
        mask[:, : self._network.distribution.outputs] = True if (own := super()._root_mask(legal)) is None else own
        return mask

    def start(self, roots: Any) -> tuple[Any, Prediction]:
        state, prediction = super().start(roots)
        prediction.chance = False
        return state, prediction

    def step(self, state: Any, actions: Tensor) -> tuple[Any, Prediction]:
        state, prediction = super().step(state, actions)
        prediction.chance = chance = self._slots(actions) < 0
        is_code = torch.arange(prediction.logits.shape[1], device=chance.device) >= self._network.distribution.outputs
        prediction.legal = is_code == chance[:, None]
        prediction.reward = prediction.reward.masked_fill(chance, 0)
        prediction.discount = prediction.discount.masked_fill(chance, 1)
        return state, prediction
