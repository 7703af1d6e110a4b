"""SIMD vectors of float32 for numba, whose own vectoriser keeps a short running sum in memory.

LLVM splits a vector of any width into the machine's registers. Nothing here checks an index.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

import lightsearch.jit  # noqa: F401  (marks this file as compiled code, for the kernels' fingerprint)

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width, self.vector = width, ir.VectorType(_FLOAT, width)
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, kind: Any, memory: Any, index: Any, pointee: Any) -> Any:
    start = memory if isinstance(kind, types.CPointer) else context.make_array(kind)(context, builder, memory).data
    return builder.bitcast(builder.gep(start, [index]), pointee.as_pointer())


@intrinsic(prefer_literal=True)
def registers(_: Any, count: Any) -> Any:
    """Room for `count` floats on the stack, which LLVM keeps in registers where every index is a constant."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return builder.bitcast(
            cgutils.alloca_once(builder, ir.ArrayType(_FLOAT, count.literal_value)), _FLOAT.as_pointer()
        )

    return types.CPointer(types.float32)(count), emit


@intrinsic(prefer_literal=True)
def load(_: Any, memory: Any, index: Any, width: Any) -> Any:
    """From contiguous float32, or from bfloat16 that is viewed as uint16."""
    lanes = Lanes(width.literal_value)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        stored = lanes.vector if memory.dtype == types.float32 else ir.VectorType(ir.IntType(16), lanes.width)
        values = builder.load(_address(context, builder, memory, operands[0], operands[1], stored), align=2)
        if memory.dtype == types.float32:
            return values
        words = ir.VectorType(_INT, lanes.width)
        return builder.bitcast(builder.shl(builder.zext(values, words), words([16] * lanes.width)), lanes.vector)

    return lanes(memory, types.int64, width), emit


@intrinsic
def store(_: Any, memory: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        builder.store(operands[2], _address(context, builder, memory, operands[0], operands[1], lanes.vector), align=4)

    return types.none(memory, types.int64, lanes), emit


@intrinsic
def prefetch(_: Any, memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        address = _address(context, builder, memory, operands[0], operands[1], ir.IntType(8))
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, into the nearest cache, as data

    return types.none(memory, types.int64), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        signature, flags = ir.FunctionType(_FLOAT, [_FLOAT, left.vector]), ["reassoc", "contract"]
        total = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.fadd.v{left.width}f32")
        return builder.call(total, [_FLOAT(-0.0), builder.fmul(*operands, flags=flags)], fastmath=flags)

    return types.float32(left, right), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """total + scale * lanes."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        blank, firsts = lanes.vector(None), ir.VectorType(_INT, lanes.width)(None)
        scales = builder.shuffle_vector(builder.insert_element(blank, operands[1], _INT(0)), blank, firsts)
        return builder.fadd(operands[0], builder.fmul(scales, operands[2], flags=["contract"]), flags=["contract"])

    return lanes(total, types.float32, lanes), emit


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    lanes = Lanes(width.literal_value)
    return lanes(width), lambda *_: lanes.vector(None)


@intrinsic
def from_bits(_: Any, bits: Any) -> Any:
    """The float32 with these bits."""
    return types.float32(types.int32), lambda context, builder, _, operands: builder.bitcast(operands[0], _FLOAT)
