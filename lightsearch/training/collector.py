"""What the collectors for games and for environments share."""

from typing import Any, Protocol

import numpy as np

from lightsearch.devices.arrays import to_numpy
from lightsearch.jit import Array
from lightsearch.mcts import Model, Sampled, SearchPolicy, SearchResult
from lightsearch.training.best import BestEpisode

type Fields = dict[str, tuple[Any, tuple[int, ...]]]  # the dtype and shape of each thing that a step holds


class Collector(Protocol):
    fields: Fields
    policy: SearchPolicy
    steps: int
    games: int  # finished so far
    best: BestEpisode
    finished: list[tuple[float, int]]  # (return, length), for the metrics to take

    def step(self) -> dict[str, Array]:
        """Act once in every game, and return that as `fields` describes."""

    def save(self) -> dict[str, Any]:
        """The games in progress."""

    def restore(self, state: dict[str, Any]) -> str | None:
        """Returns what the user should know, if the games could not all be restored."""


def step_fields(
    dtype: np.dtype, shape: tuple[int, ...], num_actions: int, model: Model, action: Any = np.int32
) -> Fields:
    """action: the dtype of one, with its shape."""
    samples, action = model.samples if isinstance(model, Sampled) else 0, np.dtype(action)
    return {
        "observation": (dtype, shape),
        "legal": (np.bool_, (num_actions,)),
        "policy": (np.float16, (samples or num_actions,)),
        "action": (action.base, action.shape),
        "reward": (np.float32, ()),  # for the player who moved
        "discount": (np.float32, ()),  # -1 if the turn passed, 0 where the return ends
        "value": (np.float32, ()),  # the search's, for the player to move
        "regret": (np.float32, ()),  # how far the action's Q lies below that
        "closing": (np.bool_, ()),  # an episode's final observation, which no step leaves
    } | ({"slots": (action.base, (samples, *action.shape))} if samples else {})  # the actions that `policy` weighs


def _complete_q(result: SearchResult) -> Array:
    """Return [B, A] `q` with a finite value for every action, also where a user's policy has replaced `q`."""
    is_estimated = np.isfinite(result.q)
    completed_q = getattr(result, "completed_q", None)
    if completed_q is None:  # a user's own result type: use the policy's mean over the estimated actions
        weights = result.policy * is_estimated
        weighted_sum = (weights * np.where(is_estimated, result.q, 0)).sum(1, keepdims=True)
        completed_q = weighted_sum / np.maximum(weights.sum(1, keepdims=True), 1e-30)
    return np.where(is_estimated, result.q, completed_q)


def _sampled_q(result: SearchResult, completed_q: Array, slots: Array, model: Model, taken: Array) -> Array:
    """[B] the Q of actions that need not be among the sampled ones; the others get one step of the model."""
    matches = (slots == taken[:, None]).reshape(*result.q.shape, -1).all(2)
    q = completed_q[np.arange(len(taken)), matches.argmax(1)]
    if matches.any(1).all():
        return q
    after = model.step(result.state, taken.astype(slots.dtype))[1]
    reward, discount, value = map(to_numpy, (after.reward, after.discount, after.value))
    return np.where(matches.any(1), q, reward + discount * value)


def search_targets(result: SearchResult, model: Model, num_actions: int, taken: Array) -> dict[str, Array]:
    """The root's mean value also counts the poor moves that search tried; this one does not."""
    completed_q = _complete_q(result)
    value = np.einsum("ba,ba->b", result.policy, completed_q)
    if (slots := getattr(result, "actions", None)) is None:
        targets, q = {"policy": result.policy[:, :num_actions]}, completed_q[np.arange(len(value)), taken]
    else:
        targets, q = {"policy": result.policy, "slots": slots}, _sampled_q(result, completed_q, slots, model, taken)
    return targets | {"value": value, "regret": value - q}
