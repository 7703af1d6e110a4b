"""Take one row of a prediction into a tree.

A prediction is the tuple that `model.unpack` gives. Its `reward`, `discount` and `chance` hold one entry per row,
one for all, or none for the default, and `legal` has no rows if every move is allowed.
"""

from typing import Any

from lightsearch.jit import Array, Record, inlined, mix
from lightsearch.mcts.faults import CHANCE_AT_ROOT, NO_MOVE, WRONG_SUBTREE, blame
from lightsearch.mcts.nodes import clear, evaluate
from lightsearch.mcts.numerics import INFINITY, ONE, ZERO
from lightsearch.mcts.walk import open_root, settle


@inlined
def copy_masked(logits: Array, legal: Array, row: int, out: Array) -> None:
    if len(legal):
        for action in range(len(out)):
            out[action] = logits[row, action] if legal[row, action] else -INFINITY
    else:
        for action in range(len(out)):
            out[action] = logits[row, action]


@inlined
def entry(values: Array, row: int, default: Any) -> Any:
    return values[min(row, len(values) - 1)] if len(values) else default


@inlined
def take_root(
    settings: Record,
    tree: Record,
    nodes: Array,
    priors: Array,
    prediction: tuple[Array, ...],
    row: int,
    seed: int,
    budget: int,
    scratch: Array,
) -> int:
    """0 or a fault. A tree without nodes is new; any other holds a reused subtree."""
    logits, value, legal, _, _, chance = prediction
    root, mean = nodes[0], value[row]
    tree.seed, tree.budget, tree.low, tree.high = mix(seed, 0), budget, INFINITY, -INFINITY
    if tree.used == 0:
        clear(root)
        tree.used = root.visits = 1
    else:
        mean = root.value
    root.row = row
    copy_masked(logits, legal, row, priors[0])
    if not evaluate(root, priors[0], value[row], ZERO, ONE, False):
        return blame(root, priors[0])
    if entry(chance, row, False):
        return CHANCE_AT_ROOT
    if root.proven:
        return NO_MOVE
    root.value = mean
    return 0 if open_root(settings, tree, nodes, priors, scratch) else WRONG_SUBTREE


@inlined
def take_leaf(
    settings: Record, tree: Record, nodes: Array, priors: Array, leaf: int, prediction: tuple[Array, ...], row: int
) -> int:
    """Evaluate a leaf from `grow`, and back it up: 0 or a fault."""
    logits, value, legal, reward, discount, chance = prediction
    copy_masked(logits, legal, row, priors[leaf])
    edge = entry(reward, row, ZERO), entry(discount, row, ONE)
    if not evaluate(nodes[leaf], priors[leaf], value[row], edge[0], edge[1], entry(chance, row, False)):
        return blame(nodes[leaf], priors[leaf])
    settle(settings, tree, nodes, priors, leaf)
    return 0
