"""The loop for `repacking.py`, on which the time to start from a GGUF file depends."""

from typing import Any

import numpy
from llvmlite import ir
from numba import prange, types
from numba.extending import intrinsic

from lib.model.kernels.compiling import Array, kernel
from lib.model.kernels.vectors import (
    FLOATS,
    INT,
    INTS,
    LANES,
    VECTOR,
    address_of,
    pick,
    read,
    splat,
)


@kernel(parallel=True)
def move_bits(blocks: Array, moves: Array, start: int, out: Array) -> None:
    """Fill `out` with `start`, and flip its bits by those that are moved.

    Args:
        blocks: [matrices, outputs, blocks, bytes]
        moves: [moves, 5]: from which byte, to which number, a shift right, a shift left and a mask.
        out: [matrices, panels, blocks, numbers, LANES]
    """
    for task in prange(len(out) * out.shape[1]):
        matrix, panel = divmod(numpy.int64(task), out.shape[1])
        first, words = panel * LANES, splat(0)
        last = min(LANES, blocks.shape[1] - first) - 1
        for block in range(out.shape[2]):
            for target in range(out.shape[3]):
                for lane in range(LANES):
                    out[matrix, panel, block, target, lane] = start
            for move in range(len(moves)):
                byte, place = moves[move, 0], (matrix, panel, block, moves[move, 1], 0)
                if not move or byte != moves[move - 1, 0]:
                    words = _gather(blocks, (matrix, first, block, byte), blocks.strides[1], last)
                _flip(out, place, words, moves[move, 2], moves[move, 3], moves[move, 4])


@intrinsic
def _gather(_: Any, array: Any, index: Any, stride: Any, last: Any) -> Any:
    """Four bytes for each lane, `stride` apart from `array[index]` on. Lane `last` is repeated."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, (stride, last) = address_of(context, builder, signature, arguments), arguments[2:]
        words = ir.Constant(INTS, None)
        for lane in map(last.type, range(LANES)):
            row = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            word = read(builder, builder.gep(start, [builder.mul(row, stride)]), INT, 1)
            words = builder.insert_element(words, builder.bitcast(word, INT), lane)
        return builder.bitcast(words, FLOATS)

    return VECTOR(array, index, types.intp, types.intp), emit


@intrinsic
def _flip(_: Any, array: Any, index: Any, words: Any, right: Any, left: Any, mask: Any) -> Any:
    """In each lane, `array[index] ^= words >> right << left & mask`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        singles = (builder.bitcast(each, ir.VectorType(INT, 1)) for each in arguments[3:])
        right, left, mask = (pick(builder, each, each, [0] * LANES) for each in singles)
        moved = builder.shl(builder.lshr(builder.bitcast(arguments[2], INTS), right), left)
        address = address_of(context, builder, signature, arguments)
        old = read(builder, address, ir.IntType(array.dtype.bitwidth))
        new = builder.xor(old, builder.trunc(builder.and_(moved, mask), old.type))
        builder.store(new, builder.bitcast(address, old.type.as_pointer()), align=1)

    return types.void(array, index, VECTOR, *[types.uint32] * 3), emit
