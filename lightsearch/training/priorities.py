"""Which stored steps to learn from."""

import numpy as np

from lightsearch.jit import Array
from lightsearch.training.replay import ReplayBuffer

_FLOOR = 0.1  # of the mean priority, which bounds the importance weights


class Priorities:
    """Draws steps in proportion to a power of their last value error. The odds are fixed between two `refresh`."""

    def __init__(self, replay: ReplayBuffer, exponent: float) -> None:
        self.replay, self.exponent = replay, exponent
        self.errors = replay.add_revised("error", np.float32)  # 0 until a step has been learned from

    def refresh(self, first: int, end: int) -> None:
        """Offer the rows from `first` to `end`, without the final observations among them."""
        self._first, rows = first, np.arange(first, end) % self.replay.capacity
        odds = 1.0 - self.replay.fields["closing"][rows].ravel()
        if self.exponent and (largest := (errors := self.errors[rows].ravel()).max(initial=0)):
            floor = _FLOOR * errors.sum(dtype=float) / np.count_nonzero(errors)
            odds *= ((np.where(errors == 0, largest, errors) + floor) / largest).astype(np.float32) ** self.exponent
        self._odds, self._cumulative = odds, odds.cumsum()

    def draw(self, rng: np.random.Generator, count: int, correction: float) -> tuple[Array, Array, Array]:
        """Rows of the run [N], columns [N], and the weights [N] that undo a share `correction` of the bias."""
        spots = (np.arange(count) + rng.random(count)) * (self._cumulative[-1] / count)
        picks = np.searchsorted(self._cumulative, np.minimum(spots, np.nextafter(self._cumulative[-1], 0)), "right")
        weights = (self._odds[picks].min() / self._odds[picks]) ** correction
        return self._first + picks // self.replay.games, picks % self.replay.games, weights.astype(np.float32)

    def update(self, steps: Array, errors: Array) -> None:
        """steps: [N] as `ReplayBuffer.flat` numbers them."""
        self.errors.reshape(-1)[steps] = np.maximum(errors, np.finfo(np.float32).tiny)
