"""Attention on a CPU, reading each row's keys and values where they lie in the shared cache."""

from functools import cache
from typing import Any

import numba
import numpy as np

from lightsearch.jit import Array, inlined, kernel
from lightsearch.world_models.language.lanes import add_scaled, dot, from_bits, load, prefetch, registers, store, zeros

_AHEAD = 8  # slots between a prefetch and its use: a path's slots are scattered, so the hardware cannot guess
_f32 = np.float32


@inlined
def _exp(x: Any) -> Any:
    """For x <= 0, to 2e-7, in a form that vectorises: a power of two times a Taylor series."""
    x = max(x, _f32(-80)) * _f32(1.442695041)
    whole = np.floor(x + _f32(0.5))
    rest, series = (x - whole) * _f32(0.69314718), _f32(1)
    for term in (_f32(1 / 6), _f32(1 / 5), _f32(1 / 4), _f32(1 / 3), _f32(1 / 2), _f32(1)):
        series = _f32(1) + rest * term * series
    return series * from_bits(np.int32((np.int32(whole) + 127) << 23))


@inlined
def _softmax(scores: Array, count: int) -> None:
    highest, total = scores[0], _f32(0)
    for index in range(count):
        highest = scores[index] if scores[index] > highest else highest
    for index in range(count):
        scores[index] = _exp(scores[index] - highest)
        total += scores[index]
    for index in range(count):
        scores[index] /= total


@cache
def attention_kernel(group: int, key_size: int, value_size: int, line: int) -> Any:
    """Compiled for `group` query heads per stored head, and `line` stored numbers per 64 bytes."""
    width, room = key_size + value_size, group * max(key_size, value_size)

    @inlined
    def attend_one(query: Array, stored: Array, path: Array, scale: Any, scores: Array, output: Array) -> None:
        held, count = registers(room), len(path)
        for head in range(group):
            store(held, head * key_size, load(query, head * key_size, key_size))
        for index in range(count):
            later = path[min(index + _AHEAD, count - 1)] * width
            for offset in range(0, width, line):
                prefetch(stored, later + offset)
            key = load(stored, path[index] * width, key_size)
            for head in range(group):
                scores[head, index] = scale * dot(load(held, head * key_size, key_size), key)
        for head in range(group):
            _softmax(scores[head], count)
            store(held, head * value_size, zeros(value_size))
        for index in range(count):
            value = load(stored, path[index] * width + key_size, value_size)
            for head in range(group):
                total = load(held, head * value_size, value_size)
                store(held, head * value_size, add_scaled(total, scores[head, index], value))
        for head in range(group):
            store(output, head * value_size, load(held, head * value_size, value_size))

    def attend(
        queries: Array, stored: Array, slots: Array, spans: Array, shares: Array, scale: Any, scores: Array, out: Array
    ) -> None:
        """queries: [R, H, group * key_size]. stored: [H, S, width]. Row r reads slots[spans[0, r] : spans[1, r]].

        Thread t takes the rows from shares[t] to shares[t + 1], with scores[t] ([group, longest]) as its scratch.
        """
        for thread in numba.prange(len(scores)):
            for head in range(len(stored)):
                for row in range(shares[thread], shares[thread + 1]):
                    path = slots[spans[0, row] : spans[1, row]]
                    attend_one(queries[row, head], stored[head], path, scale, scores[thread], out[row, head])

    attend.__qualname__ = f"attend_{group}_{key_size}_{value_size}_{line}"
    return kernel(attend, parallel=True)
