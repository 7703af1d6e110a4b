"""Attention along paths through one pool of keys and values, as a transformers attention function."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from lightsearch.jit import Array
from lightsearch.world_models.language.path_kernel import attention_kernel

IMPLEMENTATION = "lightsearch_paths"
_ROWS_IN_A_RUN = 512
_SLOTS_IN_A_GROUP = 2**16
_PADDING = 1.35  # the most by which a group's padded scores may outnumber its real ones
_SMALL_GROUP = 2**14  # scores, below which one more call costs more than any padding


class Unshareable(Exception):
    """The model's attention does something that paths through a pool do not."""


class Rows:
    """One forward call's R tokens. Row r attends to slots[first[r] : first[r] + depth[r] + 1], the last its own."""

    def __init__(self, slots: Array, first: Array, depth: Array) -> None:
        self.slots, self.first, self.end = slots, first, first + depth + 1
        self._plans: dict[int | None, _Plan] = {}

    def plan(self, window: int | None, device: torch.device) -> _Plan:
        if window not in self._plans:
            first = self.first if window is None else np.maximum(self.first, self.end - window)
            self._plans[window] = _Plan(self, np.stack([first, self.end]), device)
        return self._plans[window]


class _Plan:
    """What all layers with one window share."""

    def __init__(self, rows: Rows, spans: Array, device: torch.device) -> None:
        self._slots, self._paths, self._spans, self._device = rows.slots, rows.first, spans, device
        self._masks: dict[int, Tensor] = {}
        self.own = torch.from_numpy(rows.slots[rows.end - 1]).to(device)

    @cached_property
    def _shares(self) -> Array:
        """[threads + 1] where to cut the rows, for equal work."""
        threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        before = torch.get_num_threads()
        numba.set_num_threads(threads)
        torch.set_num_threads(before)  # starting numba's threads resets the OpenMP count that both use
        work = np.cumsum(self._spans[1] - self._spans[0])
        return np.searchsorted(work, np.linspace(0, work[-1], threads + 1), "right")

    def in_place(self, query: Tensor, stored: Tensor, scale: float) -> Tensor:
        """query: [R, Q, K]. stored: [H, S, K + V]. Returns [R, Q, V]."""
        (rows, heads, key_size), kept = query.shape, len(stored)
        group, value_size = heads // kept, stored.shape[2] - key_size
        output = np.empty((rows, kept, group * value_size), np.float32)
        scores = np.empty((len(self._shares) - 1, group, (self._spans[1] - self._spans[0]).max()), np.float32)
        queries = query.to(torch.float32, memory_format=torch.contiguous_format).contiguous().view(rows, kept, -1)
        numbers = stored.view(torch.uint16) if stored.dtype == torch.bfloat16 else stored
        attend = attention_kernel(group, key_size, value_size, 64 // stored.itemsize)
        attend(
            queries.numpy(), numbers.numpy(), self._slots, self._spans, self._shares, np.float32(scale), scores, output
        )
        return torch.from_numpy(output).view(rows, heads, value_size).to(query.dtype)

    def _runs(self) -> Iterator[list[tuple[int, int]]]:
        """Sets of runs (first row, rows) of about one size. A run's rows follow each other on one path."""
        starts = np.flatnonzero(np.diff(self._paths, prepend=-1)).tolist()
        runs = [
            (first, min(end - first, _ROWS_IN_A_RUN))
            for start, end in zip(starts, [*starts[1:], len(self._paths)], strict=True)
            for first in range(start, end, _ROWS_IN_A_RUN)
        ]
        seen = {run: int(self._spans[1, sum(run) - 1] - self._spans[0, run[0]]) for run in runs}
        group: list[tuple[int, int]] = []
        scores = longest = 0
        for run in sorted(runs, key=lambda run: (run[1], seen[run]), reverse=True):
            slots = (len(group) + 1) * max(longest, seen[run])
            allowed = _PADDING * (scores + run[1] * seen[run]) + _SMALL_GROUP
            if group and (slots > _SLOTS_IN_A_GROUP or slots * group[0][1] > allowed):
                yield group
                group, scores, longest = [], 0, 0
            group.append(run)
            scores, longest = scores + run[1] * seen[run], max(longest, seen[run])
        yield group

    @cached_property
    def _groups(self) -> tuple[list[list[Tensor]], Tensor]:
        """Each set's rows [G, N], slots [G, L] and mask [G, 1, N, L]; and where each row [R] is among all those."""
        groups, places, count = [], np.empty(len(self._paths), np.int64), 0
        for runs in self._runs():
            starts, sizes = np.array(runs).T[..., None]
            steps = np.arange(sizes.max())
            rows, real = starts + np.minimum(steps, sizes - 1), steps < sizes
            places[rows[real]], count = count + np.flatnonzero(real), count + rows.size
            first, end = self._spans[:, rows]
            columns = first[:, :1] + np.arange((end[:, -1] - first[:, 0]).max())
            mask = (first[..., None] <= columns[:, None]) & (columns[:, None] < end[..., None])
            slots = self._slots[np.minimum(columns, end[:, -1:] - 1)]  # unwritten slots may hold NaN
            groups.append([torch.from_numpy(array).to(self._device) for array in (rows, slots, mask[:, None])])
        return groups, torch.from_numpy(places).to(self._device)

    def gathered(self, query: Tensor, stored: Tensor, scale: float, dtype: torch.dtype) -> Tensor:
        """The same on any device and with gradients, by copying each path out of stored [S, H, K + V]."""
        (_, heads, key_size), kept, outputs = query.shape, stored.shape[1], []
        groups, places = self._groups
        for index, (rows, slots, mask) in enumerate(groups):
            # The query heads that share a stored head become further rows, so that no key is repeated.
            if index not in self._masks:
                self._masks[index] = torch.where(mask, 0.0, -torch.inf).to(dtype).repeat(1, 1, heads // kept, 1)
            paths = stored.index_select(0, slots.flatten()).to(dtype).unflatten(0, slots.shape).transpose(1, 2)
            queries = query.index_select(0, rows.flatten()).to(dtype).unflatten(0, rows.shape).transpose(1, 2)
            keys, values = paths.split([key_size, paths.shape[3] - key_size], 3)
            queries = queries.reshape(len(rows), kept, -1, key_size)
            mixed = scaled_dot_product_attention(queries, keys, values, self._masks[index], scale=scale)
            outputs.append(mixed.reshape(len(rows), heads, rows.shape[1], -1).transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).index_select(0, places)


class Paths:
    """Attention among the tokens of one forward call: each row's slot is its own number.

    windows: each layer's, or None for a layer that sees its whole path.
    """

    def __init__(self, rows: Rows, windows: list[int | None]) -> None:
        self._rows, self._windows = rows, windows

    def attend(self, layer: int, query: Tensor, new: Tensor, scale: float) -> Tensor:
        """query: [R, Q, K]. new: [R, H, K + V]. Returns [R, Q, V]."""
        kind = new.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else new.dtype
        return self._rows.plan(self._windows[layer], new.device).gathered(query, new, scale, dtype)


class Pool(Paths):
    """Keys and values for `capacity` tokens, kept from call to call."""

    def __init__(self, capacity: int, windows: list[int | None], in_place: bool) -> None:
        self._capacity, self._windows, self._in_place = capacity, windows, in_place
        self.layers: list[Tensor] = []  # [H, S, K + V] for each attention call of a forward pass

    def begin(self, rows: Rows) -> None:
        self._rows, self._calls = rows, 0

    def attend(self, layer: int, query: Tensor, new: Tensor, scale: float) -> Tensor:
        in_place = self._in_place and new.is_cpu and new.dtype in (torch.float32, torch.bfloat16)
        if self._calls == len(self.layers):
            _, heads, width = new.shape  # the kernel walks one head at a time; a gather takes all of a slot
            shape = (heads, self._capacity, width) if in_place else (self._capacity, heads, width)
            self.layers.append(new.new_empty(shape).transpose(0, 0 if in_place else 1))
        stored, plan = self.layers[self._calls], self._rows.plan(self._windows[layer], new.device)
        self._calls += 1
        stored.index_copy_(1, plan.own, new.transpose(0, 1))
        if in_place:
            return plan.in_place(query, stored, scale)
        return plan.gathered(query, stored.transpose(0, 1), scale, new.dtype)


def _path_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **options: Any
) -> tuple[Tensor, None]:
    """query: [1, Q, R, K]. key, value: [1, H, R, K or V]. The model hands on its keyword `paths`."""
    extras = attention_mask, *map(options.get, ("softcap", "s_aux", "position_bias", "alibi"))
    if any(extra is not None for extra in extras) or len(query) != 1 or query.shape[2] != key.shape[2]:
        raise Unshareable
    new = torch.cat([key[0].transpose(0, 1), value[0].transpose(0, 1)], 2)
    scale = options.get("scaling") or query.shape[3] ** -0.5
    return options["paths"].attend(module.layer_idx, query[0].transpose(0, 1), new, scale)[None], None


@contextmanager
def use_attention_implementation(network: Any, name: str) -> Iterator[None]:
    """Within the block, the network calls the attention function that is registered under `name`."""
    original, network.config._attn_implementation = network.config._attn_implementation, name
    try:
        yield
    finally:
        network.config._attn_implementation = original


def along_paths(network: Any) -> AbstractContextManager[None]:
    """Within the block, the network attends along the `paths` that each call gives it."""
    from transformers import AttentionInterface

    AttentionInterface.register(IMPLEMENTATION, _path_attention)
    return use_attention_implementation(network, IMPLEMENTATION)


@contextmanager
def on_trial() -> Iterator[None]:
    """Whatever a model raises at its first call along paths means that it cannot attend so."""
    try:
        yield
    except (TypeError, ValueError, AttributeError, LookupError, RuntimeError) as error:
        raise Unshareable from error
