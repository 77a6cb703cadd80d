"""Loops that numba compiles: a product with 8-bit weights, and attention that reads the pool."""

import sys

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

if sys.platform == "darwin":  # A second OpenMP beside PyTorch's is reported to crash there.
    numba.config.THREADING_LAYER = "workqueue"
# numba would take a thread for every logical core. Give it only as many as PyTorch has.
numba.config.NUMBA_NUM_THREADS = torch.get_num_threads()

kernel = numba.njit(parallel=True, fastmath=True, nogil=True, cache=True, error_model="numpy")


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    return torch.rms_norm(hidden, weight.shape, weight, epsilon)


def rope(vectors: Tensor, turns: Tensor) -> Tensor:
    (x, y), (cos, sin) = vectors.chunk(2, dim=-1), turns[:, :, None]
    return torch.cat([x * cos - y * sin, x * sin + y * cos], dim=-1)


@kernel
def multiply(hidden: np.ndarray, numbers: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(numbers)):
        for token in range(len(hidden)):
            total = np.float32(0)
            for i in range(hidden.shape[1]):
                total += hidden[token, i] * np.float32(numbers[row, i])
            out[token, row] = total * scales[row]


class QuantizedMatrix:
    def __init__(self, weight: Tensor) -> None:
        scales = weight.abs().amax(dim=1).clamp(min=1e-30) / 127
        self.numbers = (weight / scales[:, None]).round().to(torch.int8).numpy()
        self.scales = scales.numpy()

    def __call__(self, hidden: Tensor) -> Tensor:
        out = np.empty((len(hidden), len(self.scales)), np.float32)
        multiply(hidden.numpy(), self.numbers, self.scales, out)
        return torch.from_numpy(out)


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
    for task in prange(heads * len(tokens)):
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
