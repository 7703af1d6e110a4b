"""What search asks of a model."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np

from lightsearch.devices.arrays import BOOL, FLOAT, allocate, as_array
from lightsearch.errors import InputError
from lightsearch.jit import address_of
from lightsearch.mcts.kernels import STEP_SIGNATURE


@dataclass(slots=True)
class Prediction:
    """A model's view of R states, as numpy arrays or torch tensors.

    logits: [R, A] move preferences; at a chance node, the outcomes' log-probabilities.
    value: [R] for the player to move; at a chance node, for the player who moved last.
    reward: [R] or a number, for the player who moved. Default 0.
    discount: [R] or a number: negative if the turn passed, 0 into a terminal state. Default 1.
    legal: [R, A] true where a move is allowed. Default: wherever the logit is above minus infinity.
    chance: [R] or one for all, true where chance moves next. Default false.
    actions: [R, A, ...] the real action behind each slot. Default: the slot's number.
    """

    logits: Any
    value: Any
    reward: Any = None
    discount: Any = None
    legal: Any = None
    chance: Any = None
    actions: Any = None


class Model(Protocol):
    """Two methods, batch first. A state is an array or tensor, or a tuple or dict of them.

    Optional attributes:
        exact: true for real rules that offer every action. Allows proofs and subtree reuse.
        value_range: (lowest, highest) that any Q can be. A proven `highest` is a win.
        value_resolution: where search stretches a range of Q, it takes that to be at least this wide, and
            under Gumbel's rule at most 3 times as wide.
        seeded: true if `start` takes the roots' seeds [B] as a second argument.
        state_key(state): the part of a state that identifies its position, which `reuse` compares. Default: all.
        render(state), move_name(state, action): for the explorer. The state is a batch of one.
        compiled_step: a `CompiledStep` that stands in for `step`.
        tree_on_device: whether the tree lies where the state does. Default: if that is a CUDA GPU, and
            numba-cuda is installed.
        fault_hint: text that a tree on a device adds to its error about a NaN.
    """

    def start(self, observations: Any, /) -> tuple[Any, Prediction]:
        """Evaluate B roots."""

    def step(self, state: Any, actions: Any, /) -> tuple[Any, Prediction]:
        """Advance R states by actions [R], deterministically, leaving `state` intact."""


class CompiledStep:
    """A model's step for one state, under `@njit`, which keeps the whole search in compiled code.

    `function(workspace, state, action, logits) -> (value, reward, discount, chance)` changes state
    (int64 [S], a copy of the parent's) in place and fills logits (float32 [A], minus infinity where
    illegal). Each search hands it a private copy of `workspace` (int64 [W]).
    """

    def __init__(self, function: Any, workspace: Any = ()) -> None:
        if not hasattr(function, "py_func"):
            raise InputError("CompiledStep takes a function under numba's @njit")
        self.address, self._function = address_of(function, STEP_SIGNATURE)
        self.workspace = np.array(workspace, np.int64).ravel()

    def is_equivalent(self, other: CompiledStep | None) -> bool:
        """Return whether `other` has the same source function and workspace."""
        if other is None or self._function.py_func is not other._function.py_func:
            return False
        return np.array_equal(self.workspace, other.workspace)


def checked(output: Any, method: str) -> tuple[Any, Prediction]:
    if type(output) is not tuple or len(output) != 2 or not isinstance(output[1], Prediction):
        raise InputError(f"the model's {method} must return (state, Prediction), not {type(output).__name__}")
    return output


@cache
def _absent(device: Any) -> tuple[Any, Any, Any]:
    """What stands for a mask, numbers and flags that a prediction leaves out."""
    return allocate((0, 0), BOOL, device), allocate((0,), FLOAT, device), allocate((0,), BOOL, device)


def _per_row(name: str, values: Any, dtype: np.dtype, rows: int, device: Any, shared: bool = True) -> Any:
    array = as_array(values, dtype, device)
    if array.shape == (rows,):
        return array
    if array.shape == (rows, 1) or (shared and array.ndim == 0):
        return array.reshape(-1)
    raise InputError(f"Prediction.{name} must have shape [{rows}], one entry per state, not {list(array.shape)}")


def unpack(prediction: Prediction, rows: int, width: int, device: Any = None) -> tuple[Any, ...]:
    """Check a prediction's shapes, which kernels do not: (logits, value, legal, reward, discount, chance)."""
    logits = as_array(prediction.logits, FLOAT, device)
    if logits.shape != (rows, width):
        raise InputError(f"Prediction.logits must have shape [{rows}, {width}], not {list(logits.shape)}")
    legal, no_numbers, no_flags = _absent(device)
    if prediction.legal is not None:
        legal = as_array(prediction.legal, BOOL, device)
        if legal.shape != logits.shape:
            raise InputError(f"Prediction.legal must have shape [{rows}, {width}], not {list(legal.shape)}")
    reward, discount, chance = prediction.reward, prediction.discount, prediction.chance
    return (
        logits,
        _per_row("value", prediction.value, FLOAT, rows, device, False),
        legal,
        no_numbers if reward is None else _per_row("reward", reward, FLOAT, rows, device),
        no_numbers if discount is None else _per_row("discount", discount, FLOAT, rows, device),
        no_flags if chance is None else _per_row("chance", chance, BOOL, rows, device),
    )
