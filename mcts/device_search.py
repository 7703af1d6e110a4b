"""Run a search where the model's states are. The host only queues work, until it reads the result."""

from typing import Any

import numpy as np
import torch

from lightsearch.devices.arrays import FLOAT, WORD, allocate, to_numpy, upload
from lightsearch.devices.graphs import Replayed
from lightsearch.jit import Array
from lightsearch.mcts import device_kernels as kernels
from lightsearch.mcts.faults import raise_fault
from lightsearch.mcts.layout import Trees
from lightsearch.mcts.model import checked, unpack
from lightsearch.mcts.pool import ArrayPool, Pool, flat_pools

_FEWEST_CALLS = 4  # that repay the recording of a graph


class FetchedTrees:
    """Trees on a device, read as `Trees` on the host. Each array is copied when it is first asked for."""

    def __init__(self, trees: Trees) -> None:
        self._arrays = trees._asdict()

    def __getattr__(self, name: str) -> Array:
        if name not in Trees._fields:
            raise AttributeError(name)
        setattr(self, name, array := to_numpy(self._arrays[name]))
        return array


def _move(trees: Trees, device: torch.device) -> Trees:
    if trees.trees["used"].any():  # they hold reused subtrees
        return Trees(*(upload(array, device) for array in trees))
    blank = (allocate(array.shape, array.dtype, device) for array in trees[2:])
    return Trees(upload(trees.settings, device), upload(trees.trees, device), *blank)


def _simulate(model: Any, trees: Trees, states: Pool, labels: Pool | None, leaves: Any, calls: int) -> None:
    """The graph holds one simulation, and serves this search alone: by the next, the model may have changed."""
    (roots, _, width), device = trees.priors.shape, leaves.device
    parents, slots, rows = leaves

    def simulation() -> None:
        actions = labels.rows[parents, slots] if isinstance(labels, ArrayPool) else slots
        state, prediction = checked(model.step(states.gather(parents), actions), "step")
        arrays = unpack(prediction, roots, width, device)
        states.scatter(rows, state)
        if labels:
            labels.scatter(rows, prediction.actions)
        kernels.exchange(roots, *trees, *arrays, leaves)

    replayed, pools = Replayed(device, calls >= _FEWEST_CALLS), flat_pools(states) + flat_pools(labels)
    for _ in range(calls):
        replayed(simulation, [pool.rows.dtype for pool in pools])  # a pool that widens moves


def search_on_device(
    model: Any,
    trees: Trees,
    states: Pool,
    labels: Pool | None,
    row: int,
    arrays: tuple[Any, ...],
    seeds: Array,
    budgets: Array,
) -> tuple[Any, ...]:
    """As `search_on_host`. `trees` lie on the host, and all else but `seeds` and `budgets` on the device."""
    (roots, _, width), device = trees.priors.shape, arrays[0].device
    trees, summary = _move(trees, device), allocate((5, roots), FLOAT, device)
    policy, q, visits = (allocate((roots, width), np.dtype(kind), device) for kind in ("f4", "f4", "i4"))
    leaves = upload(np.tile(np.arange(row - roots, row, dtype=WORD), (3, 1)), device)

    kernels.plant(roots, *trees, *arrays, upload(np.stack([seeds, budgets]), device), policy, summary)
    kernels.exchange(roots, *trees, *arrays, leaves)
    _simulate(model, trees, states, labels, leaves, int(budgets.max(initial=0)))
    kernels.harvest(roots, *trees, policy, q, visits, summary)

    summary = to_numpy(summary)
    for method, faults in (("start", summary[kernels.ROOT_FAULT]), ("step", summary[kernels.FAULT])):
        if faults.any():
            raise_fault(int(faults[faults != 0][0]), method, getattr(model, "fault_hint", ""))
    action, value, proven = summary[kernels.CHOICE].astype(WORD), summary[kernels.VALUE], summary[kernels.PROVEN] != 0
    return action, to_numpy(policy), value, to_numpy(q), to_numpy(visits), proven, FetchedTrees(trees)
