"""Whether a recorded episode earns its return by its actions alone, or also by chance."""

import time
from contextlib import closing
from typing import Any

import numpy as np

from lightsearch.config.code import Code
from lightsearch.config.parts import build_problem
from lightsearch.config.schema import Config
from lightsearch.errors import InputError
from lightsearch.games import CHANCE, Environments, Rules
from lightsearch.games.actions import ActionCodec
from lightsearch.jit import Array

_MAX_REPLAY_COUNT = 1000
_MIN_REPLAY_COUNT = 8
_TIMEOUT_SECONDS = 2.0


def _has_chance_move(rules: Rules, moves: list[int]) -> bool:
    """Return whether one of `moves` was drawn from several possible outcomes."""
    position = rules.start()
    for move in moves:
        if position.player[0] == CHANCE and np.count_nonzero(position.odds[0]) > 1:
            return True
        position = rules.step(position, [move])
    return False


def _encode_actions(codec: ActionCodec, actions: list[Any]) -> Array:
    """Return [T, *codec.shape] the inverse of `codec.decode` for T actions."""
    values = np.reshape(actions, (len(actions), -1))
    origin = codec.decode(np.zeros(codec.shape, codec.dtype)).ravel()
    offsets = values.astype(float if codec.continuous else np.int64) - origin
    if codec.continuous:
        half_width = codec.decode(np.ones(codec.shape, codec.dtype)).ravel() - origin
        offsets = offsets / np.where(half_width > 0, half_width, 1)
    elif len(codec.choices) > values.shape[1]:  # a very large Discrete is encoded as digits
        base = codec.choices[0]
        offsets = offsets // base ** np.arange(len(codec.choices))[::-1] % base
    return offsets.astype(codec.dtype).reshape(len(actions), *codec.shape)


def _replay_episode(environments: Environments, actions: Array, seed: int, deadline: float) -> float | None:
    """Return the return of `actions` from `seed`: NaN if they are not one legal episode, None after `deadline`."""
    environments.restart(np.zeros(1, int), np.array([seed]))
    for action in actions[:, None]:
        if time.monotonic() > deadline:
            return None
        if environments.over[0] or not environments.actions.allowed(environments.legal, action)[0]:
            return np.nan
        environments.step(action)
    return float(environments.scores[0]) if environments.over[0] else np.nan


def _replay_on_other_seeds(environments: Environments, record: dict[str, Any]) -> bool | None:
    actions = _encode_actions(environments.actions, record["actions"])
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    # The reference is a replay too, because encoding rounds continuous actions.
    expected_return = _replay_episode(environments, actions, record["seed"], deadline)
    if expected_return is not None and not np.isclose(expected_return, record["return"], rtol=1e-3, atol=1e-6):
        return False
    for seed in range(_MAX_REPLAY_COUNT):
        actual_return = _replay_episode(environments, actions, seed, deadline)
        if actual_return is None:
            return True if seed >= _MIN_REPLAY_COUNT else None
        if actual_return != expected_return:
            return False
    return True


def is_reproducible(record: dict[str, Any], config: Config, code: Code) -> bool | None:
    """Return whether the actions in a best.json `record` always earn its return; None if replays take too long."""
    problem = build_problem(config, code)
    if isinstance(problem, Rules):
        return not _has_chance_move(problem, record["moves"])
    with closing(problem):
        try:
            return _replay_on_other_seeds(problem, record)
        except InputError:  # the environment has rejected an action that was valid in the recorded episode
            return False
