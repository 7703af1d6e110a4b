"""What can go wrong in a kernel, as a negative number, and the error for it."""

from lightsearch.errors import InputError, NotFiniteError
from lightsearch.jit import Array, Record, inlined
from lightsearch.mcts.layout import MAX_VALUE
from lightsearch.mcts.numerics import INFINITY

_FIELDS = ("logits", "value", "reward", "discount")  # -1 to -15 have a bit for each that is not finite
NO_MOVE, WRONG_SUBTREE, CHANCE_AT_ROOT, OVERFLOW = -16, -17, -18, -19

_MESSAGES = {
    NO_MOVE: "a root has no legal move: search takes unfinished positions only",
    WRONG_SUBTREE: "a reused subtree does not belong to its root: it holds a move that is illegal there",
    CHANCE_AT_ROOT: "a root is a chance node: draw its outcome before searching",
}


@inlined
def blame(node: Record, priors: Array) -> int:
    """The fault of a node that `evaluate` refused."""
    bits = 0
    for action in range(len(priors)):
        bits |= not abs(priors[action]) < INFINITY
    bits += 2 * (not abs(node.raw_value) < INFINITY) + 4 * (not abs(node.reward) < INFINITY)
    bits += 8 * (not abs(node.discount) < INFINITY)
    return -bits if bits else OVERFLOW


def raise_fault(fault: int, method: str, hint: str = "") -> None:
    if fault in _MESSAGES:
        raise InputError(_MESSAGES[fault])
    if fault == OVERFLOW:
        raise NotFiniteError(
            f"the model's {method} gave a value, reward or return above {MAX_VALUE:g} in magnitude, which overflows "
            "search's float32 statistics: scale the rewards and values down"
        )
    names = [name for bit, name in enumerate(_FIELDS) if -fault >> bit & 1]
    raise NotFiniteError(f"the model's {method} gave NaN or infinite {' and '.join(names)}{hint}")
