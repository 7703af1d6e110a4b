"""One tree's search from start to finish: open the root, find leaves, read off the result."""

import math

from lightsearch.jit import Array, Record, inlined, mix
from lightsearch.mcts import gumbel, puct
from lightsearch.mcts.layout import GUMBEL_RULE, NONE, PUCT_RULE, STALE, UNTRIED
from lightsearch.mcts.nodes import add_child, backup, hold, is_lost, mixed_value, prove, q_value
from lightsearch.mcts.numerics import INFINITY, f32, likeliest, softmax


@inlined
def _rank_untried(tree: Record, nodes: Array, priors: Array, index: int) -> None:
    node = nodes[index]
    if node.next_action == STALE:
        node.next_action, node.untried_mass = likeliest(priors[index], mix(tree.seed, index) | 1)


@inlined
def open_root(settings: Record, tree: Record, nodes: Array, priors: Array, scratch: Array) -> bool:
    """Add noise to an evaluated root, and attach the children that it kept. False if one is now illegal."""
    if settings.rule == PUCT_RULE and settings.noise > 0:
        puct.add_noise(settings, tree, priors[0], scratch)
    at = nodes[0].first_child
    while at != NONE:
        child = nodes[at]
        child.prior = priors[0, child.action]
        if child.prior == 0:
            return False
        priors[0, child.action] = -child.prior
        at = child.sibling
    if settings.prove and nodes[0].first_child != NONE:
        prove(settings, nodes, priors, 0)
    return True


@inlined
def _descend(settings: Record, tree: Record, nodes: Array, priors: Array, candidates: Array) -> int:
    """Follow the rule to a new node, a proven one or the depth limit. NONE if awaited leaves bar the way."""
    index = 0
    for _ in range(settings.max_depth):
        _rank_untried(tree, nodes, priors, index)
        if nodes[index].chance:
            child = puct.select_outcome(nodes, priors, index)
        elif settings.rule == PUCT_RULE:
            child = puct.select(settings, tree, nodes, priors, index)
        elif index == 0:
            child = gumbel.select_root(settings, tree, nodes, priors, candidates)
        else:
            child = gumbel.select(settings, nodes, priors, index)
        if child == UNTRIED:
            return add_child(tree, nodes, priors, index, nodes[index].next_action)
        if child == NONE or nodes[child].proven or nodes[child].visits == 0:
            return child
        index = child
    return index


@inlined
def _uses_virtual_loss(settings: Record) -> bool:
    return settings.rule == PUCT_RULE and settings.leaves > 1


@inlined
def grow(settings: Record, tree: Record, nodes: Array, priors: Array, candidates: Array) -> int:
    """Simulate until one model call's worth of leaves awaits evaluation. They are the tree's newest nodes."""
    count, most = 0, settings.leaves
    if settings.visits_per_leaf:
        most = min(most, 1 + nodes[0].visits // settings.visits_per_leaf)
    while tree.budget > 0 and count < most and not nodes[0].proven:
        if count and settings.rule == GUMBEL_RULE and tree.picks_left == 0:
            break
        leaf = _descend(settings, tree, nodes, priors, candidates)
        if leaf == NONE:
            break
        tree.budget -= 1
        if nodes[leaf].visits:  # its value is known, so the model is spared
            backup(settings, tree, nodes, priors, leaf)
            if count and _uses_virtual_loss(settings):
                most -= 1  # or the budget would drain into known leaves while a better one is awaited
        else:
            count += 1
            if _uses_virtual_loss(settings):
                hold(nodes, leaf, 1)
    return count


@inlined
def settle(settings: Record, tree: Record, nodes: Array, priors: Array, leaf: int) -> None:
    """Finish the simulation of a leaf from `grow` that has now been evaluated."""
    if _uses_virtual_loss(settings):
        hold(nodes, leaf, -1)
    backup(settings, tree, nodes, priors, leaf)


@inlined
def _drop_refuted(settings: Record, nodes: Array, priors: Array, logits: Array) -> None:
    """Mask the root's proven losses or, once it is proven, all but its best moves."""
    root = nodes[0]
    if root.proven:
        for action in range(len(logits)):
            if priors[0, action] > 0:
                logits[action] = -INFINITY
    at = root.first_child
    while at != NONE:
        child = nodes[at]
        optimal = child.proven and q_value(child) == root.value
        if not optimal if root.proven else is_lost(settings, child):
            logits[child.action] = -INFINITY
        at = child.sibling


@inlined
def conclude(
    settings: Record,
    tree: Record,
    nodes: Array,
    priors: Array,
    candidates: Array,
    policy: Array,
    q: Array,
    visits: Array,
) -> int:
    """Fill in the root's policy, completed Q and visits, each [A], and return the move to play."""
    _rank_untried(tree, nodes, priors, 0)
    root = nodes[0]
    untried_q = mixed_value(nodes, 0)
    for action in range(len(q)):
        q[action] = untried_q if priors[0, action] != 0 else 0
        visits[action] = 0
    searched, proof = False, NONE
    at = root.first_child
    while at != NONE:
        child = nodes[at]
        q[child.action], visits[child.action] = q_value(child), child.visits
        searched |= root.proven or not is_lost(settings, child)
        if root.proven and child.proven and q_value(child) == root.value and child.plies + 1 == root.plies:
            proof = child.action
        at = child.sibling

    if settings.rule == GUMBEL_RULE:
        gumbel.improved_logits(settings, nodes, priors, q, policy)
    else:
        for action in range(len(policy)):
            weight = f32(visits[action]) if searched else abs(priors[0, action])
            policy[action] = math.log(weight) if weight > 0 else -INFINITY
    _drop_refuted(settings, nodes, priors, policy)
    softmax(policy)

    if proof != NONE and root.value != 0:  # the quickest win found, or the slowest loss
        return proof
    if settings.rule == GUMBEL_RULE:
        return gumbel.choose(settings, tree, nodes, candidates, policy)
    return puct.choose(settings, tree, policy, q)
