"""The PUCT rule for one tree, and the rule for chance nodes."""

import math

from lightsearch.jit import Array, Record, inlined, mix
from lightsearch.mcts.layout import FIXED_BOUNDS, NONE, TREE_BOUNDS, UNTRIED
from lightsearch.mcts.nodes import is_lost, q_value
from lightsearch.mcts.numerics import INFINITY, ONE, ZERO, f32, gumbel_noise, log_gamma_draw, softmax

_EVEN_ALPHA_SUM = 10.83  # KataGo's total Dirichlet concentration


@inlined
def add_noise(settings: Record, tree: Record, priors: Array, scratch: Array) -> None:
    """Mix Dirichlet noise over the legal moves into the root's priors [A]."""
    alpha = settings.noise_alpha
    if alpha == 0:
        legal = 0
        for action in range(len(priors)):
            legal += priors[action] > 0
        alpha = _EVEN_ALPHA_SUM / legal
    for action in range(len(priors)):
        scratch[action] = log_gamma_draw(alpha, mix(~tree.seed, action)) if priors[action] > 0 else -INFINITY
    softmax(scratch)
    for action in range(len(priors)):
        priors[action] = (ONE - settings.noise) * priors[action] + settings.noise * scratch[action]


@inlined
def _bounds(settings: Record, tree: Record, nodes: Array, node: Record) -> tuple[float, float]:
    """The values that count as 0 and 1 at this node."""
    if settings.bounds == FIXED_BOUNDS:
        return settings.low, settings.high
    low = high = node.value
    if settings.bounds == TREE_BOUNDS:
        return min(low, tree.low), max(high, tree.high)
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        if child.visits:
            low, high = min(low, q_value(child)), max(high, q_value(child))
        at = child.sibling
    return low, high


@inlined
def select(settings: Record, tree: Record, nodes: Array, priors: Array, index: int) -> int:
    """The child to follow, UNTRIED, or NONE if every move awaits the model."""
    node = nodes[index]
    low, high = _bounds(settings, tree, nodes, node)
    scale = ONE / max(high - low, settings.narrowest)
    total = f32(node.visits + node.pending)
    exploration = math.sqrt(total) * (settings.c1 + math.log(ONE + (total + ONE) / settings.c2))

    best, best_score = NONE, -INFINITY
    if node.next_action != NONE:
        unvisited = ZERO
        if settings.unvisited_from_parent:
            tried = max(ONE - node.untried_mass, ZERO)
            unvisited = (node.value - low) * scale - settings.unvisited_penalty * math.sqrt(tried)
        best, best_score = UNTRIED, unvisited + exploration * priors[index, node.next_action]
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        if child.visits and not is_lost(settings, child):
            visits = f32(child.visits + child.pending)
            q = (q_value(child) - low) * scale
            if child.pending:  # an awaited leaf counts as a visit, and partly as the lowest value
                q *= f32(child.visits) / (f32(child.visits) + settings.virtual_loss * f32(child.pending))
            score = q + exploration * child.prior / (ONE + visits)
            if score > best_score:
                best, best_score = at, score
        at = child.sibling
    return best


@inlined
def select_outcome(nodes: Array, priors: Array, index: int) -> int:
    """At a chance node, the outcome that is furthest behind its probability."""
    node = nodes[index]
    best, best_score = NONE, ZERO
    if node.next_action != NONE:
        best, best_score = UNTRIED, priors[index, node.next_action]
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        score = child.prior / f32(1 + child.visits + child.pending)
        if score > best_score:
            best, best_score = at, score
        at = child.sibling
    return NONE if best >= 0 and nodes[best].visits == 0 else best


@inlined
def choose(settings: Record, tree: Record, policy: Array, q: Array) -> int:
    """The move to play, from the visit shares [A]: sampled at a temperature, or the most visited."""
    best, best_key = NONE, (-math.inf, -math.inf)
    for action in range(len(policy)):
        if policy[action] > 0:
            score = math.log(policy[action]) + 0.0
            if settings.temperature > 0:
                score += settings.temperature * gumbel_noise(mix(tree.seed, -1), action)
            if (score, q[action] + 0.0) > best_key:
                best, best_key = action, (score, q[action] + 0.0)
    return best
