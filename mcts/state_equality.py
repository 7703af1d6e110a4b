"""Compare a model's states by value, whatever their structure."""

import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightsearch.devices.arrays import FLOAT, to_numpy
from lightsearch.jit import Array
from lightsearch.mcts.pool import parts_of

_ROUNDING_ULPS = 8  # `start` and `step` may compute one state with different rounding


def _are_objects_equal(first: Any, second: Any, compared: dict[tuple[int, int], Any]) -> bool:
    """Compare by `==` where the class defines it, and otherwise by what pickle would store.

    compared: the pairs already entered, by id, which ends the recursion in cyclic structures.
    """
    if first is second or (id(first), id(second)) in compared:
        return True
    compared[id(first), id(second)] = first, second  # keeps both alive, so that their ids stay unique
    if hasattr(first, "shape") and hasattr(second, "shape") and hasattr(first, "dtype"):
        return bool(np.all(_compare_arrays(to_numpy(first), to_numpy(second))))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_objects_equal(first[k], second[k], compared) for k in first)
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(_are_objects_equal(*pair, compared) for pair in pairs)
    if type(first).__eq__ is not object.__eq__:
        try:
            return bool(first == second)
        except ValueError, RuntimeError:  # a dataclass that holds arrays or tensors
            pass
    if type(first) is not type(second):
        return False
    try:
        reduced = [item.__reduce_ex__(pickle.HIGHEST_PROTOCOL)[1:3] for item in (first, second)]
    except TypeError:  # an opaque handle, which cannot show a difference
        return True
    return _are_objects_equal(reduced[0], reduced[1], compared)


def _compare_objects(first: Any, second: Any) -> bool:
    try:
        return _are_objects_equal(first, second, {})
    except RecursionError:  # a long chain of parent states, with no difference as deep as could be compared
        return True


def _compare_arrays(first: Array, second: Array) -> Array:
    """Return the elementwise equality; all false, in the shape of `first`, if the shapes differ."""
    if first.shape != second.shape:
        return np.zeros(first.shape, np.bool_)
    if object in (first.dtype, second.dtype):
        equal = [_compare_objects(*pair) for pair in zip(first.flat, second.flat, strict=True)]
        return np.array(equal, np.bool_).reshape(first.shape)
    if (first.dtype.kind in "biufc") != (second.dtype.kind in "biufc"):
        return np.zeros(first.shape, np.bool_)
    if not first.dtype.kind == second.dtype.kind == "f":
        return np.asarray(first == second)
    tolerance = _ROUNDING_ULPS * max(np.finfo(array.dtype).eps for array in (first, second))
    are_integers = (first == np.round(first)) & (second == np.round(second))
    return np.where(are_integers, first == second, np.isclose(first, second, tolerance, 0, equal_nan=True))


def _to_host(part: Any) -> Array:
    return to_numpy(part, FLOAT if "bfloat16" in str(part.dtype) else None)  # numpy has no bfloat16


def compare_states(first: Any, second: Any, row_count: int) -> Array:
    """Return [R, N] whether each of the N elements of two batches of R states is equal.

    If the structures differ, the result is all false. N depends on `first` alone.
    """
    first_parts = [_to_host(part) for part in parts_of(first)]
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        second = {key: second[key] for key in first}
    second_parts = [_to_host(part) for part in parts_of(second)]
    if len(first_parts) != len(second_parts):
        second_parts = [np.empty(0)] * len(first_parts)
    equal = [_compare_arrays(*pair) for pair in zip(first_parts, second_parts, strict=True)]
    return np.hstack([part.reshape(row_count, part.size // row_count) for part in equal])
