"""Gymnasium's actions as plain arrays.

Discrete                                 a number from 0
MultiDiscrete, MultiBinary, integer Box  int32 [D], each from 0; masks and logits lie end to end
very large Discrete, without a mask      the same, of its number's digits
Box                                      float32 [D], each from -1 to 1
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lightsearch.errors import InputError
from lightsearch.games.rules import sample
from lightsearch.jit import MAX_ACTIONS, Array

MASK_KEYS = ("action_mask", "action_masks")
MOST_FLAT_ACTIONS = 4096
_LARGEST_BASE = 32
_UNBOUNDED_MAGNITUDE = 1e18  # includes sys.maxsize, and the largest float32 and float64


def is_very_large(space: Any) -> bool:
    return isinstance(space, spaces.Discrete) and bool(space.n > MOST_FLAT_ACTIONS)


def find_mask(observation: Any, info: Any, keys: tuple[str, ...] = MASK_KEYS) -> Any:
    """The mask in `info` or in a Dict observation, or else None."""
    for key in keys:
        for holder in (info, observation):
            if isinstance(holder, dict) and holder.get(key) is not None:
                return holder[key]
    return None


def require_usable_bounds(space: Any) -> None:
    """Refuse a float Box with a bound that stands for infinity, such as its dtype's maximum."""
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        magnitude = float(np.abs([space.low, space.high]).max(initial=0))
        if min(_UNBOUNDED_MAGNITUDE, float(np.finfo(space.dtype).max)) <= magnitude < math.inf:
            raise InputError(
                f"the actions {space} have no finite bounds ({magnitude:.2g} stands for infinity): "
                "give the action_space the range in which actions are useful"
            )


def _leaves(mask: Any) -> list[Array]:
    """The flat masks in a nest of them."""
    if (isinstance(mask, list | tuple) or np.ndim(mask) > 0) and len(mask) and np.iterable(mask[0]):
        return [leaf for part in mask for leaf in _leaves(part)]
    return [np.ravel(mask)]


class ActionCodec:
    """num_actions: the options of all choices together, or the dimensions of a continuous action."""

    def __init__(self, space: Any, masked: bool = False) -> None:
        self._in_digits = is_very_large(space) and not masked
        self.space, self.continuous = space, isinstance(space, spaces.Box) and space.dtype.kind == "f"
        if self._in_digits:
            digits = math.ceil(math.log(space.n, _LARGEST_BASE))
            base = next(base for base in range(2, _LARGEST_BASE + 2) if base**digits >= int(space.n))
            low, high = np.zeros(digits), np.full(digits, base - 1.0)
            self._places = np.array([base**place for place in reversed(range(digits))], object)
        elif isinstance(space, spaces.Box):
            if not space.is_bounded():
                raise InputError(f"the actions {space} have no finite bounds: give the action_space some")
            low, high = space.low.astype(float), space.high.astype(float)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            low = np.asarray(space.start, float)
            high = low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape), np.ones(space.shape)
        else:
            raise InputError(
                f"the actions {space} are not Discrete, MultiDiscrete, MultiBinary or Box: "
                "wrap the environment to join them into one of those"
            )
        self._low, self._high = np.ravel(low), np.ravel(high)
        sizes = np.ones_like(self._low) if self.continuous else self._high - self._low + 1
        if not 1 <= sizes.sum() <= MAX_ACTIONS // (1 + self.continuous):
            raise InputError(f"the actions {space} need from 1 to {MAX_ACTIONS:,} outputs of a policy")
        self.shape: tuple[int, ...] = () if isinstance(space, spaces.Discrete) and not self._in_digits else sizes.shape
        self.dtype = np.dtype(np.float32 if self.continuous else np.int32)
        self.choices = tuple(map(int, sizes)) if self.shape and not self.continuous else ()
        self.num_actions, self._firsts = int(sizes.sum()), (sizes.cumsum() - sizes).astype(int)

    def decode(self, actions: Array) -> Array:
        """Actions [..., *shape] as the environment knows them."""
        if self._in_digits:  # the few numbers past the last start again
            return np.asarray(actions @ self._places % int(self.space.n) + int(self.space.start), self.space.dtype)
        batch = actions.shape[: actions.ndim - len(self.shape)]
        values = actions.reshape(*batch, len(self._low)).astype(float)
        if self.continuous:
            values = (values + 1) * (self._high / 2 - self._low / 2)
        values = np.clip(self._low + values, self._low, self._high)
        return values.astype(self.space.dtype).reshape((*batch, *self.space.shape))

    def split(self, decoded: Array) -> list[Any]:
        """What to pass to `step` for each of B decoded actions."""
        return decoded.tolist() if isinstance(self.space, spaces.Discrete) else list(map(np.array, decoded))

    def read_mask(self, mask: Any) -> Any:
        """Return an environment's mask as [num_actions], or True if `mask` is None."""
        if mask is None:
            return True
        if self.continuous:
            raise InputError("an action_mask cannot apply to continuous actions")
        if self._in_digits:
            raise InputError(f"with over {MOST_FLAT_ACTIONS:,} actions, the first reset() must give an action_mask too")
        if isinstance(self.space, spaces.MultiBinary) and sum(map(len, _leaves(mask))) == len(self.choices):
            mask = np.ravel(mask)[:, None] != [1, 0]  # a bit's value, or 2 to leave it free
        if self.choices and len(parts := _leaves(mask)) > 1:
            if (lengths := tuple(map(len, parts))) != self.choices:
                raise InputError(f"action_mask must have parts of lengths {self.choices}, not {lengths}")
            mask = np.concatenate(parts)
        mask = np.ravel(mask) if self.choices else np.asarray(mask)
        if mask.shape != (self.num_actions,) or not ((mask == 0) | (mask == 1)).all():
            raise InputError(f"action_mask must hold a 0 or 1 for each of the {self.num_actions} actions, not {mask}")
        return mask

    def any_allowed(self, legal: Array) -> Array:
        """[B] whether masks [B, num_actions] leave an option in every choice."""
        return np.asarray(np.logical_or.reduceat(legal, self._firsts, 1).all(1))

    def allowed(self, legal: Array, actions: Array) -> Array:
        """[B] whether the masks allow actions [B, ...]."""
        if self.continuous:
            return np.ones(len(legal), np.bool_)
        return np.asarray(np.take_along_axis(legal, actions.reshape(len(legal), -1) + self._firsts, 1).all(1))

    def draw(self, legal: Array, rng: np.random.Generator) -> Array:
        """[B, ...] random actions that the masks allow."""
        if self.continuous:
            return rng.uniform(-1, 1, legal.shape).astype(self.dtype)
        seeds = rng.integers(2**63, size=len(legal))
        parts = [sample(part, seeds, i) for i, part in enumerate(np.hsplit(legal, self._firsts[1:]))]
        return np.stack(parts, 1).reshape(len(legal), *self.shape)
