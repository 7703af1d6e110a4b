"""Remember a network's outputs by a 64-bit hash of the observation, which is all that they depend on."""

from collections.abc import Callable

import numpy as np

from lightsearch.jit import Array, kernel, mix

_STORED = -1


@kernel
def _look_up(
    observations: Array, wanted: Array, factors: Array, index: Array, table: Array, out: Array, misses: Array
) -> int:
    """Copy hits into `out`, and count the distinct misses.

    index: [entries, 2] each entry's key, and _STORED or the number of the miss that has claimed it.
    misses: [3, R] for each miss its row and its entry, and for each row the miss that answers it.
    """
    count = 0
    for row in range(len(observations)):
        misses[2, row] = _STORED
        if not wanted[row]:
            continue
        digest = np.uint64(0)
        for i in range(len(factors)):
            digest += factors[i] * np.uint64(observations[row, i])
        key = mix(digest, 0) | 1  # type: ignore[arg-type]
        entry = (key >> 1) & (len(table) - 1)
        if index[entry, 0] != key:
            index[entry, 0], index[entry, 1] = key, count
            misses[0, count], misses[1, count] = row, entry
            count += 1
        misses[2, row] = index[entry, 1]
        if index[entry, 1] == _STORED:
            for i in range(table.shape[1]):
                out[row, i] = table[entry, i]
    return count


@kernel
def _store(fresh: Array, index: Array, table: Array, out: Array, misses: Array) -> None:
    for miss in range(len(fresh)):
        index[misses[1, miss], 1] = _STORED
        for i in range(table.shape[1]):
            table[misses[1, miss], i] = fresh[miss, i]
    for row in range(len(out)):
        if misses[2, row] != _STORED:
            for i in range(table.shape[1]):
                out[row, i] = fresh[misses[2, row], i]


class OutputCache:
    """A direct-mapped table of at most `size` bytes. It also merges equal observations within a batch."""

    def __init__(self, observation_bytes: int, outputs: int, size: int) -> None:
        entries = 2 ** max((size // (4 * outputs + 16)).bit_length() - 1, 0)
        self._index = np.zeros((entries, 2), np.int64)
        self._table = np.empty((entries, outputs), np.float32)
        self._factors = np.random.default_rng(0).integers(2**64, size=observation_bytes, dtype=np.uint64)

    def clear(self) -> None:
        self._index[:] = 0

    def fetch(self, observations: Array, wanted: Array, compute: Callable[[Array], Array]) -> Array:
        """[R, outputs] for the `wanted` rows and zeros elsewhere, calling `compute` on what is not known."""
        rows = len(observations)
        out, misses = np.zeros((rows, self._table.shape[1]), np.float32), np.empty((3, rows), np.int64)
        raw = np.ascontiguousarray(observations).view(np.uint8).reshape(rows, len(self._factors))
        try:
            if count := _look_up(raw, wanted, self._factors, self._index, self._table, out, misses):
                _store(compute(observations.take(misses[0, :count], 0)), self._index, self._table, out, misses)
        except BaseException:
            self.clear()  # its claimed entries will never be filled
            raise
        return out
