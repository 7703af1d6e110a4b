"""Gather a batch's bulky fields from the replay buffer, or from a copy of it on a device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsearch.devices.arrays import upload
from lightsearch.jit import Array, kernel
from lightsearch.training.replay import ReplayBuffer
from lightsearch.world_models.inputs import Parts, as_records, split

_BYTES_AT_ONCE = 2**26  # to a device, so that little memory is ever pinned


@kernel
def _gather_reordered(values: Array, steps: Array, orders: Array, choices: Array, out: Array) -> None:
    for i in range(len(steps)):
        row, order = values[steps[i]], orders[choices[i]]
        for j in range(len(order)):
            out[i, j] = row[np.uint64(order[j])]


class Gatherer:
    """Throughout, steps are numbered as by `ReplayBuffer.flat`."""

    def __init__(self, replay: ReplayBuffer) -> None:
        self.replay = replay

    def reordered(self, name: str, steps: Array, orders: Array, choices: Array) -> Tensor:
        """[N, ...] a field at steps [N], with its entries in the order of the rows choices [N] of orders [K, size]."""
        values = self.replay.flat(name)
        out = np.empty((len(steps), *values.shape[1:]), values.dtype)
        bits = f"u{values.itemsize}"  # numba has no float16
        source, target = values.reshape(len(values), -1).view(bits), out.reshape(len(out), -1).view(bits)
        _gather_reordered(source, steps, orders, choices, target)
        return torch.from_numpy(out)

    def observations(self, steps: Array) -> Parts:
        """Each part [N, F, ...], at steps [N, F]."""
        return split(self.roots(steps))

    def roots(self, steps: Array) -> Any:
        """The same for a search, in a form that can be sent to a worker."""
        return as_records(self.replay.flat("observation")).take(steps)


class DeviceGatherer(Gatherer):
    """Each row of the fields that it is asked for, which must never be revised, crosses to the device once."""

    def __init__(self, replay: ReplayBuffer, device: torch.device) -> None:
        super().__init__(replay)
        self.device = device
        self._copies: dict[str, tuple[Tensor, int]] = {}  # [T * B, ...], and the rows of the run that it has
        self._orders: dict[str, Tensor] = {}

    def _copy(self, key: str, values: Array) -> Tensor:
        replay = self.replay
        if key not in self._copies:
            self._copies[key] = upload(values[:1], self.device).new_empty(values.shape), 0
        copy, copied = self._copies[key]
        first, end = max(copied, replay.rows - replay.capacity) * replay.games, replay.rows * replay.games
        while first < end:
            start = first % len(values)
            span = slice(start, min(start + end - first, start + _BYTES_AT_ONCE // values[:1].nbytes + 1, len(values)))
            copy[span] = upload(values[span], self.device)
            first += span.stop - start
        self._copies[key] = copy, replay.rows
        return copy

    def reordered(self, name: str, steps: Array, orders: Array, choices: Array) -> Tensor:
        if name not in self._orders:
            self._orders[name] = upload(orders, self.device)
        rows, chosen = upload(np.stack([steps, choices]), self.device)
        values = self._copy(name, self.replay.flat(name)).index_select(0, rows)
        return values.view(len(rows), -1).gather(1, self._orders[name].index_select(0, chosen)).view(values.shape)

    def observations(self, steps: Array) -> Parts:
        stored, rows, parts = self.replay.flat("observation"), upload(steps.ravel(), self.device), {}
        for name, (part, *_) in (as_records(stored[:1]).dtype.fields or {}).items():
            copy = self._copy(name, stored[name]) if stored.dtype.names else self._copy("observation", stored)
            parts[name] = copy.index_select(0, rows).view(*steps.shape, *part.shape)
        return parts

    def roots(self, steps: Array) -> Any:
        return self.observations(steps)
