"""The entry points for trees on a device: the same per-tree functions, with one row for each tree in every call.

A tree grows its leaves in the same groups as on the host, and then hands them to the model one at a time. So it
comes out the same, every shape is fixed, and as many calls as simulations are always enough.
"""

from lightsearch.devices.rows import PerRow
from lightsearch.jit import Array
from lightsearch.mcts.intake import take_leaf, take_root
from lightsearch.mcts.walk import conclude, grow

# The rows of `leaves` [3, B], which describes one model call.
PARENT_ROW, ACTION, OWN_ROW = range(3)

# The rows of `summary` [5, B].
CHOICE, VALUE, PROVEN, ROOT_FAULT, FAULT = range(5)


@PerRow
def plant(
    b: int,
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    logits: Array,
    value: Array,
    legal: Array,
    reward: Array,
    discount: Array,
    chance: Array,
    given: Array,
    scratch: Array,
    summary: Array,
) -> None:
    """given: [2, B] the seeds and the budgets."""
    tree, prediction = trees[b], (logits, value, legal, reward, discount, chance)
    fault = take_root(settings[0], tree, nodes[b], priors[b], prediction, b, given[0, b], given[1, b], scratch[b])
    tree.awaited, tree.fault, summary[ROOT_FAULT, b] = tree.used, fault, fault


@PerRow
def exchange(
    b: int,
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    logits: Array,
    value: Array,
    legal: Array,
    reward: Array,
    discount: Array,
    chance: Array,
    leaves: Array,
) -> None:
    """Back up the awaited leaf, and list the next."""
    tree, prediction = trees[b], (logits, value, legal, reward, discount, chance)
    if tree.awaited < tree.used and not tree.fault:
        nodes[b, tree.awaited].row = leaves[OWN_ROW, b]
        tree.fault = take_leaf(settings[0], tree, nodes[b], priors[b], tree.awaited, prediction, b)
        tree.awaited += 1
    if tree.awaited == tree.used and not tree.fault:
        grow(settings[0], tree, nodes[b], priors[b], candidates[b])

    # A tree that has finished still fills its row, and with a legal move.
    leaf = min(tree.awaited, tree.used - 1)
    if leaf:
        leaves[PARENT_ROW, b], leaves[ACTION, b] = nodes[b, nodes[b, leaf].parent].row, nodes[b, leaf].action
    else:
        leaves[PARENT_ROW, b], leaves[ACTION, b] = b, 0
        for action in range(priors.shape[2]):
            if priors[b, 0, action] != 0:
                leaves[ACTION, b] = action
    leaves[OWN_ROW, b] += len(trees)


@PerRow
def harvest(
    b: int,
    settings: Array,
    trees: Array,
    nodes: Array,
    priors: Array,
    candidates: Array,
    policy: Array,
    q: Array,
    visits: Array,
    summary: Array,
) -> None:
    tree = trees[b]
    if not tree.fault:
        summary[CHOICE, b] = conclude(settings[0], tree, nodes[b], priors[b], candidates[b], policy[b], q[b], visits[b])
    summary[VALUE, b], summary[PROVEN, b], summary[FAULT, b] = nodes[b, 0].value, nodes[b, 0].proven, tree.fault
