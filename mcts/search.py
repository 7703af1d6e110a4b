"""The one search: it evaluates the roots, allocates the trees, and runs them on the host or on a device."""

import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from lightsearch.devices.arrays import to_numpy
from lightsearch.errors import InputError, if_memory_runs_out
from lightsearch.jit import MAX_ACTIONS
from lightsearch.mcts.faults import OVERFLOW, raise_fault
from lightsearch.mcts.host_search import search_on_host
from lightsearch.mcts.kernels import mask_unvisited
from lightsearch.mcts.layout import CANDIDATE, MAX_SIMULATIONS, NODE, TREE, Trees
from lightsearch.mcts.model import Prediction, checked, unpack
from lightsearch.mcts.pool import make_pool, parts_of
from lightsearch.mcts.result import SearchResult
from lightsearch.mcts.reuse import Subtrees
from lightsearch.mcts.reuse_checks import require_reusable

MAX_TREE_BYTES = 32 * 2**30
_FEWER = "search fewer roots at once, or with fewer simulations"


def per_root(name: str, values: Any, roots: int, stride: int = 0) -> np.ndarray:
    """int64 [B] from one whole number per root, or from a single one, which root i gets plus i * stride."""
    array = np.asarray(values) if type(values) is int else to_numpy(values)
    if array.dtype.kind not in "iu" or array.shape not in ((), (roots,)):
        raise InputError(f"{name} must be one 64-bit whole number, or one for each of the {roots} roots")
    array = array.astype(np.int64)
    return array if array.ndim else np.arange(roots, dtype=np.int64) * stride + array


def start_model(model: Any, observations: Any, seed: Any) -> tuple[Any, Prediction]:
    if getattr(model, "seeded", False):
        return checked(model.start(observations, per_root("seed", seed, len(observations), 2**32)), "start")
    return checked(model.start(observations), "start")


def tree_device(model: Any, state: Any, labels: Any = None) -> Any:
    """The device for the tree of a model with this state and these `Prediction.actions`; None for the host."""
    wanted = getattr(model, "tree_on_device", None)
    if not wanted and (wanted is not None or isinstance(state, np.ndarray) or getattr(state, "is_cpu", False)):
        return None
    parts = parts_of(state) + ([] if labels is None else [labels])
    devices = {part.device if hasattr(part, "new_empty") else None for part in parts}
    if len(devices) != 1 or (device := devices.pop()) is None:
        if wanted:
            raise InputError("tree_on_device needs torch tensors alone, on one device, as the state and `actions`")
        return None
    placement = import_module("lightsearch.devices.placement")
    if wanted:
        placement.require_kernels(device, "tree_on_device")
    return device if wanted or placement.has_kernels(device) else None


def without_gradients() -> AbstractContextManager[Any]:
    torch = sys.modules.get("torch")
    return torch.no_grad() if torch and torch.is_grad_enabled() else nullcontext()


def _allocate(settings: np.ndarray, roots: int, nodes: int, width: int, candidates: int) -> Trees:
    size = roots * nodes * (NODE.itemsize + 4 * width)
    if size > MAX_TREE_BYTES:
        raise InputError(
            f"{roots} trees of {nodes} nodes and {width} actions need {size / 2**30:.0f} GiB, past the limit of "
            f"{MAX_TREE_BYTES // 2**30}: {_FEWER}"
        )
    return Trees(
        settings,
        np.zeros(roots, TREE),
        np.empty((roots, nodes), NODE),
        np.empty((roots, nodes, width), np.float32),
        np.empty((roots, min(candidates, width)), CANDIDATE),
    )


def search(
    settings: np.ndarray,
    candidates: int,
    model: Any,
    observations: Any,
    seed: Any,
    simulations: Any,
    reuse: Subtrees | None,
) -> SearchResult:
    """Search from each observation, by the rule in `settings`."""
    if reuse is not None and not getattr(model, "exact", False):
        raise InputError("reuse needs a model that declares exact = True")
    if reuse is not None and not isinstance(reuse, Subtrees):
        raise InputError("reuse takes what result.advance(actions) returns")
    with without_gradients(), if_memory_runs_out(_FEWER):
        state, prediction = start_model(model, observations, seed)
        shape = np.shape(prediction.logits)
        if len(shape) != 2 or not 0 < shape[1] <= MAX_ACTIONS:
            raise InputError(f"Prediction.logits must be [roots, 1 to {MAX_ACTIONS} actions], not {list(shape)}")
        roots, width = shape
        device = tree_device(model, state, prediction.actions)
        arrays = unpack(prediction, roots, width, device)
        budgets = per_root("simulations", simulations, roots)
        counts = [simulations] if type(simulations) is int else budgets.tolist() or [0]
        if min(counts) < 0 or max(counts) > MAX_SIMULATIONS:
            raise InputError(f"simulations must be from 0 to {MAX_SIMULATIONS:,}")
        seeds = per_root("seed", seed, roots, 2**32)
        if reuse:
            other_seeds = seeds ^ (2**31 - 1)
            require_reusable(reuse, model, state, arrays, lambda: start_model(model, observations, other_seeds)[0])

        capacity = 1 + max(counts) + (int(reuse.size_bounds().max(initial=0)) if reuse else 0)
        trees = _allocate(settings, roots, capacity, width, candidates)
        states, labels = make_pool(state, roots * capacity), None
        states.write(0, roots, state)
        if (actions := prediction.actions) is not None:
            labels = make_pool(actions, roots * capacity)
            labels.write(0, roots, actions)
        row = roots + (reuse.copy_into(trees, states) if reuse else 0)

        run = search_on_host if device is None else import_module("lightsearch.mcts.device_search").search_on_device
        outputs = run(model, trees, states, labels, row, arrays, seeds, budgets)

    slots, policy, value, completed_q, visits, proven, trees = outputs
    q = np.empty_like(completed_q)
    if not mask_unvisited(completed_q, visits, policy, value, q):  # rewards within the limit can sum past it
        raise_fault(OVERFLOW, "step")
    action = slots
    if labels:
        actions = to_numpy(labels.read(np.arange(roots)))
        action = actions[np.arange(roots), slots]
    return SearchResult(
        action, policy, value, q, completed_q, visits, proven, actions, trees, states, labels, model, slots
    )
