"""Refuse subtrees that were grown from other positions, or under other rules: their proofs would be false."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lightsearch.devices.arrays import to_numpy
from lightsearch.errors import InputError
from lightsearch.jit import Array
from lightsearch.mcts.layout import NONE
from lightsearch.mcts.model import checked, unpack
from lightsearch.mcts.pool import as_actions_for
from lightsearch.mcts.reuse import Subtrees
from lightsearch.mcts.state_equality import compare_states

_MAX_REPLAYED_EDGES = 256
_OTHER_RULES = "reuse comes from a search of another model, whose {} differ: search without reuse"


def _get_state_key(model: Any, state: Any) -> Any:
    return model.state_key(state) if hasattr(model, "state_key") else state


def _get_legal_mask(prediction: tuple[Any, ...]) -> Array:
    """Return [R, A] the allowed actions of an unpacked prediction."""
    logits, _, legal = map(to_numpy, prediction[:3])
    return (logits != -np.inf) & (legal if len(legal) else True)


def _require_same_positions(
    reuse: Subtrees, model: Any, state: Any, prediction: tuple[Any, ...], start_with_other_seeds: Callable[[], Any]
) -> None:
    root_count = len(reuse.roots)
    tree_indices = np.arange(root_count)
    node_indices = np.maximum(reuse.roots, 0)
    nodes = reuse.trees.nodes[tree_indices, node_indices]
    is_reused = (reuse.roots != NONE) & (nodes["first_child"] != NONE)
    if not is_reused.any():
        return
    key = _get_state_key(model, state)
    equal = compare_states(key, _get_state_key(reuse.model, reuse.states.read(nodes["row"].astype(int))), root_count)
    if getattr(model, "seeded", False) and not hasattr(model, "state_key") and not equal[is_reused].all():
        equal |= ~compare_states(key, start_with_other_seeds(), root_count)  # the elements that carry the seed
    same_actions = (reuse.trees.priors[tree_indices, node_indices] != 0) == _get_legal_mask(prediction)
    mismatches = np.flatnonzero(is_reused & ~(equal.all(1) & same_actions.all(1) & ~nodes["chance"]))
    if len(mismatches):
        raise InputError(
            f"the reused subtree of root {mismatches[0]} was grown from another position: advance() must be given "
            "every action since that search, chance outcomes included, or -1 to keep nothing. If equal positions "
            "can have different states, define the model's state_key(state)"
        )


def _require_same_transitions(reuse: Subtrees, model: Any) -> None:
    """Step `model` along some edges of the earlier trees, terminal ones first, and compare the results."""
    nodes = reuse.trees.nodes
    is_edge = np.arange(nodes.shape[1]) < reuse.trees.trees["used"][:, None]
    is_edge[:, 0] = False
    tree_indices, node_indices = np.nonzero(is_edge & (reuse.roots != NONE)[:, None])
    if not len(tree_indices):
        return
    is_terminal = nodes["discount"][tree_indices, node_indices] == 0
    samples = [np.flatnonzero(mask)[: _MAX_REPLAYED_EDGES // 2] for mask in (is_terminal, ~is_terminal)]
    sample = np.concatenate(samples)
    tree_indices, node_indices = tree_indices[sample], node_indices[sample]
    children = nodes[tree_indices, node_indices]
    states = reuse.states.read(nodes["row"][tree_indices, children["parent"]].astype(int))
    actions = as_actions_for(states, children["action"].astype(np.int64))
    prediction = unpack(checked(model.step(states, actions), "step")[1], len(sample), reuse.trees.priors.shape[2])

    rewards, discounts = prediction[3:5]
    if not np.allclose(children["reward"], rewards if len(rewards) else 0, rtol=1e-5, atol=0):
        raise InputError(_OTHER_RULES.format("rewards"))
    if not np.allclose(children["discount"], discounts if len(discounts) else 1):
        raise InputError(_OTHER_RULES.format("discounts"))
    same_actions = (reuse.trees.priors[tree_indices, node_indices] != 0) == _get_legal_mask(prediction)
    if not same_actions[children["discount"] != 0].all():
        raise InputError(_OTHER_RULES.format("legal actions"))


def _require_same_rules(reuse: Subtrees, model: Any) -> None:
    if model is reuse.model:
        return
    identity = getattr(model, "game_identity", None)
    earlier_identity = getattr(reuse.model, "game_identity", None)
    steps = [getattr(item, "compiled_step", None) for item in (model, reuse.model)]
    if identity and earlier_identity:
        if not identity.matches(earlier_identity):
            raise InputError(_OTHER_RULES.format("rules"))
    elif steps[0]:
        if not steps[0].is_equivalent(steps[1]):
            raise InputError(_OTHER_RULES.format("compiled_step or workspace"))
    else:
        _require_same_transitions(reuse, model)


def require_reusable(
    reuse: Subtrees, model: Any, state: Any, prediction: tuple[Any, ...], start_with_other_seeds: Callable[[], Any]
) -> None:
    """Raise unless each subtree continues its root under `model`.

    state, prediction: of the B roots, the latter unpacked.
    start_with_other_seeds: returns the roots' state under different seeds.
    """
    if (len(reuse.roots), reuse.trees.priors.shape[2]) != tuple(prediction[0].shape):
        raise InputError("reuse comes from a search with another number of roots or actions")
    _require_same_positions(reuse, model, state, prediction, start_with_other_seeds)
    _require_same_rules(reuse, model)
