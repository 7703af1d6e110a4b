"""Run a search on the host. Each model call takes just the leaves that there are, from any trees."""

from typing import Any

import numpy as np

from lightsearch.errors import InputError
from lightsearch.jit import Array
from lightsearch.mcts import kernels
from lightsearch.mcts.faults import raise_fault
from lightsearch.mcts.layout import Trees
from lightsearch.mcts.model import CompiledStep, checked, unpack
from lightsearch.mcts.pool import ArrayPool, Pool, first_tensor_pool

_ROWS_BETWEEN_SIGNALS = 20_000


def _run_stepped(
    model: Any, trees: Trees, states: Pool, labels: Pool | None, row: int, arrays: tuple[Array, ...]
) -> None:
    """Alternate one kernel call and one model call, each for the whole batch."""
    roots, capacity, width = trees.priors.shape
    leaves = np.empty((4, roots * min(int(trees.settings["leaves"][0]), capacity)), np.int64)
    parent_rows, slots = leaves[kernels.PARENT_ROW], leaves[kernels.ACTION]
    tensors = first_tensor_pool(states)
    count = kernels.exchange(*trees, leaves, 0, row, arrays)
    while count > 0:
        parents, actions = parent_rows[:count], slots[:count].copy()
        if isinstance(labels, ArrayPool):
            actions = labels.rows[parents, actions]
        elif tensors:
            actions = tensors.to_tensor(actions)
        state, prediction = checked(model.step(states.read(parents), actions), "step")
        arrays = unpack(prediction, count, width)
        states.write(row, count, state)
        if labels:
            labels.write(row, count, prediction.actions)
        row += count
        count = kernels.exchange(*trees, leaves, count, row - count, arrays)
    if count < 0:
        raise_fault(count, "step")


def _run_compiled(step: CompiledStep, trees: Trees, states: Pool, row: int) -> None:
    if type(states) is not ArrayPool or states.rows.dtype != np.int64 or states.rows.ndim != 2:
        raise InputError("a model with a compiled_step must keep its state in one int64 array of shape [B, S]")
    workspace, tree = step.workspace.copy(), 0
    while tree < len(trees.trees):
        row, tree = kernels.simulate(*trees, step.address, workspace, states.rows, row, tree, _ROWS_BETWEEN_SIGNALS)
        if row < 0:
            raise_fault(row, "compiled step")


def search_on_host(
    model: Any,
    trees: Trees,
    states: Pool,
    labels: Pool | None,
    row: int,
    arrays: tuple[Array, ...],
    seeds: Array,
    budgets: Array,
) -> tuple[Any, ...]:
    """From the roots' prediction `arrays` to (action, policy, value, q, visits, proven, the trees).

    row: the first that is free in the pools.
    """
    shape = roots, _ = arrays[0].shape
    policy, q, visits = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape, np.int32)
    if fault := kernels.plant(*trees, arrays, seeds, budgets, policy):
        raise_fault(fault, "start")
    if step := getattr(model, "compiled_step", None):
        _run_compiled(step, trees, states, row)
    else:
        _run_stepped(model, trees, states, labels, row, arrays)
    action, value, proven = np.empty(roots, np.int64), np.empty(roots, np.float32), np.empty(roots, np.bool_)
    kernels.harvest(*trees, policy, q, visits, action, value, proven)
    return action, policy, value, q, visits, proven, trees
