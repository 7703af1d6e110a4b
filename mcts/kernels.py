"""The entry points for trees on the host: each loops the per-tree functions over a batch.

They take the arrays of `layout.Trees` first, and return a fault in place of a count.
"""

import math

import numba

from lightsearch.jit import Array, caller, kernel
from lightsearch.mcts.faults import blame
from lightsearch.mcts.intake import take_leaf, take_root
from lightsearch.mcts.layout import MAX_VALUE
from lightsearch.mcts.nodes import evaluate
from lightsearch.mcts.walk import conclude, grow, settle

# The rows of `leaves` [4, R], which describes one model call.
PARENT_ROW, ACTION, TREE_INDEX, NODE_INDEX = range(4)

_words = numba.int64[::1]
STEP_SIGNATURE = numba.types.Tuple([numba.float64] * 3 + [numba.boolean])(
    _words, _words, numba.int64, numba.float32[::1]
)
_call_step = caller(STEP_SIGNATURE)


@kernel
def plant(
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    prediction: tuple[Array, ...],
    seeds: Array,
    budgets: Array,
    scratch: Array,
) -> int:
    """Evaluate the roots."""
    for b in range(len(trees)):
        fault = take_root(settings[0], trees[b], nodes[b], priors[b], prediction, b, seeds[b], budgets[b], scratch[b])
        if fault:
            return fault
    return 0


@kernel
def exchange(
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    leaves: Array,
    count: int,
    first_row: int,
    prediction: tuple[Array, ...],
) -> int:
    """Back up the prediction for the first `count` of `leaves`, then list the next ones and return how many.

    The predicted states lie in the pool from `first_row` on.
    """
    for i in range(count):
        b, leaf = leaves[TREE_INDEX, i], leaves[NODE_INDEX, i]
        nodes[b, leaf].row = first_row + i
        fault = take_leaf(settings[0], trees[b], nodes[b], priors[b], leaf, prediction, i)
        if fault:
            return fault
    count = 0
    for b in range(len(trees)):
        first = trees[b].used
        for leaf in range(first, first + grow(settings[0], trees[b], nodes[b], priors[b], candidates[b])):
            leaves[PARENT_ROW, count] = nodes[b, nodes[b, leaf].parent].row
            leaves[ACTION, count] = nodes[b, leaf].action
            leaves[TREE_INDEX, count], leaves[NODE_INDEX, count] = b, leaf
            count += 1
    return count


@kernel
def simulate(
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    step: int,
    workspace: Array,
    states: Array,
    row: int,
    b: int,
    quota: int,
) -> tuple[int, int]:
    """Search tree after tree, from `b` on, with the compiled step at address `step`.

    New states go into states [rows, S] from `row` on. Returns after about `quota` of them, so that Python
    can take signals, with the next free row (or a fault) and the tree to go on with.
    """
    last_row = row + quota
    while b < len(trees) and row < last_row:
        first = trees[b].used
        count = grow(settings[0], trees[b], nodes[b], priors[b], candidates[b])
        for leaf in range(first, first + count):
            node = nodes[b, leaf]
            node.row, parent_row = row, nodes[b, node.parent].row
            for word in range(states.shape[1]):
                states[row, word] = states[parent_row, word]
            value, reward, discount, chance = _call_step(
                step, (workspace, states[row], numba.int64(node.action), priors[b, leaf])
            )
            if not evaluate(node, priors[b, leaf], value, reward, discount, chance):
                return blame(node, priors[b, leaf]), b
            settle(settings[0], trees[b], nodes[b], priors[b], leaf)
            row += 1
        b += count == 0
    return row, b


@kernel
def harvest(
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    policy: Array,
    q: Array,
    visits: Array,
    action: Array,
    value: Array,
    proven: Array,
) -> None:
    """Fill in policy, q and visits [B, A], and action, value and proven [B]."""
    for b in range(len(trees)):
        action[b] = conclude(settings[0], trees[b], nodes[b], priors[b], candidates[b], policy[b], q[b], visits[b])
        value[b], proven[b] = nodes[b, 0].value, nodes[b, 0].proven


@kernel
def mask_unvisited(completed_q: Array, visits: Array, policy: Array, value: Array, q: Array) -> bool:
    """Copy completed_q [B, A] into q, with minus infinity for illegal and unvisited actions.

    At a root without visits, the actions that `policy` allows get NaN, so that q.argmax() is still legal.
    Returns whether completed_q and value [B] are within MAX_VALUE.
    """
    in_range = True
    for b in range(len(q)):
        visit_count = 0
        in_range &= abs(value[b]) <= MAX_VALUE
        for action in range(q.shape[1]):
            in_range &= abs(completed_q[b, action]) <= MAX_VALUE
            visit_count += visits[b, action]
            q[b, action] = completed_q[b, action] if visits[b, action] else -math.inf
        if visit_count == 0:
            for action in range(q.shape[1]):
                q[b, action] = math.nan if policy[b, action] > 0 else -math.inf
    return in_range
