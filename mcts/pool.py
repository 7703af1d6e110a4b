"""Storage for the states of all nodes, whatever their structure."""

import sys
from typing import Any

import numpy as np

from lightsearch.devices.arrays import upload
from lightsearch.errors import InputError
from lightsearch.jit import Array

_VIEWABLE = ("torch.float32", "torch.float64")  # whatever these are promoted to, numpy has it too


def _as_bits(tensor: Any) -> Any:
    """As whole numbers of the same size, since torch cannot index its rarer types."""
    return tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.itemsize}", tensor.dtype))


class ArrayPool:
    """Rows of one numpy array."""

    def __init__(self, example: Any, capacity: int) -> None:
        self.rows = self._allocate(example, (capacity, *example.shape[1:]))
        self._row_shape = tuple(example.shape[1:])

    def _allocate(self, example: Any, shape: tuple[int, ...]) -> Any:
        return np.empty(shape, example.dtype)

    def _widen(self, values: Any) -> Any:
        return self.rows.astype(np.result_type(self.rows, values), copy=False)

    def _admit(self, count: int, values: Any) -> None:
        if getattr(values, "shape", None) != (count, *self._row_shape):
            found = list(values.shape) if hasattr(values, "shape") else type(values).__name__
            raise InputError(f"a state must keep its shape: expected {[count, *self._row_shape]}, got {found}")
        if values.dtype != self.rows.dtype:  # say, whole-numbered roots and fractional successors
            self.rows = self._widen(values)

    def write(self, first: int, count: int, values: Any) -> None:
        self._admit(count, values)
        self._store(slice(first, first + count), values)

    def _store(self, rows: slice, values: Any) -> None:
        self.rows[rows] = values

    def read(self, rows: Array) -> Any:
        return self.rows.take(rows, 0)

    def gather(self, rows: Any) -> Any:
        """`read` for a tree on a device, where the pool and rows [R] are tensors."""
        return _as_bits(self.rows).index_select(0, rows).view(self.rows.dtype)

    def scatter(self, rows: Any, values: Any) -> None:
        if not hasattr(values, "new_empty"):
            raise InputError(f"states and `actions` must stay tensors, but step gave a {type(values).__name__}")
        self._admit(len(rows), values)
        _as_bits(self.rows).index_copy_(0, rows, _as_bits(values.to(self.rows)))


class TensorPool(ArrayPool):
    """Rows of one torch tensor, on the device where the model keeps its states."""

    def _allocate(self, example: Any, shape: tuple[int, ...]) -> Any:
        return example.new_empty(shape)

    def _widen(self, values: Any) -> Any:
        return self.rows.to(sys.modules["torch"].promote_types(self.rows.dtype, values.dtype))

    def read(self, rows: Array) -> Any:
        return self.gather(self.to_tensor(rows))

    def to_tensor(self, array: Array) -> Any:
        return upload(array, self.rows.device)


class HostTensorPool(TensorPool):
    """Rows of a CPU tensor, moved through a numpy view, which is cheaper than torch's indexing."""

    def __init__(self, example: Any, capacity: int) -> None:
        super().__init__(example, capacity)
        self.to_tensor = sys.modules["torch"].from_numpy  # type: ignore[method-assign]
        self._view = self.rows.numpy()

    def _widen(self, values: Any) -> Any:
        self._view = (rows := super()._widen(values)).numpy()
        return rows

    def _store(self, rows: slice, values: Any) -> None:
        self._view[rows] = (values if values.dtype == self.rows.dtype else values.to(self.rows)).numpy(force=True)

    def read(self, rows: Array) -> Any:
        return self.to_tensor(self._view.take(rows, 0))


class NestedPool:
    """A tuple, named tuple, list or dict of pools."""

    def __init__(self, example: Any, capacity: int) -> None:
        self._kind = type(example)
        keys = example if isinstance(example, dict) else range(len(example))
        self.parts = {key: make_pool(example[key], capacity) for key in keys}

    def _pair(self, values: Any) -> list[tuple[Pool, Any]]:
        if type(values) is not self._kind or len(values) != len(self.parts):
            raise InputError(f"a state must stay a {self._kind.__name__} of {len(self.parts)} parts")
        return [(part, values[key]) for key, part in self.parts.items()]

    def _join(self, values: list[Any]) -> Any:
        if issubclass(self._kind, dict):
            return self._kind(dict(zip(self.parts, values, strict=True)))
        return getattr(self._kind, "_make", self._kind)(values)

    def write(self, first: int, count: int, values: Any) -> None:
        for part, own in self._pair(values):
            part.write(first, count, own)

    def read(self, rows: Array) -> Any:
        return self._join([part.read(rows) for part in self.parts.values()])

    def gather(self, rows: Any) -> Any:
        return self._join([part.gather(rows) for part in self.parts.values()])

    def scatter(self, rows: Any, values: Any) -> None:
        for part, own in self._pair(values):
            part.scatter(rows, own)


type Pool = ArrayPool | NestedPool


def make_pool(example: Any, capacity: int) -> Pool:
    """An empty pool for `capacity` states like those of the batch `example`."""
    if isinstance(example, np.ndarray):
        return ArrayPool(example, capacity)
    if hasattr(example, "new_empty"):
        viewable = example.is_cpu and str(example.dtype) in _VIEWABLE
        return (HostTensorPool if viewable else TensorPool)(example, capacity)
    if isinstance(example, tuple | list | dict):
        return NestedPool(example, capacity)
    raise InputError(
        "a state must be a numpy array or torch tensor, batch first, or a tuple or dict of them "
        f"(other objects go in an array of dtype object), but it holds a {type(example).__name__}"
    )


def flat_pools(pool: Pool | None) -> list[ArrayPool]:
    if isinstance(pool, NestedPool):
        return [each for part in pool.parts.values() for each in flat_pools(part)]
    return [pool] if pool else []


def first_tensor_pool(pool: Pool) -> TensorPool | None:
    return next((each for each in flat_pools(pool) if isinstance(each, TensorPool)), None)


def parts_of(state: Any) -> list[Any]:
    if isinstance(state, tuple | list | dict):
        return [each for part in (state.values() if isinstance(state, dict) else state) for each in parts_of(part)]
    return [state]


def as_actions_for(state: Any, actions: Any) -> Any:
    """`actions` as a model with this state expects them: a tensor on its device, if it holds one."""
    return next((upload(actions, part.device) for part in parts_of(state) if hasattr(part, "new_empty")), actions)
