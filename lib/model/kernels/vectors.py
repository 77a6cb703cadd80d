"""Teaches numba one new type: a vector of `LANES` floats that lives in the processor's registers.

A compiler finds vector instructions for a simple loop by itself, as chapter 22 shows. With six
sums at once it gives up, so the kernels spell them out. This file is their
dictionary, in the compiler's language, LLVM. You can read them knowing only these docstrings.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from lib.model.kernels.processor import FEATURES
from lib.model.packing import PANEL

LANES = PANEL
_FUSE = ("contract",)  # Lets a product and the sum after it become one instruction.
_FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(INT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def constant(number: int, lanes: int = LANES) -> Any:
    return ir.Constant(ir.VectorType(INT, lanes), [number] * lanes)


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Some lanes of two vectors laid end to end."""
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(INT, len(lanes)), list(lanes))
    )


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(FLOATS, None), number, INT(0))
    return builder.shuffle_vector(first, first, constant(0))


def address_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[index]`, which are the first two arguments. Nothing checks the bounds."""
    (array_type, index_type, *_), (array, index, *_) = signature.args, arguments
    indices = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    places = [context.cast(builder, value, kind, types.intp) for value, kind in indices]
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, places)


def read(builder: Any, address: Any, element: Any, lanes: int = LANES) -> Any:
    return builder.load(
        builder.bitcast(address, ir.VectorType(element, lanes).as_pointer()), align=1
    )


def _write(builder: Any, address: Any, vector: Any, dtype: Any) -> None:
    if dtype == types.uint16:  # The nearest bfloat16, and on a tie the even one.
        bits = builder.bitcast(vector, INTS)
        odd = builder.and_(builder.lshr(bits, constant(16)), constant(1))
        rounded = builder.add(bits, builder.add(odd, constant(0x7FFF)))
        vector = builder.trunc(
            builder.lshr(rounded, constant(16)), ir.VectorType(ir.IntType(16), LANES)
        )
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _widen(builder: Any, address: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return read(builder, address, _FLOAT)
    if dtype == types.uint16:  # A bfloat16 is the top half of a float32.
        bits = builder.zext(read(builder, address, ir.IntType(16)), INTS)
        return builder.bitcast(builder.shl(bits, constant(16)), FLOATS)
    if dtype == types.int16 and FEATURES & {"f16c", "neon"}:  # A float16.
        return builder.fpext(read(builder, address, ir.HalfType()), FLOATS)
    if dtype == types.int16:  # With no instruction for that: move its fields, and rescale.
        bits = builder.shl(builder.sext(read(builder, address, ir.IntType(16)), INTS), constant(13))
        moved = builder.bitcast(builder.and_(bits, constant(~0x70000000)), FLOATS)
        return builder.fmul(moved, ir.Constant(FLOATS, [2.0**112] * LANES))
    return builder.sitofp(builder.sext(read(builder, address, ir.IntType(8)), INTS), FLOATS)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`LANES` numbers from `array[index]` on, as floats, in whichever form they are packed."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(builder, address_of(context, builder, signature, arguments), array.dtype)

    return VECTOR(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `LANES` numbers from `array[index]` on, in float32 or bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _write(
            builder, address_of(context, builder, signature, arguments), arguments[2], array.dtype
        )

    return types.void(array, index, VECTOR), emit


@intrinsic
def load_part(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, near the end of a row: lanes past `count` are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count = address_of(context, builder, signature, arguments), arguments[2]
        result, spare = (cgutils.alloca_once(builder, FLOATS) for _ in range(2))
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                builder.store(_widen(builder, address, array.dtype), result)
            with part:
                builder.store(ir.Constant(FLOATS, None), spare)
                cgutils.raw_memcpy(builder, spare, address, count, array.dtype.bitwidth // 8)
                builder.store(_widen(builder, spare, array.dtype), result)
        return builder.load(result)

    return VECTOR(array, index, types.intp), emit


@intrinsic
def store_part(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """As `store`, near the end of a row: lanes past `count` are dropped."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, count = address_of(context, builder, signature, arguments), arguments[2]
        spare = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES))) as (whole, part):
            with whole:
                _write(builder, address, arguments[3], array.dtype)
            with part:
                _write(builder, spare, arguments[3], array.dtype)
                cgutils.raw_memcpy(builder, address, spare, count, array.dtype.bitwidth // 8)

    return types.void(array, index, types.intp, VECTOR), emit


def _fetch(builder: Any, start: Any, offsets: range) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in offsets:
        line = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [INT(offset)])
        builder.call(function, [line, INT(0), INT(3), INT(1)])  # Data, to read, and soon.


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching what `load` would read, without waiting. It may lie past the array's end."""
    lines = range(0, LANES * array.dtype.bitwidth // 8, 64)  # Memory moves in lines of 64 bytes.

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _fetch(builder, address_of(context, builder, signature, arguments), lines)

    return types.void(array, index), emit


@intrinsic
def read_ahead(_: Any, array: Any, index: Any) -> Any:
    """For a loop that reads memory in order, to call every 256 bytes: fetch 256 from further on.

    Memory gives more when several 4 kB pages are read at once. So while the loop goes through four
    pages one by one, this takes a line from each of the next four.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        here = builder.ptrtoint(address_of(context, builder, signature, arguments), cgutils.intp_t)
        line = builder.lshr(builder.and_(here, here.type(63 * 256)), here.type(2))
        start = builder.or_(builder.and_(here, here.type(-16384)), line)
        _fetch(builder, builder.inttoptr(start, cgutils.voidptr_t), range(16384, 32768, 4096))

    return types.void(array, index), emit


@intrinsic(prefer_literal=True)
def scratch(_: Any, vectors: Any) -> Any:
    """An unfilled array, [vectors, LANES], which lasts until the calling function returns."""
    kind = types.Array(types.float32, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(_FLOAT, vectors.literal_value * LANES)
        room.align = 64
        shape, strides = (
            [cgutils.intp_t(each) for each in sizes]
            for sizes in ((vectors.literal_value, LANES), (4 * LANES, 4))
        )
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array, data=room, shape=shape, strides=strides, itemsize=4, meminfo=None
        )
        return array._getvalue()

    return kind(vectors), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """One number in every lane. In `+`, `-`, `*` and `/` that happens by itself."""
    return VECTOR(number), lambda context, builder, _, given: _as_vector(
        context, builder, given[0], number
    )


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """`splat(array[index])`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = builder.load(address_of(context, builder, signature, arguments))
        return _as_vector(context, builder, number, array.dtype)

    return VECTOR(array, index), emit


def fold(builder: Any, vector: Any, combine: Any, until: int = 1) -> Any:
    """Combine a vector's two halves, again and again, until so many lanes are left."""
    while (lanes := vector.type.count) > until:
        halves = (range(lanes // 2), range(lanes // 2, lanes))
        vector = combine(*(pick(builder, vector, vector, half) for half in halves))
    return vector if until > 1 else builder.extract_element(vector, INT(0))


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), second, first)


@intrinsic
def store_totals(_: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write the sum of the lanes of each of four vectors. Done together, that takes fewer steps."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = LANES // 2
        sums = [fold(builder, each, builder.fadd, lanes) for each in arguments[2:]]
        for width in (1, 2):  # Two vectors become one, in which they take turns in the lanes.
            low = [lane - width + lanes if lane & width else lane for lane in range(lanes)]
            both, pairs = (
                (low, [lane + width for lane in low]),
                zip(sums[::2], sums[1::2], strict=True),
            )
            sums = [builder.fadd(*(pick(builder, *pair, half) for half in both)) for pair in pairs]
        address = address_of(context, builder, signature, arguments)
        _write(builder, address, fold(builder, sums[0], builder.fadd, 4), array.dtype)

    return types.void(array, index, a, b, c, d), emit


@intrinsic
def larger(_: Any, first: Any, second: Any) -> Any:
    """In each lane, the larger of two."""
    return VECTOR(VECTOR, VECTOR), lambda _, builder, __, given: _larger(builder, *given)


@intrinsic
def largest_of_fours(_: Any, vector: Any) -> Any:
    """In lanes 0, 4, 8 and so on, the largest of those lanes. Likewise from lanes 1, 2 and 3."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        four = fold(builder, arguments[0], partial(_larger, builder), 4)
        return pick(builder, four, four, [lane % 4 for lane in range(LANES)])

    return VECTOR(VECTOR), emit


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fold(builder, arguments[0], partial(_larger, builder))

    return types.float32(VECTOR), emit


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e to the power of each lane, to float32's precision from -60 to 60. Below it is 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def floats(number: float) -> Any:
            return ir.Constant(FLOATS, [number] * LANES)

        def times_plus(first: Any, second: Any, third: Any) -> Any:
            return builder.fadd(builder.fmul(first, second, flags=_FUSE), third, flags=_FUSE)

        x = _larger(builder, arguments[0], floats(-60))
        x = builder.select(builder.fcmp_ordered(">", x, floats(60)), floats(60), x)
        # e^x = 2^n * e^r, with n whole and r small. Adding 1.5 * 2^23 rounds n into the low bits.
        rounded = times_plus(x, floats(1 / math.log(2)), floats(1.5 * 2**23))
        n = builder.fsub(rounded, floats(1.5 * 2**23))
        # ln 2 is taken in two parts, as one float32 is too coarse.
        r = times_plus(n, floats(-355 / 512), x)
        r = times_plus(n, floats(355 / 512 - math.log(2)), r)
        series = floats(1 / math.factorial(7))
        for power in reversed(range(7)):
            series = times_plus(series, r, floats(1 / math.factorial(power)))
        exponent = builder.shl(
            builder.add(builder.bitcast(rounded, INTS), constant(127)), constant(23)
        )
        result = builder.fmul(series, builder.bitcast(exponent, FLOATS))
        return builder.select(
            builder.fcmp_ordered("<", arguments[0], floats(-60)), floats(0), result
        )

    return VECTOR(VECTOR), emit


def _define(instruction: str, *operators: Any) -> None:
    def result_type(context: Any) -> Any:
        return lambda left, right: VECTOR if VECTOR in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_as_vector(context, builder, value, kind) for value, kind in pairs]
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    for each in operators:
        type_callable(each)(result_type)
        for kinds in [(_VectorType, types.Any), (types.Number, _VectorType)]:
            lower_builtin(each, *kinds)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
