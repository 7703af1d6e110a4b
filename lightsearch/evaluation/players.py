"""Whatever can choose moves: positions [B] and seeds [B] to actions [B]."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.games import Observed, Positions, Rules
from lightsearch.games.rules import sample
from lightsearch.jit import Array
from lightsearch.mcts import PUCT, Model, SearchPolicy
from lightsearch.world_models import rollout_model

type Player = Callable[[Any, Array], Array]

_BYTES_PER_SEARCH = 2**28
_BYTES_PER_OPAQUE_STATE = 2048  # a guess, for Python's objects and learned states


def random_player(positions: Positions, seeds: Array) -> Array:
    return sample(positions.legal, seeds)


@dataclass(frozen=True)
class SearchPlayer:
    """Searches as many positions at a time as fit in a fixed amount of memory."""

    policy: SearchPolicy
    model: Model
    simulations: int | None = None

    def __call__(self, positions: Positions | Observed, seeds: Array) -> Array:
        simulations = self.policy.simulations if self.simulations is None else self.simulations
        state = _BYTES_PER_OPAQUE_STATE
        if (
            isinstance(positions, Positions)
            and getattr(self.model, "exact", False)
            and positions.states.dtype != object
        ):
            state = positions.states[:1].nbytes
        size = max(_BYTES_PER_SEARCH // ((simulations + 1) * (100 + state + 4 * positions.legal.shape[1])), 1)
        parts = [slice(first, first + size) for first in range(0, len(positions), size)]
        search = self.policy.search
        return np.concatenate(
            [search(self.model, positions[part], seed=seeds[part], simulations=simulations).action for part in parts]
        )


def rollout_policy(simulations: int) -> PUCT:
    """Plain MCTS with a solver. `benchmarks/baseline.py` matches it against OpenSpiel's."""
    return PUCT(simulations, unvisited="parent", unvisited_penalty=0.0, leaves=1)


def is_baseline(name: str) -> bool:
    return name == "random" or name.startswith("mcts:")


def baseline(name: str, rules: Rules) -> Player:
    """The player "random", or "mcts:N" with N rollouts a move."""
    if name == "random":
        return random_player
    if not re.fullmatch(r"mcts:[1-9][0-9]{0,6}", name):
        raise InputError(f"{name!r} must give from 1 to 9,999,999 rollouts in digits, as in mcts:1000")
    return SearchPlayer(rollout_policy(int(name.removeprefix("mcts:"))), rollout_model(rules))
