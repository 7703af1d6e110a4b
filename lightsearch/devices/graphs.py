"""Record a function's work on a GPU once, and replay it without Python."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_INDEXING = ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_")
_TRANSFERS = ("aten::_to_copy", "aten::to", "aten::copy_")


@cache
def _traits(operator: Any) -> tuple[str, bool]:
    """Its name, and whether it waits for a device's data. lift_fresh is torch.tensor(..., device=)."""
    name, tags = operator.name().partition(".")[0], getattr(operator, "tags", ())
    tagged = torch.Tag.data_dependent_output in tags or torch.Tag.dynamic_output_shape in tags
    return name, name in ("aten::is_nonzero", "aten::lift_fresh") or (tagged and name != "aten::one_hot")


def _tensors_in(values: Any) -> list[Tensor]:
    """Several times as fast as torch's `tree_leaves`, which matters in every search."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif type(value) in (list, tuple):
            found += _tensors_in(value)
    return found


class HostWatch(TorchDispatchMode):
    """Notes the operators that involve the host. A graph cannot hold those."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.found: list[str] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would put off its work until the capture

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **kwargs or {})
        name, waits = _traits(func)
        tensors = _tensors_in((args, outputs, *(kwargs or {}).values()))
        on_host = [each for each in tensors if each.is_cpu]
        if name in _INDEXING:  # only a mask makes their work depend on the data
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        uses_device = len(on_host) < len(tensors)
        copies = name in _TRANSFERS and bool(on_host)  # otherwise a lone number on the host is just an argument
        if (uses_device and (waits or copies)) or any(each.ndim and each.numel() for each in on_host):
            self.found.append(name)
        return outputs


@contextmanager
def _without_collection() -> Iterator[None]:
    """An old graph that is collected in the middle of a capture spoils it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Bench:
    """Where one thread records. Each graph takes over the memory of the one before, so recording allocates none.

    Nothing else runs on the stream that records. cuBLAS's workspace for it so lies in that memory too, and not
    where torch would hand it back to the driver while a graph still uses it.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._backend, self._latest = device, torch.get_device_module(device), None
        self._warming, self._recording = self._backend.Stream(device), self._backend.Stream(device)

    @contextmanager
    def aside(self, recording: bool = False) -> Iterator[None]:
        """Off the caller's stream, as torch asks for a capture and its warm-up, but in order with it."""
        usual, stream = self._backend.current_stream(self._device), self._recording if recording else self._warming
        stream.wait_stream(usual)
        try:
            with self._backend.device(self._device), self._backend.stream(stream):
                yield
        finally:
            usual.wait_stream(stream)

    def record(self, function: Callable[[], Any]) -> tuple[Any, Any]:
        """Not `torch.cuda.graph`, which waits for the device and empties the allocator's cache."""
        graph = self._backend.CUDAGraph()
        with self.aside(recording=True), _without_collection():
            graph.capture_begin(self._latest and self._latest.pool(), capture_error_mode="thread_local")
            try:
                outputs = function()
            finally:
                graph.capture_end()
        self._latest = graph
        return graph, outputs


class _Benches(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[torch.device, _Bench] = {}


_benches = _Benches()


class Replayed:
    """Calls a function plainly at first, then from a CUDA graph if that call showed that it can be captured.

    The function reads and writes tensors that stay where they are. What it returns holds until any graph is next
    replayed. On a device without graphs, every call is plain.
    """

    def __init__(self, device: torch.device, wanted: bool = True) -> None:
        self._device, self.is_recording = device, False
        self._watches_left = 2  # the first call may only be sending constants, once for all
        self._capturable = wanted and hasattr(torch.get_device_module(device), "CUDAGraph")
        self._key: Any = self  # which equals no caller's
        self._graph: Any = None
        self._outputs: Any = None

    def __call__(self, function: Callable[[], Any], key: Any) -> Any:
        """key: all that the function's Python depends on. A new one is run plainly once, and then recorded."""
        if not self._capturable:
            return function()
        if key != self._key or self._watches_left:
            self._key, self._graph, self._outputs = key, None, None
            return self._warm_up(function)
        if self._graph is None and not self._record(function):
            return function()
        self._graph.replay()
        return self._outputs

    def _bench(self) -> _Bench:
        if self._device not in _benches.by_device:
            _benches.by_device[self._device] = _Bench(self._device)
        return _benches.by_device[self._device]

    def _warm_up(self, function: Callable[[], Any]) -> Any:
        """Libraries set themselves up on first use, which must not happen in a capture."""
        with self._bench().aside():
            if not self._watches_left:
                return function()
            with HostWatch() as watch:
                outputs = function()
        self._watches_left = self._watches_left - 1 if watch.found else 0
        self._capturable = not watch.found or self._watches_left > 0
        if not self._capturable:
            warnings.warn(f"going on without a CUDA graph, since {watch.found[0]} involves the host", stacklevel=1)
        return outputs

    def _record(self, function: Callable[[], Any]) -> bool:
        self.is_recording = True
        try:
            self._graph, self._outputs = self._bench().record(function)
        except RuntimeError as error:  # it waits for the device in a way that no operator shows
            cause = error.__context__ or error  # ending a spoilt capture raises an error of its own
            warnings.warn(f"going on without a CUDA graph, since its capture failed: {cause}", stacklevel=1)
            self._capturable = False
            del _benches.by_device[self._device]
            # torch's random generator refuses all use after a failed capture, until one has succeeded.
            self._bench().record(lambda: torch.zeros(1, device=self._device))
        finally:
            self.is_recording = False
        return self._capturable
