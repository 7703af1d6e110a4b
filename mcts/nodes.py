"""What happens to the nodes of one tree under any rule: growth, evaluation, backup and proofs.

Throughout, nodes is [N] and priors is [N, A].
"""

from lightsearch.jit import Array, Record, inlined
from lightsearch.mcts.layout import MAX_VALUE, NONE, STALE
from lightsearch.mcts.numerics import INFINITY, ONE, ZERO, f32, softmax

_MAX_VALUE = f32(MAX_VALUE)


@inlined
def q_value(child: Record) -> float:
    """The value of the edge into `child`, for the player who takes it."""
    return child.reward + child.discount * child.value


@inlined
def is_lost(settings: Record, child: Record) -> bool:
    return child.proven and q_value(child) <= settings.worst


@inlined
def clear(node: Record) -> None:
    node.parent = node.first_child = node.sibling = node.action = NONE
    node.visits = node.pending = node.plies = 0
    node.reward = node.value = ZERO
    node.prior = node.discount = ONE
    node.proven = node.chance = False


@inlined
def add_child(tree: Record, nodes: Array, priors: Array, parent: int, action: int) -> int:
    """Grow an edge. The new node has no visits until it is evaluated."""
    index = tree.used
    tree.used += 1
    child = nodes[index]
    clear(child)
    child.parent, child.action, child.prior = parent, action, priors[parent, action]
    child.sibling = nodes[parent].first_child
    priors[parent, action] = -child.prior
    nodes[parent].first_child = index
    nodes[parent].next_action = STALE
    return index


@inlined
def find_child(nodes: Array, parent: int, action: int) -> int:
    index = nodes[parent].first_child
    while index != NONE and nodes[index].action != action:
        index = nodes[index].sibling
    return index


@inlined
def evaluate(node: Record, logits: Array, value: float, reward: float, discount: float, chance: bool) -> bool:
    """Take in the model's prediction, turning the node's masked logits [A] into priors.

    Returns false if a number is NaN, or exceeds MAX_VALUE in magnitude.
    """
    node.reward, node.discount = reward, discount
    if discount == 0:  # the end: whatever else the model says is meaningless
        logits[:] = ZERO
        value, total, chance = ZERO, ZERO, False
    else:
        total = softmax(logits)
    node.value = node.raw_value = value
    node.chance = chance
    node.proven = total == 0  # without a move there is nothing more to learn
    node.next_action = STALE
    return total + abs(node.value) + abs(node.reward) + abs(node.discount) <= _MAX_VALUE


@inlined
def hold(nodes: Array, leaf: int, change: int) -> None:
    """Add or lift a virtual loss on the path to `leaf`."""
    while leaf != NONE:
        nodes[leaf].pending += change
        leaf = nodes[leaf].parent


@inlined
def prove(settings: Record, nodes: Array, priors: Array, index: int) -> None:
    """Settle a node if it has a proven win, or if all its moves are proven."""
    node = nodes[index]
    best, best_plies, expectation, mass, open_moves = -INFINITY, 0, ZERO, ZERO, False
    at = node.first_child
    while at != NONE:
        child = nodes[at]
        at = child.sibling
        if not child.proven:
            open_moves = True
            continue
        q = q_value(child)
        expectation += child.prior * q
        mass += child.prior
        # Hurry to a win, and put off anything else.
        if q > best or (q == best and (child.plies < best_plies) == (q > 0)):
            best, best_plies = q, child.plies
    if node.chance or best < settings.best:
        if open_moves:
            return
        for action in range(priors.shape[1]):
            if priors[index, action] > 0:
                return
    node.value = expectation / mass if node.chance else best
    node.plies = min(best_plies + 1, 32767)
    node.proven = True


@inlined
def backup(settings: Record, tree: Record, nodes: Array, priors: Array, leaf: int) -> None:
    """Credit one visit, and the leaf's value, to every node above it."""
    child = nodes[leaf]
    child.visits += 1
    value = child.value if child.proven else child.raw_value
    low, high = tree.low, tree.high
    while child.parent != NONE:
        low, high = min(low, q_value(child)), max(high, q_value(child))
        node = nodes[child.parent]
        node.visits += 1
        if child.proven and settings.prove and not node.proven:
            prove(settings, nodes, priors, child.parent)
        if node.proven:
            value = node.value
        else:
            value = child.reward + child.discount * value
            node.value += (value - node.value) / f32(node.visits)
        child = node
    tree.low, tree.high = low, high


@inlined
def mixed_value(nodes: Array, index: int) -> float:
    """The estimate for a node's untried moves: its raw value, mixed with its children's prior-weighted Q."""
    visits, mass, weighted = 0, ZERO, ZERO
    at = nodes[index].first_child
    while at != NONE:
        child = nodes[at]
        visits += child.visits
        mass += child.prior
        weighted += child.prior * q_value(child)
        at = child.sibling
    raw = nodes[index].raw_value
    return (raw + f32(visits) * weighted / mass) / f32(1 + visits) if visits else raw
