"""Teaches numba to unpack a group of whole numbers, and to multiply it by int8 activations.

Processors multiply bytes four at a time: a *quad* of weights meets a quad of activations, and the
sum of the four products goes to one 32-bit lane. Each family of processors spells that in its own
way, and all give exactly the same integers. As in `vectors.py`, the docstrings are all you need.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from lib.model.kernels.processor import FEATURES
from lib.model.kernels.vectors import (
    FLOATS,
    INT,
    INTS,
    LANES,
    VECTOR,
    address_of,
    constant,
    fold,
    pick,
    read,
)
from lib.model.rounded import fields

_BYTE, _SHORT = ir.IntType(8), ir.IntType(16)
_KINDS = {"avx512vnni": "VNNI", "avxvnni": "VNNI", "avx2": "AVX2", "dotprod": "Arm"}
INSTRUCTIONS = next((kind for feature, kind in _KINDS.items() if feature in FEATURES), "plain")
_WIDE = "avx512bw" in FEATURES
_REGISTER = 4 if INSTRUCTIONS in ("Arm", "plain") else 16 if _WIDE else 8  # In lanes.


def taken_off(bits: int) -> int:
    """What `unpack` subtracts from each number. Only VNNI can multiply whole unsigned bytes."""
    return 128 if bits == 8 and INSTRUCTIONS != "VNNI" else 0


class _GroupType(types.Type):
    def __init__(self, bits: int, quads: int) -> None:
        self.bits, self.quads = bits, quads
        super().__init__(name=f"Group({bits}, {quads})")


@register_model(_GroupType)
class _GroupModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _GroupType) -> None:
        super().__init__(manager, kind, ir.ArrayType(INTS, kind.quads))


@intrinsic(prefer_literal=True)
def unpack(_: Any, numbers: Any, index: Any, bits: Any, size: Any) -> Any:
    """The group of `size` rows at `numbers[index]`, with a byte for each number, in registers."""
    kind = _GroupType(bits.literal_value, size.literal_value // 4)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        group = ir.Constant(ir.ArrayType(INTS, kind.quads), None)
        for quad in range(kind.quads):
            value = constant(taken_off(kind.bits) * 0x01010101)
            for word, shift, mask, place in fields(kind.bits, kind.quads, quad):
                field = read(builder, builder.gep(address, [INT(word * LANES)]), INT)
                field = builder.and_(builder.lshr(field, constant(shift)), constant(mask))
                value = builder.xor(value, builder.shl(field, constant(place)))
            group = builder.insert_value(group, value, quad)
        return group

    return kind(numbers, index, bits, size), emit


@intrinsic
def dot(_: Any, group: Any, activations: Any, index: Any) -> Any:
    """For each column of `group`, its dot product with the int8 at `activations[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = signature.replace(args=signature.args[1:])
        address = address_of(context, builder, place, arguments[1:])
        quads = range(group.quads)
        if INSTRUCTIONS == "Arm":  # Its instruction can pick a quad out of a register.
            row = read(builder, address, INT, group.quads)
            given = [pick(builder, row, row, [quad] * _REGISTER) for quad in quads]
        else:
            address = builder.bitcast(address, INT.as_pointer())
            singles = [read(builder, builder.gep(address, [INT(quad)]), INT, 1) for quad in quads]
            given = [pick(builder, single, single, [0] * _REGISTER) for single in singles]
        rows, sums = [builder.extract_value(arguments[0], quad) for quad in quads], []
        for first in range(0, LANES, _REGISTER):
            weights = [pick(builder, row, row, range(first, first + _REGISTER)) for row in rows]
            sums.append(
                _DOTS[INSTRUCTIONS](builder, [*zip(weights, given, strict=True)], group.bits)
            )
        while len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=True)
            sums = [pick(builder, *pair, range(2 * sums[0].type.count)) for pair in pairs]
        return builder.sitofp(sums[0], FLOATS)

    return VECTOR(group, activations, index), emit


@intrinsic(prefer_literal=True)
def round_group(_: Any, floats: Any, index: Any, size: Any, whole: Any, place: Any) -> Any:
    """Round `size` floats from `floats[index]` on into `whole[place]` on, the largest to ±127.

    Returns the step that 1 stands for, and the sum of the whole numbers.
    """
    lanes, single = size.literal_value, ir.FloatType()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(first: Any, second: Any) -> Any:
            return builder.select(builder.icmp_signed("<", first, second), second, first)

        def repeated(number: Any) -> Any:
            vector = builder.bitcast(number, ir.VectorType(single, 1))
            return pick(builder, vector, vector, [0] * lanes)

        given = read(builder, address_of(context, builder, signature, arguments), single, lanes)
        # Without their signs, floats are in the order of their bits, and NaN comes out on top.
        as_bits = builder.bitcast(given, ir.VectorType(INT, lanes))
        top = fold(builder, builder.and_(as_bits, constant(2**31 - 1, lanes)), larger)
        top = builder.bitcast(larger(top, INT(2**26)), single)  # Never 0, since we divide by it.
        scaled = builder.fmul(given, repeated(builder.fdiv(single(127), top)))
        # Adding 1.5 * 2^23 leaves the nearest whole number in a float's lowest bits.
        moved = builder.fadd(scaled, repeated(single(1.5 * 2**23)))
        numbers = builder.sub(builder.bitcast(moved, as_bits.type), constant(0x4B400000, lanes))
        target = address_of(
            context, builder, signature.replace(args=signature.args[3:]), arguments[3:]
        )
        small = builder.trunc(numbers, ir.VectorType(_BYTE, lanes))
        builder.store(small, builder.bitcast(target, small.type.as_pointer()), align=1)
        total = builder.sitofp(fold(builder, numbers, builder.add), single)
        results = builder.fmul(top, single(1 / 127)), total
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float32, 2)(floats, index, size, whole, place), emit


def _of(element: Any) -> Any:
    return ir.VectorType(element, 32 * _REGISTER // element.width)


def _call(builder: Any, name: str, result: Any, elements: list[Any], *operands: Any) -> Any:
    """One instruction, which sees each register as a vector of its own type of element."""
    kind = ir.FunctionType(_of(result), [*map(_of, elements)])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, [*map(builder.bitcast, operands, kind.args)])


def _vnni(builder: Any, pairs: list[Any], bits: int) -> Any:
    name = f"x86.avx512.vpdpbusd.{32 * _REGISTER}"
    sums = [constant(0, _REGISTER)] * (len(pairs) // 4)  # Each step waits for the last of its sum.
    for index, pair in enumerate(pairs):
        sums[index // 4] = _call(builder, name, INT, [INT] * 3, sums[index // 4], *pair)
    return reduce(builder.add, sums)


def _arm(builder: Any, pairs: list[Any], bits: int) -> Any:
    sums, name = constant(0, _REGISTER), "aarch64.neon.sdot.v4i32.v16i8"
    for pair in pairs:
        sums = _call(builder, name, INT, [INT, _BYTE, _BYTE], sums, *pair)
    return sums


def _avx2(builder: Any, pairs: list[Any], bits: int) -> Any:
    """Two steps: products are added in pairs to make 16 bits, and those in pairs to make 32."""
    spelling = "x86.avx512.{}.512" if _WIDE else "x86.avx2.{}"
    first, second = ("pmaddubs.w", "pmaddw.d") if _WIDE else ("pmadd.ub.sw", "pmadd.wd")
    shorts = []
    for pair in pairs:
        weights, given = (builder.bitcast(each, _of(_BYTE)) for each in pair)
        if bits == 8:  # The weights must be unsigned, so the activations take their signs.
            negative = builder.icmp_signed("<", weights, weights.type(None))
            if _WIDE:
                given = builder.select(negative, builder.neg(given), given)
            else:
                given = _call(builder, "x86.avx2.psign.b", _BYTE, [_BYTE] * 2, given, weights)
            weights = builder.select(negative, builder.neg(weights), weights)
        shorts.append(_call(builder, spelling.format(first), _SHORT, [_BYTE] * 2, weights, given))
    fit = 32767 // (2 * 127 * min(2**bits - 1, 128))  # So many can be added in 16 bits.
    runs = [reduce(builder.add, shorts[start : start + fit]) for start in range(0, len(pairs), fit)]
    ones = constant(0x00010001, _REGISTER)
    wide = [_call(builder, spelling.format(second), INT, [_SHORT] * 2, run, ones) for run in runs]
    return reduce(builder.add, wide)


def _plain(builder: Any, pairs: list[Any], bits: int) -> Any:
    """Any other processor: byte by byte, in whatever instructions the compiler finds."""

    def byte(quads: Any, which: int) -> Any:
        on_top = builder.shl(quads, constant(24 - 8 * which, _REGISTER))
        return builder.ashr(on_top, constant(24, _REGISTER))

    products = [builder.mul(byte(a, i), byte(b, i)) for a, b in pairs for i in range(4)]
    return reduce(builder.add, products)


_DOTS = {"VNNI": _vnni, "AVX2": _avx2, "Arm": _arm, "plain": _plain}
