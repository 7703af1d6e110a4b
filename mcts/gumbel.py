"""Gumbel MuZero's rules for one tree: sequential halving at the root, the improved policy below it."""

import math

from lightsearch.jit import Array, Record, inlined
from lightsearch.mcts.layout import NONE, UNTRIED
from lightsearch.mcts.nodes import add_child, find_child, is_lost, mixed_value, q_value
from lightsearch.mcts.numerics import INFINITY, ONE, ZERO, exp, f32, gumbel_noise

_MAX_EXPONENT = f32(60)


@inlined
def sigma(settings: Record, nodes: Array, index: int, has_untried: bool) -> tuple[float, float, float]:
    """For one node: the untried moves' Q, the highest Q, and the factor that turns Q into logits."""
    untried_q = mixed_value(nodes, index)
    low, high = (untried_q, untried_q) if has_untried else (INFINITY, -INFINITY)
    most = 0
    at = nodes[index].first_child
    while at != NONE:
        child = nodes[at]
        low, high, most = min(low, q_value(child)), max(high, q_value(child)), max(most, child.visits)
        at = child.sibling
    factor = (settings.c_visit + f32(most)) * settings.c_scale
    width = min(max(high - low, settings.narrowest), settings.widest)
    return untried_q, high, factor / width if settings.rescale else factor


@inlined
def select(settings: Record, nodes: Array, priors: Array, index: int) -> int:
    """Below the root: the move whose share of visits lags most behind the improved policy."""
    node = nodes[index]
    if node.first_child == NONE:
        return UNTRIED
    untried_q, high, factor = sigma(settings, nodes, index, node.next_action != NONE)
    untried_gain = exp(min(factor * (untried_q - high), ZERO))
    total = node.untried_mass * untried_gain
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        # Reordered arithmetic can leave q - high positive by a rounding error, which `factor` multiplies.
        child.weight = child.prior * exp(min(factor * (q_value(child) - high), _MAX_EXPONENT))
        total += child.weight
        at = child.sibling

    best, best_score = NONE, -INFINITY
    if node.next_action != NONE:
        best, best_score = UNTRIED, priors[index, node.next_action] * untried_gain
    visit_weight = total / f32(node.visits)
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        score = child.weight - f32(child.visits) * visit_weight
        if score > best_score and not is_lost(settings, child):
            best, best_score = at, score
        at = child.sibling
    return best


@inlined
def _draw_candidates(settings: Record, tree: Record, nodes: Array, priors: Array, candidates: Array) -> None:
    """Take the top moves by perturbed logit, proven losses aside, and share the remaining budget among them."""
    count = 0
    for action in range(priors.shape[1]):
        prior = priors[0, action]
        child = find_child(nodes, 0, action) if prior < 0 else NONE
        if prior == 0 or (child != NONE and is_lost(settings, nodes[child])):
            continue
        logit = math.log(abs(prior))
        if settings.noise > 0:
            logit += settings.noise * f32(gumbel_noise(~tree.seed, action))
        place = count
        count = min(count + 1, len(candidates))
        while place > 0 and candidates[place - 1].perturbed_logit < logit:
            if place < count:
                candidates[place] = candidates[place - 1]
            place -= 1
        if place < count:
            candidate = candidates[place]
            candidate.action, candidate.node, candidate.rounds = action, child, 0
            candidate.perturbed_logit = candidate.score = logit
    phases = 1
    while 1 << phases < count:
        phases += 1
    tree.candidates = tree.survivors = count
    tree.phase_budget = tree.budget // phases
    tree.rounds_left = max(1, tree.phase_budget // count)
    tree.this_round = 0


@inlined
def _score_candidates(settings: Record, tree: Record, nodes: Array, candidates: Array) -> None:
    untried_q, high, factor = sigma(settings, nodes, 0, nodes[0].next_action != NONE)
    for i in range(tree.candidates):
        candidate = candidates[i]
        if candidate.node == NONE:
            candidate.score = candidate.perturbed_logit + factor * (untried_q - high)
        elif is_lost(settings, nodes[candidate.node]):
            candidate.score = -INFINITY
        else:
            candidate.score = candidate.perturbed_logit + factor * (q_value(nodes[candidate.node]) - high)


@inlined
def _leader(tree: Record, candidates: Array) -> int:
    """The best candidate that has yet to take its turn in this round."""
    best = NONE
    for i in range(tree.candidates):
        if candidates[i].rounds == tree.this_round and (best == NONE or candidates[i].score > candidates[best].score):
            best = i
    return best


@inlined
def select_root(settings: Record, tree: Record, nodes: Array, priors: Array, candidates: Array) -> int:
    """The next child in the halving schedule, grown if need be."""
    new_round = tree.picks_left == 0
    if new_round and tree.candidates:
        tree.this_round += 1
        tree.rounds_left -= 1
        if tree.rounds_left == 0:
            tree.survivors = min(max(2, tree.survivors // 2), tree.candidates)
            tree.rounds_left = max(1, tree.phase_budget // tree.survivors)
    if tree.this_round > 0 and (new_round or settings.leaves == 1):
        _score_candidates(settings, tree, nodes, candidates)
    leader = _leader(tree, candidates)
    if new_round:
        if leader == NONE or candidates[leader].score == -INFINITY:  # the start, or every survivor is lost
            _draw_candidates(settings, tree, nodes, priors, candidates)
            leader = 0
        tree.picks_left = tree.survivors
    tree.picks_left -= 1
    candidate = candidates[leader]
    candidate.rounds += 1
    if candidate.node == NONE:
        candidate.node = add_child(tree, nodes, priors, 0, candidate.action)
    return candidate.node


@inlined
def improved_logits(settings: Record, nodes: Array, priors: Array, q: Array, logits: Array) -> None:
    """Write the root's logits + sigma(completed Q), from q [A], into logits [A]."""
    _, high, factor = sigma(settings, nodes, 0, nodes[0].next_action != NONE)
    for action in range(len(logits)):
        prior = abs(priors[0, action])
        logits[action] = math.log(prior) + factor * (q[action] - high) if prior > 0 else -INFINITY


@inlined
def choose(settings: Record, tree: Record, nodes: Array, candidates: Array, policy: Array) -> int:
    """The best of the candidates that lasted longest, among those that the policy [A] allows."""
    _score_candidates(settings, tree, nodes, candidates)
    best, best_key = NONE, (-ONE, -INFINITY)
    for i in range(tree.candidates):
        key = (f32(candidates[i].rounds), candidates[i].score)
        if policy[candidates[i].action] > 0 and key > best_key:
            best, best_key = candidates[i].action, key
    if best == NONE:
        best = 0
        for action in range(len(policy)):
            best = action if policy[action] > policy[best] else best
    return best
