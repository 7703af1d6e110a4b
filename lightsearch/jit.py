"""How this project compiles: cached kernels, counter-based randomness and calls by address."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

type Array = np.ndarray
type Record = Any  # one element of a structured array, held by reference

MAX_ACTIONS = 2**20  # a kernel packs an action into 20 bits

# Without numba's runtime nothing can allocate, so no time goes into counting references to arrays.
# Arithmetic may be reordered, which lets sums vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


@cache
def _fingerprint(package: str, folder: Path) -> str:
    """A checksum of all the compiled code that a kernel of `package` can call."""
    folders = [folder]
    if package == "lightsearch.world_models":
        folders.append(folder.parent / "games")
    sources = [path.read_bytes() for each in folders for path in sorted(each.glob("*.py"))]
    compiled = b"".join(source for source in sources if b"lightsearch.jit" in source)
    return f"{zlib.crc32(compiled + Path(__file__).read_bytes()):08x}"


def versioned_name(function: Callable[..., Any]) -> str:
    """numba notices edits to a kernel's own file only. Its cache is keyed by name, so the name takes in the rest."""
    folder = Path(function.__code__.co_filename).parent
    return f"{function.__qualname__}_{_fingerprint(function.__module__.rpartition('.')[0], folder)}"


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile an entry point: it releases the GIL, and is cached on disk wherever that is writable."""
    function.__qualname__ = versioned_name(function)
    return cached(function, **options)


def cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS | options)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(nogil=True, **_OPTIONS | options)(function)


def inlined[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a helper that only other compiled code calls."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    return numba.njit(**options)(function)


@inlined
def mix(seed: int, counter: int) -> int:
    """63 random bits that depend on `seed` and `counter` alone (the SplitMix64 finaliser)."""
    bits = np.uint64(seed) + (np.uint64(np.int64(counter)) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform(seed: int, counter: int) -> float:
    """A number strictly between 0 and 1."""
    return ((mix(seed, counter) >> 23) + 0.5) * 2.0**-40


def address_of(function: Any, signature: Any) -> tuple[int, Any]:
    """Compile an `@njit` function for `signature`: its address, and the object that keeps it alive.

    A kernel that takes addresses is compiled and cached once for all callees, and is as cheap to enter as
    any other. One that takes the functions themselves is neither.
    """
    function.compile(signature)
    compiled = function.overloads[signature.args]
    if compiled.signature.return_type != signature.return_type:  # called before, with an inferred type
        return address_of(numba.njit(function.py_func), signature)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), function


def cause_of(error: Exception) -> str:
    """The first paragraph of a compiler's message, in one line."""
    message = re.sub(r"Failed in \w+ mode pipeline \(step: [^)]*\)", "", str(error))
    return " ".join(message.strip().split("\n\n")[0].split())


def rebound(function: Any, name: str, **replacements: Any) -> Any:
    """A copy of a plain function, under a longer name, that sees other values for some of its globals."""
    clone = FunctionType(function.__code__, function.__globals__ | replacements)
    clone.__qualname__ = f"{function.__qualname__}_{name}"
    return clone


def recompiled(
    function: Any,
    compile: Callable[[Any, dict[str, Any]], Any],
    restrict: Callable[[Any, Any], Any],
    replacements: dict[str, Any] | None = None,
) -> Any:
    """A copy of an `@njit` function under another decorator, as are its copies of its callees.

    compile(function, types): makes a copy, given the declared types of its locals.
    restrict(copy, signatures): holds it to the original's declared signatures, which convert its arguments.
    replacements: other values for globals of these names.
    """
    copies: dict[Any, Any] = {}

    def copy(original: Any) -> Any:
        if original in copies:
            return copies[original]
        source = original.py_func
        names = source.__code__.co_names

        def copied(value: Any) -> Any:
            if isinstance(value, ModuleType) and any(hasattr(vars(value).get(name), "py_func") for name in names):
                module = ModuleType(value.__name__)  # for a call such as helpers.mark(...)
                vars(module).update(vars(value) | copied_names(vars(value)))
                return module
            return copy(value) if hasattr(value, "py_func") else value

        def copied_names(scope: dict[str, Any]) -> dict[str, Any]:
            return {name: copied(scope[name]) for name in names if name in scope}

        cells = tuple(CellType() for _ in source.__closure__ or ())
        clone = FunctionType(source.__code__, dict(source.__globals__), None, source.__defaults__, cells)
        copies[original] = compile(clone, original.locals)
        clone.__globals__.update(copied_names(source.__globals__) | (replacements or {}))
        for cell, own in zip(cells, source.__closure__ or (), strict=True):
            cell.cell_contents = copied(own.cell_contents)
        if not original._can_compile:
            restrict(copies[original], original.nopython_signatures)
        return copies[original]

    return copy(function)


def with_bounds_checks(function: Any) -> Any:
    """A copy of an `@njit` function that raises IndexError outside an array, as do its copies of its callees."""

    def restrict(copy: Any, signatures: Any) -> None:
        for signature in signatures:
            copy.compile(signature)
        copy.disable_compile()

    return recompiled(function, lambda each, types: numba.njit(each, boundscheck=True, locals=types), restrict)


def caller(*signatures: Any) -> Any:
    """For use in kernels: `call(address, (arguments...))` of a function from `address_of`.

    The arguments' types pick the first of `signatures` that fits.
    """

    @intrinsic
    def call(typing_context: Any, address: Any, values: Any) -> Any:
        wanted = next(s for s in signatures if typing_context.can_convert(values, numba.types.Tuple(s.args)))

        def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
            convention, types = context.call_conv, (wanted.return_type, wanted.args)
            function = builder.inttoptr(operands[0], convention.get_function_type(*types).as_pointer())
            arguments = cgutils.unpack_tuple(builder, operands[1])
            status, result = convention.call_function(builder, function, *types, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return wanted.return_type(numba.int64, numba.types.Tuple(wanted.args)), emit

    return call
