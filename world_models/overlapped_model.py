"""AlphaZero's model for rules in Python and a network on a GPU, which work at the same time."""

from dataclasses import fields
from functools import cache, partial
from typing import Any

import numpy as np

from lightsearch.jit import Array
from lightsearch.mcts import Prediction
from lightsearch.world_models.rules_model import NetworkModel

_MOST_SHARES, _FEWEST_ROWS = 4, 128  # a smaller share is stepped sooner than a network is launched


class OverlappedModel(NetworkModel):
    """A step's rows go in shares. While the `Evaluator` has the GPU on one, the host moves the next."""

    def step(self, state: Any, actions: Array) -> tuple[Any, Prediction]:
        if (count := min(len(actions) // _FEWEST_ROWS, _MOST_SHARES)) < 2:
            return super().step(state, actions)
        shares = zip(*(np.array_split(array, count) for array in (*state, actions)), strict=True)
        moves = [cache(partial(self._move, share[:2], share[2])) for share in shares]
        states, predictions = [], []
        for move, following in zip(moves, [*moves[1:], None], strict=True):
            evaluator = partial(self.evaluator, meanwhile=following)  # type: ignore[call-arg]
            own, prediction = NetworkModel(self.rules, evaluator)._arrive(*move())
            states.append(own)
            predictions.append([getattr(prediction, field.name) for field in fields(prediction)])
        joined = (None if parts[0] is None else np.concatenate(parts) for parts in zip(*predictions, strict=True))
        return tuple(map(np.concatenate, zip(*states, strict=True))), Prediction(*joined)
