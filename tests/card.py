"""A stand-in for a CUDA GPU, as the torch device "card". It cannot be taken out of a process again.

Like a GPU, it refuses tensors from the host, makes the host wait for any value, and replays a captured graph without
Python. Kernels pass through numba-cuda to PTX, and the same LLVM code then runs on the CPU. It knows nothing of
streams, the driver, or speed.
"""

import ctypes
import re
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace

import numba.cuda
import torch
from llvmlite import binding as llvm
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import devices, driver
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

from lightsearch.devices import cuda, placement

NAME = "card"
state = SimpleNamespace(waits=0, graph=None)


def _wait():
    if state.graph:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
    state.waits += 1


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        with torch.inference_mode(held.is_inference()):
            layout = held.shape, held.stride(), held.storage_offset()
            tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=f"{NAME}:0")
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"{self.held} on the card"

    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return CardTensor(inner["held"])

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        assert force, "a tensor on a GPU has no numpy view"
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, *args, **kwargs or {})


def _held(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.held if isinstance(value, CardTensor) else value


def _run(function, *args, **kwargs):
    name, tensors = function.name(), [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    if (parts := _decomposed(function, args, kwargs)) is not NotImplemented:
        return parts
    stays = (kwargs.get("device") or torch.device(NAME)).type == NAME
    from_host = [x for x in tensors if not isinstance(x, CardTensor)]
    if name in ("aten::copy_", "aten::_to_copy") and (from_host or not stays):
        if state.graph or not (kwargs.get("non_blocking") or args[2:] == (True,)):
            _wait()
    elif any(x.ndim for x in from_host) and not name.endswith("_like"):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    masked = name.startswith("aten::index") and any(x.dtype == torch.bool for x in tensors[1:])
    if masked or name in ("aten::_local_scalar_dense", "aten::nonzero", "aten::equal", "aten::masked_select"):
        _wait()
    if "_fused_adam" in name:
        assert all(len({x.stride() for x in group}) == 1 for group in zip(*args[:4], strict=True))

    held_args, held_kwargs = tree_map(_held, (args, kwargs))
    if state.graph and function._schema.is_mutable | ("batch_norm" in name):
        state.graph.keep(map(_held, tensors))
    outputs = function(*held_args, **held_kwargs)
    if state.graph and not function.is_view:
        state.graph.steps.append(lambda: _write(outputs, function(*held_args, **held_kwargs)))
    given = {id(_held(x)): x for x in tensors} if function._schema.is_mutable else {}

    def wrap(x):
        return x if not isinstance(x, torch.Tensor) else given[id(x)] if id(x) in given else CardTensor(x)

    return tree_map(wrap, outputs) if stays else outputs


def _decomposed(function, args, kwargs):
    """Under inference mode, composite operators arrive whole."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    whole = torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), key) and "backward" not in function.name()
    return function._op_dk(key, *args, **kwargs) if whole else NotImplemented


def _write(targets, values):
    for target, value in zip(tree_leaves(targets), tree_leaves(values), strict=True):
        if isinstance(target, torch.Tensor) and target.data_ptr() != value.data_ptr():
            target.copy_(value)


class Graph:
    """A capture runs its work, to learn the shapes, and then takes it back."""

    def capture_begin(self, pool, capture_error_mode):
        self.steps, self._before, state.graph = [], [], self

    def keep(self, tensors):
        self._before += [(x, x.clone()) for x in tensors]

    @torch.inference_mode()
    def capture_end(self):
        state.graph = None
        while self._before:
            target, values = self._before.pop()
            if not torch.equal(target, values):
                target.copy_(values)

    @torch.inference_mode()
    def replay(self):
        for step in self.steps:
            step()

    def pool(self):
        return 0, 1


class Backend(backend_registration._DummyBackendModule):
    CUDAGraph = Graph
    device = stream = staticmethod(nullcontext)
    Stream = current_stream = staticmethod(lambda device: SimpleNamespace(wait_stream=id, cuda_stream=0))
    synchronize = staticmethod(_wait)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def _lstm_cell(inputs, memory, *weights):
    gates = torch.nn.functional.linear(inputs, *weights[::2]) + torch.nn.functional.linear(memory[0], *weights[1::2])
    admit, forget, new, show = gates.chunk(4, 1)
    cell = forget.sigmoid() * memory[1] + admit.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell


def _autocast(function, dtype):
    def cast(*args, **kwargs):
        args = tree_map(lambda x: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x, args)
        with torch.autocast(NAME, enabled=False):
            return function(*args, **kwargs)

    return cast


_REGISTERS = ("tid", "ctaid", "ntid")


@cache
def _on_host(library):
    """A kernel's code as a function of the CPU, and the cells that stand for a thread's registers."""
    assert ".target sm_90" in library.get_asm_str(cc=(9, 0))
    reader = "@R = global i32 0\ndefine i32 @read.R.x() {\n%value = load i32, ptr @R\nret i32 %value}\n"
    module = llvm.parse_assembly("".join(reader.replace("R", name) for name in _REGISTERS))
    for text in library.llvm_strs:
        text = re.sub(r"^target .*|^!nvvm.*| addrspace\(\d\)", "", text, flags=re.MULTILINE)
        text = text.replace("llvm.nvvm.read.ptx.sreg", "read").replace("addrspacecast", "bitcast")
        module.link_in(llvm.parse_assembly(text.replace("__nv_", "")))
    engine = llvm.create_mcjit_compiler(module, llvm.Target.from_default_triple().create_target_machine(opt=0))
    engine.finalize_object()
    registers = [ctypes.c_int32.from_address(engine.get_global_value_address(name)) for name in _REGISTERS]
    return ctypes.CFUNCTYPE(None)(engine.get_function_address(library._entry_name)), registers, engine


def _launch(stream, config, library, *arguments):
    function, (thread, block, threads), _ = _on_host(library)
    arguments = [x if hasattr(x, "value") else ctypes.c_int64(x or 0) for x in arguments]

    def run():
        threads.value = config.block[0]
        for index in range(config.grid[0] * threads.value):
            block.value, thread.value = divmod(index, threads.value)
            function(*arguments)

    state.graph.steps.append(run) if state.graph else None
    run()


def _view(argument, original=cuda._device_view):
    if torch.is_tensor(tensor := getattr(argument, "bytes", argument)):
        assert isinstance(tensor, CardTensor) and tensor.is_contiguous()
        if state.graph:
            state.graph.keep([tensor.held])
            state.graph.steps.append(lambda: tensor)  # which keeps its memory
    return original(argument)


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    state.libraries = everything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    everything.fallback(_run, "PrivateUse1")
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    aten.impl("_copy_from", lambda source, to, *_: (_wait(), _held(to).copy_(_held(source)), to)[2], "PrivateUse1")
    for overload in ("default", "start", "start_step"):  # or it would resize an empty tensor
        function = getattr(torch.ops.aten.arange, overload)
        aten.impl(function, partial(_run, function), "PrivateUse1")
    torch._VF.lstm_cell = _lstm_cell
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(..., device=) passes through Python
    for dtype, names in (  # what CUDA's autocast does to the operators that our networks use
        (torch.bfloat16, ("linear", "conv2d", "conv2d.padding", "matmul")),
        (torch.float32, ("layer_norm", "softmax.int", "log_softmax.int", "sum.dim_IntList", "cosine_similarity")),
    ):
        for name in names:
            packet, _, overload = name.partition(".")
            function = getattr(getattr(torch.ops.aten, packet), overload or "default")
            aten.impl(name, _autocast(function, dtype), "AutocastPrivateUse1")

    placement.has_kernels = lambda device: device.type == NAME
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=(9, 0), id=0))
    devices._runtime.get_or_create_context = lambda _: context
    driver.MemoryPointer.__init__ = lambda self, context, pointer, size, owner=None: vars(self).update(
        device_pointer=pointer
    )
    numba.cuda.gpus, numba.cuda.external_stream = [nullcontext()], int
    numba.cuda.from_cuda_array_interface, cuda._device_view = numba.cuda.from_cuda_array_interface.__wrapped__, _view
    driver._to_core_stream = int
    codegen.CUDACodeLibrary.get_cufunc = lambda library: SimpleNamespace(kernel=library)
    dispatcher.launch, dispatcher.LaunchConfig = _launch, SimpleNamespace
    dispatcher.CUDADispatcher.enable_caching = dispatcher._Kernel.bind = lambda _: None
