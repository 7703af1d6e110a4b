"""Functions of one row of a batch. They run as a compiled loop on the CPU, and as a thread a row on a GPU."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numba
import numpy as np

from lightsearch.devices.arrays import Records, device_of, to_numpy
from lightsearch.jit import cached, inlined, rebound, versioned_name

_function: Any = None  # each copy of `_loop` has its own


def _loop(count: int, arguments: tuple[Any, ...]) -> None:
    for row in range(count):
        _function(row, *arguments)


def host_view(argument: Any) -> Any:
    """An argument on the CPU, as numpy sees the same memory."""
    return to_numpy(argument) if isinstance(argument, Records) or hasattr(argument, "detach") else argument


class PerRow:
    """`function(row, *arguments)`, which allocates nothing, for each row. Rows must not write to the same place.

    It is called with the number of rows and the arguments: numbers, and contiguous arrays on one device, of which
    the first argument is one. On a GPU the call returns at once, and an exception only ends that row's thread.

    callees: for a GPU, which has no calls by address: the function behind each global that `jit.caller` made.
    """

    def __init__(self, function: Callable[..., None], callees: dict[str, Any] | None = None) -> None:
        self.function, self.callees, self.name = inlined(function), callees or {}, versioned_name(function)

    def calling(self, callees: dict[str, Any]) -> PerRow:
        return PerRow(self.function.py_func, callees)  # type: ignore[attr-defined]

    @cached_property
    def _on_cpu(self) -> Any:
        return cached(rebound(_loop, self.name, _function=self.function))

    @cached_property
    def on_gpu(self) -> Any:
        return import_module("lightsearch.devices.cuda").Kernel(self.function, self.name, self.callees)

    def __call__(self, count: int, *arguments: Any) -> None:
        if isinstance(arguments[0], np.ndarray):
            self._on_cpu(count, arguments)
        elif (device := device_of(arguments[0])).type == "cpu" and not numba.config.ENABLE_CUDASIM:
            self._on_cpu(count, tuple(map(host_view, arguments)))
        elif count:
            self.on_gpu.launch(count, arguments, device)
