"""Compile the functions that the CPU runs for a CUDA GPU, and launch them on torch's memory and stream."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numba
import numpy as np
import torch
from numba import cuda

from lightsearch.devices.arrays import Records
from lightsearch.devices.rows import host_view
from lightsearch.jit import rebound, recompiled

# Threads of a warp that take different branches wait for each other, and no two trees take the same. So rows are
# spread over this many blocks before any two share one.
_BLOCKS, _WARP = 1024, 32
_FEWEST_BLOCKS = 128  # numba warns of fewer

_function: Any = None  # each copy of the next two has its own


def _thread(count: int, arguments: tuple[Any, ...]) -> None:
    row = cuda.grid(1)
    if row < count:
        _function(numba.int64(row), *arguments)


def _call_directly(address: int, arguments: tuple[Any, ...]) -> Any:
    return _function(*arguments)


@lru_cache(maxsize=1024)
def _array_at(address: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """It owns no memory. torch hands out the same addresses again and again, and numba is slow to describe one."""
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(str(dtype).removeprefix("torch."))
    interface = {"shape": tuple(shape), "typestr": dtype, "data": (address, False), "version": 2}
    return cuda.from_cuda_array_interface(interface, sync=False)


def _device_view(argument: Any) -> Any:
    """A tensor's memory as an array of numba's. Unlike numba's own conversion, it touches no stream."""
    if isinstance(argument, Records):
        return _array_at(argument.bytes.data_ptr(), argument.bytes.shape[:-1], argument.dtype)
    if isinstance(argument, torch.Tensor):
        return _array_at(argument.data_ptr(), argument.shape, argument.dtype)
    return argument


def _for_device(function: Any, local_types: dict[str, Any] | None = None) -> Any:
    if local_types:
        raise TypeError(f"{function.__name__} declares `locals`, which numba-cuda does not take")
    return cuda.jit(function, device=True)


def _restrict(function: Any, signatures: Any) -> None:
    if not numba.config.ENABLE_CUDASIM:
        for signature in signatures:
            function.compile_device(signature.args, signature.return_type)
        function.disable_compile()


class Kernel:
    """A `PerRow`'s function and all that it calls, compiled again for the GPU."""

    def __init__(self, function: Any, name: str, callees: dict[str, Any]) -> None:
        self._function, self._name, self._callees = function, name, callees

    @cached_property
    def _compiled(self) -> Any:
        translate = partial(recompiled, compile=_for_device, restrict=_restrict)
        direct = {
            name: _for_device(rebound(_call_directly, name, _function=translate(callee)))
            for name, callee in self._callees.items()
        }
        thread = rebound(_thread, self._name, _function=translate(self._function, replacements=direct))
        try:
            return cuda.jit(thread, cache=not self._callees)  # the name knows nothing of the callees
        except RuntimeError:  # no writable cache folder
            return cuda.jit(thread)

    def launch(self, count: int, arguments: tuple[Any, ...], device: torch.device) -> None:
        threads = min(-(-count // _BLOCKS), _WARP)
        blocks = -(-count // threads)
        if numba.config.ENABLE_CUDASIM:  # whose memory is the CPU's
            self._compiled[blocks, threads](count, tuple(map(host_view, arguments)))
            return
        with cuda.gpus[device.index]:
            stream = cuda.external_stream(torch.get_device_module(device).current_stream(device).cuda_stream)
            self._compiled[max(blocks, _FEWEST_BLOCKS), threads, stream](count, tuple(map(_device_view, arguments)))
