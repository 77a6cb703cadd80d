"""Loops that numba compiles: a product with 8-bit weights, and attention that reads the pool."""

import sys

import numba
import numpy as np
import torch
from torch import Tensor

if sys.platform == "darwin":  # A second OpenMP beside PyTorch's is reported to crash there.
    numba.config.THREADING_LAYER = "workqueue"
# numba would take a thread for every logical core. Give it only as many as PyTorch has.
numba.config.NUMBA_NUM_THREADS = torch.get_num_threads()

# `fastmath` lets the compiler reorder a sum, without which it could not use vector instructions.
kernel = numba.njit(parallel=True, fastmath=True, nogil=True, cache=True)
Four = tuple[float, float, float, float]
MANY = 48  # From so many tokens on, it pays to widen a matrix once and let PyTorch multiply.


@numba.njit(fastmath=True)
def add_products(sums: Four, x: float, weights: Four) -> Four:
    (a, b, c, d), (p, q, r, s) = sums, weights
    return a + x * p, b + x * q, c + x * r, d + x * s


@kernel
def multiply(hidden: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """hidden: [tokens, inputs]; numbers: int8 [tiles, 4, inputs]; out: [tokens, tiles, 4]

    Four tokens meet four rows at a time. So each number that is loaded is used four times, and
    the sixteen sums can stay in registers.
    """
    tokens, inputs = hidden.shape
    zeros = (np.float32(0), np.float32(0), np.float32(0), np.float32(0))
    for tile in numba.prange(len(numbers)):
        rows = numbers[tile]
        for token in range(0, tokens - 3, 4):
            first = second = third = fourth = zeros
            for i in range(inputs):
                weights = rows[0, i], rows[1, i], rows[2, i], rows[3, i]
                first = add_products(first, hidden[token, i], weights)
                second = add_products(second, hidden[token + 1, i], weights)
                third = add_products(third, hidden[token + 2, i], weights)
                fourth = add_products(fourth, hidden[token + 3, i], weights)
            for offset, sums in enumerate((first, second, third, fourth)):
                out[token + offset, tile] = sums
        for token in range(tokens - tokens % 4, tokens):
            sums = zeros
            for i in range(inputs):
                weights = rows[0, i], rows[1, i], rows[2, i], rows[3, i]
                sums = add_products(sums, hidden[token, i], weights)
            out[token, tile] = sums


class QuantizedMatrix:
    """Each row is whole numbers from -127 to 127, times a scale of its own."""

    def __init__(self, weight: Tensor) -> None:
        """weight: [outputs, inputs], with a multiple of four outputs."""
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-30) / 127
        self.numbers = (weight / self.scales[:, None]).round().to(torch.int8)
        self.tiles = self.numbers.unflatten(0, (-1, 4)).numpy()  # The same memory.

    def __call__(self, hidden: Tensor) -> Tensor:
        if len(hidden) >= MANY:
            return (hidden @ self.numbers.float().T).mul_(self.scales)
        out = np.empty((len(hidden), len(self.tiles), 4), np.float32)
        multiply(hidden.numpy(), self.tiles, out)
        return torch.from_numpy(out).flatten(1).mul_(self.scales)


@kernel
def attend_in_place(
    query: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    tokens: np.ndarray,
    out: np.ndarray,
) -> None:
    """Attention for a few tokens. Each is its row of `query`, and the part of `slots` that it sees.

    query, out: [rows, heads, head_size]; keys, values: [kv_heads, slots, head_size]
    """
    _, heads, size = query.shape
    for task in numba.prange(heads * len(tokens)):
        head, token = task // len(tokens), task % len(tokens)
        row, seen = tokens[token, 0], slots[tokens[token, 1] : tokens[token, 2]]
        shared = head // (heads // len(keys))
        scores = np.empty(len(seen), np.float32)
        for position, slot in enumerate(seen):
            score = np.float32(0)
            for i in range(size):
                score += query[row, head, i] * keys[shared, slot, i]
            scores[position] = score / np.sqrt(np.float32(size))
        highest, total = max(scores), np.float32(0)
        mixed = np.zeros(size, np.float32)
        for position, slot in enumerate(seen):
            weight = np.exp(scores[position] - highest)
            total += weight
            for i in range(size):
                mixed[i] += weight * values[shared, slot, i]
        for i in range(size):
            out[row, head, i] = mixed[i] / total
