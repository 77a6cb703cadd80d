"""Attention for tokens that are being written. It reads the pool where it lies, with no copy."""

import numba
import numpy as np

from .compiling import kernel


@numba.njit(fastmath=True)
def exp(x: np.float32) -> np.float32:
    """For x up to 0. It is exp(x / 64) ** 64 by a short series, as np.exp is not vectorized."""
    t = (x if x > np.float32(-32) else np.float32(-32)) / np.float32(64)
    series = np.float32(1 / 2) + t * (np.float32(1 / 6) + t * np.float32(1 / 24))
    return (np.float32(1) + t + t * t * series) ** 64


@numba.njit(fastmath=True, error_model="numpy", forceinline=True)
def attend_one(
    query: np.ndarray, keys: np.ndarray, values: np.ndarray, seen: np.ndarray, size: int
) -> np.ndarray:
    """query: [heads, size]; keys, values: [slots, size]; seen: which slots. Returns as `query`."""
    heads, scale = len(query), np.float32(size**-0.5)
    weights = np.empty((heads, len(seen)), np.float32)
    highest = np.full(heads, -1e30, np.float32)
    for position, slot in enumerate(seen):
        for head in range(heads):
            score = np.float32(0)
            for i in range(size):
                score += query[head, i] * keys[slot, i]
            weights[head, position] = score
            highest[head] = max(highest[head], score)
    totals, mixed = np.empty((heads, 1), np.float32), np.zeros((heads, size), np.float32)
    for head in range(heads):
        top, total = highest[head], np.float32(0)
        for position in range(len(seen)):
            weights[head, position] = weight = exp((weights[head, position] - top) * scale)
            total += weight
        totals[head] = total
    for position, slot in enumerate(seen):
        for head in range(heads):
            weight = weights[head, position]
            for i in range(size):
                mixed[head, i] += weight * values[slot, i]
    return mixed / totals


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
    group, size = query.shape[1] // len(keys), query.shape[2]
    for task in numba.prange(len(keys) * len(tokens)):
        shared, token = task // len(tokens), task % len(tokens)
        row, seen = tokens[token, 0], slots[tokens[token, 1] : tokens[token, 2]]
        # Keys may come in any order, and memory gives more when it is read in several places.
        whole = len(seen) // 8 * 8
        seen = np.concatenate((seen[:whole].reshape(8, whole // 8).T.ravel(), seen[whole:]))
        heads = slice(shared * group, (shared + 1) * group)  # They share one reading of the pool.
        parts = query[row, heads], keys[shared], values[shared], seen
        # Told the usual size as a constant, the compiler unrolls the inner loops.
        out[row, heads] = attend_one(*parts, 64) if size == 64 else attend_one(*parts, size)
