"""Arrays on the host or on a device. A device of None stands for numpy, which needs no torch."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lightsearch.jit import Array

FLOAT, BOOL, WORD = np.dtype(np.float32), np.dtype(np.bool_), np.dtype(np.int64)


@dataclass(frozen=True)
class Records:
    """A structured array on a device, which torch can hold only as bytes [..., dtype.itemsize]."""

    bytes: Any
    dtype: np.dtype


@cache
def type_on(device: Any, dtype: np.dtype) -> Any:
    return dtype if device is None else getattr(sys.modules["torch"], dtype.name)


def device_of(array: Any) -> Any:
    return None if isinstance(array, np.ndarray) else getattr(array, "bytes", array).device


def to_numpy(values: Any, dtype: np.dtype | None = None) -> Array:
    """A contiguous, writable array on the host: the one type that the kernels are compiled for."""
    if type(values) is not np.ndarray:
        if hasattr(values, "detach"):
            values = (values.float() if dtype is FLOAT else values).numpy(force=True)
        elif type(values) is Records:
            return to_numpy(values.bytes).view(values.dtype)[..., 0]
    values = np.asarray(values, dtype, "C")
    return values if values.flags.writeable else values.copy()


def staged(tensor: Any, device: Any) -> Any:
    """A tensor in pinned memory if it is bound for a CUDA device, so that its copy does not hold up the host."""
    return tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor


def upload(values: Any, device: Any) -> Any:
    """An array or a tensor as a tensor on `device`, or as `Records`."""
    if isinstance(values, np.ndarray):
        values = to_numpy(values)
        if values.dtype.names:
            return Records(upload(values[..., None].view(np.uint8), device), values.dtype)
        values = sys.modules["torch"].from_numpy(values)
    return staged(values, device).to(device, non_blocking=device.type == "cuda")


def as_array(values: Any, dtype: np.dtype, device: Any) -> Any:
    """Numbers in any form as a contiguous array on `device`."""
    if device is None:
        return to_numpy(values, dtype)
    if hasattr(values, "detach") and values.device == device:
        return values.detach().to(type_on(device, dtype)).contiguous()
    if (values := to_numpy(values, dtype)).ndim:
        return upload(values, device)
    return sys.modules["torch"].full((), values.item(), dtype=type_on(device, dtype), device=device)  # no transfer


def allocate(shape: tuple[int, ...], dtype: np.dtype, device: Any, zeroed: bool = False) -> Any:
    if device is None:
        return (np.zeros if zeroed else np.empty)(shape, dtype)
    if dtype.names:
        return Records(allocate((*shape, dtype.itemsize), np.dtype(np.uint8), device, zeroed), dtype)
    torch = sys.modules["torch"]
    return (torch.zeros if zeroed else torch.empty)(shape, dtype=type_on(device, dtype), device=device)


@cache
def constant(numbers: tuple[Any, ...], device: Any) -> Any:
    """A small table as a tensor, which is sent to each device once. Nothing may write to it."""
    torch = sys.modules["torch"]
    with torch.inference_mode(False):
        return torch.tensor(numbers, device=device)
