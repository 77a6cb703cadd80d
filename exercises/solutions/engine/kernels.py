"""Weights in 8 bits, and a kernel that multiplies by them in whole numbers."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic
from torch import Tensor

from .compiling import kernel

# The outputs that are worked out side by side. Their sums fill two registers.
PANEL = 32 if "+avx512bw" in codegen.get_host_cpu_features() else 16


@intrinsic(prefer_literal=True)
def panel_sums(_: Any, whole: Any, panel: Any, sums: Any, count: Any) -> Any:
    """`sums[:count] = whole[:count] @ panel`, spelled out in vectors for the compiler, LLVM.

    Each lane multiplies two inputs by two weights and adds both products, which x86 processors do
    in one instruction. Each weight that is loaded serves `count` tokens.
    whole: int16 [tokens, pairs, 2]; panel: int8 [pairs, PANEL, 2]; sums: int32 [tokens, PANEL]
    """
    int32, both = ir.IntType(32), ir.VectorType(ir.IntType(32), 2 * PANEL)

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        def address(argument: int, index: Any, bits: int, lanes: int) -> Any:
            array = context.make_array(signature.args[argument])(context, code, arguments[argument])
            vectors = code.bitcast(array.data, ir.VectorType(ir.IntType(bits), lanes).as_pointer())
            return code.gep(vectors, [index])

        def pick(vector: Any, lanes: list[int]) -> Any:
            return code.shuffle_vector(vector, vector, ir.VectorType(int32, len(lanes))(lanes))

        pairs = code.extract_value(context.make_array(panel)(context, code, arguments[1]).shape, 0)
        zeros = ir.VectorType(int32, PANEL)(None)
        totals = [cgutils.alloca_once_value(code, zeros) for _ in range(count.literal_value)]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range(code, pairs) as pair:
            ahead = address(1, code.add(pair.index, pairs), 8, 2 * PANEL)  # In the next panel.
            code.call(prefetch, [code.bitcast(ahead, kind.args[0]), int32(0), int32(2), int32(1)])
            weights = code.sext(code.load(address(1, pair.index, 8, 2 * PANEL), align=1), both)
            for token, total in enumerate(totals):
                place = code.add(code.mul(pairs, pairs.type(token)), pair.index)
                inputs = pick(code.load(address(0, place, 16, 2), align=2), [0, 1] * PANEL)
                products = code.mul(code.sext(inputs, both), weights)
                even, odd = (pick(products, [*range(n, 2 * PANEL, 2)]) for n in (0, 1))
                code.store(code.add(code.load(total), code.add(even, odd)), total)
        for token, total in enumerate(totals):
            code.store(code.load(total), address(2, int32(token), 32, PANEL), align=4)

    return numba.void(whole, panel, sums, count), emit


@numba.njit(fastmath=True, error_model="numpy")
def round_inputs(inputs: np.ndarray, whole: np.ndarray) -> np.float32:
    """Fill `whole`, and return what 1 stands for. It has 16 bits, as a few inputs are huge."""
    top = np.float32(min(2**15 - 1, (2**31 - 1) // (127 * len(inputs))))  # So no sum overflows.
    # Without their signs, floats are in the same order as their bits, which are quicker to compare.
    bits, largest = inputs.view(np.uint32), np.float32(1e-30).view(np.uint32)
    for i in range(len(inputs)):
        largest = max(largest, np.uint32(bits[i] & 0x7FFFFFFF))
    step = np.uint32(largest).view(np.float32) / top
    for i in range(len(inputs)):
        whole[i] = np.rint(inputs[i] / step)
    return step


@kernel
def multiply(hidden: np.ndarray, panels: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """hidden: [tokens, inputs]; scales: [panels, PANEL]; out: [tokens, panels, PANEL]"""
    tokens = len(hidden)
    whole, steps = np.empty(hidden.shape, np.int16), np.empty(tokens, np.float32)
    for token in numba.prange(tokens):
        steps[token] = round_inputs(hidden[token], whole[token])
    for panel in numba.prange(len(panels)):
        sums, first = np.empty((6, PANEL), np.int32), 0
        while first < tokens:  # The sums of six tokens are as many as the registers hold.
            count = 6 if tokens - first >= 6 else 3 if tokens - first >= 3 else 1
            if count == 6:
                panel_sums(whole[first:], panels[panel], sums, 6)
            elif count == 3:
                panel_sums(whole[first:], panels[panel], sums, 3)
            else:
                panel_sums(whole[first:], panels[panel], sums, 1)
            for row in range(count):
                for lane in range(PANEL):
                    scale = scales[panel, lane] * steps[first + row]
                    out[first + row, panel, lane] = np.float32(sums[row, lane]) * scale
            first += count


class QuantizedMatrix:
    """Each output's weights are whole numbers from -127 to 127, times a scale of its own."""

    def __init__(self, weight: Tensor) -> None:
        """weight: [outputs, inputs]"""
        scales = weight.abs().amax(dim=1).clamp(min=1e-30) / 127
        numbers = (weight / scales[:, None]).round().to(torch.int8)
        in_pairs = numbers.view(len(weight) // PANEL, PANEL, -1, 2).transpose(1, 2)
        self.panels, self.scales = in_pairs.contiguous(), scales.view(-1, PANEL)

    def __call__(self, hidden: Tensor) -> Tensor:
        out = torch.empty(len(hidden), *self.scales.shape)
        multiply(hidden, self.panels, self.scales, out)
        return out.flatten(1)
