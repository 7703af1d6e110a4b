"""Wrappers whose rewards depend on earlier episodes: read the rewards beneath them, and checkpoint their state."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeReward

from lightsearch.games.wrappers import has_base_class, iterate_layers


def _to_integers(key: Any) -> Any:
    """Return nested tuples of numpy integers as Python's, which a checkpoint can hold."""
    return tuple(map(_to_integers, key)) if isinstance(key, tuple) else int(key)


class RawRewardRecorder(gymnasium.Wrapper):
    """Sums the rewards that enter the innermost of `stateful_wrappers`, beneath which it inserts itself."""

    def __init__(self, stateful_wrappers: list[Any]) -> None:
        super().__init__(stateful_wrappers[-1].env)
        stateful_wrappers[-1].env = self
        self._stateful_wrappers = stateful_wrappers
        self.reward_sum = 0.0

    def step(self, action: Any) -> Any:
        output = self.env.step(action)
        self.reward_sum += float(np.asarray(output[1]).item())
        return output

    def save_statistics(self) -> list[Any]:
        statistics: list[Any] = []
        for wrapper in self._stateful_wrappers:
            if isinstance(wrapper, NormalizeReward):
                moments = wrapper.return_rms
                values = (moments.mean, moments.var, moments.count, wrapper.discounted_reward)
                statistics.append([np.asarray(value).item() for value in values])
            else:
                statistics.append({_to_integers(key): count for key, count in wrapper.counts.items()})
        return statistics

    def restore_statistics(self, statistics: list[Any]) -> None:
        for wrapper, saved in zip(self._stateful_wrappers, statistics, strict=True):
            if isinstance(wrapper, NormalizeReward):
                moments = wrapper.return_rms
                moments.mean, moments.var, moments.count = map(np.float64, saved[:3])
                wrapper.discounted_reward = np.array(saved[3:])
            else:
                wrapper.counts = dict(saved)


def attach_raw_reward_recorder(env: gymnasium.Env) -> RawRewardRecorder | None:
    """Return a recorder if `env` has `NormalizeReward` or one of MiniGrid's exploration bonuses."""
    stateful_wrappers = [
        layer
        for layer in iterate_layers(env)
        if isinstance(layer, NormalizeReward) or has_base_class(layer, "minigrid", "ActionBonus", "PositionBonus")
    ]
    return RawRewardRecorder(stateful_wrappers) if stateful_wrappers else None
