"""Attention for tokens that are being written. It reads the pool where it lies, with no copy."""

import numba
import numpy as np

from .compiling import kernel


@numba.njit(fastmath=True, error_model="numpy")
def attend_one(
    query: np.ndarray, keys: np.ndarray, values: np.ndarray, seen: np.ndarray, out: np.ndarray
) -> None:
    """query, out: [heads, head_size]; keys, values: [slots, head_size]; seen: which slots."""
    heads, size = query.shape
    weights = np.empty((heads, len(seen)), np.float32)
    for position in range(len(seen)):
        for head in range(heads):
            score = np.float32(0)
            for i in range(size):
                score += query[head, i] * keys[seen[position], i]
            weights[head, position] = score / np.sqrt(np.float32(size))
    for scores in weights:
        scores[:] = np.exp(scores - scores.max())
        scores /= scores.sum()
    out[:] = 0
    for position in range(len(seen)):
        slot = seen[position]
        for head in range(heads):
            weight = weights[head, position]
            for i in range(size):
                out[head, i] += weight * values[slot, i]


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
    group = query.shape[1] // len(keys)
    for task in numba.prange(len(keys) * len(tokens)):
        shared, token = task // len(tokens), task % len(tokens)
        row, seen = tokens[token, 0], slots[tokens[token, 1] : tokens[token, 2]]
        heads = slice(shared * group, (shared + 1) * group)  # They share one reading of the pool.
        attend_one(query[row, heads], keys[shared], values[shared], seen, out[row, heads])
