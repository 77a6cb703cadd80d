"""Attention straight from the cache, a tile of keys at a time, with chapter 13's online softmax.

Both kernels take a row of tokens as a `Batch` describes it. Request r has those from `starts[r]` to
`starts[r + 1]`, and `positions` is [tokens]. One layer's `keys` and `values` are
[kv_heads, slots, head_size], and `slots[request, position]` says where each token's are.
"""

import math
from functools import cache
from typing import Any

import numpy
from numba import prange

from lib.model.kernels.compiling import Array, kernel, part
from lib.model.kernels.vectors import (
    LANES,
    exp,
    largest,
    load,
    load_part,
    prefetch,
    scratch,
    splat,
    spread,
    store,
    store_part,
    total,
)

RUN = 8  # Tokens that share each tile of keys while it is in the first cache.


@kernel()
def rotate_and_store(
    qkv: Array,
    cos: Array,
    sin: Array,
    keys: Array,
    values: Array,
    slots: Array,
    starts: Array,
    positions: Array,
    query: Array,
) -> None:
    """Apply RoPE, and part `qkv`, [tokens, all heads, head_size], between `query` and the cache.

    `cos` and `sin` are [tokens, head_size / 2], or empty in a layer without RoPE.
    """
    heads, kv_heads, pairs = query.shape[1], len(keys), cos.shape[1]
    for request in range(len(slots)):
        for token in range(starts[request], starts[request + 1]):
            slot = slots[request, positions[token]]
            for head in range(heads + kv_heads):
                old = qkv[token, head]
                new = query[token, head] if head < heads else keys[head - heads, slot]
                for pair in range(pairs):
                    x, y = old[pair], old[pairs + pair]
                    new[pair] = x * cos[token, pair] - y * sin[token, pair]
                    new[pairs + pair] = x * sin[token, pair] + y * cos[token, pair]
                for column in range(2 * pairs, len(old)):
                    new[column] = old[column]
            for head in range(kv_heads):
                for column in range(qkv.shape[2]):
                    values[head, slot, column] = qkv[token, heads + kv_heads + head, column]


def attention_kernel(head_size: int) -> Any:
    """A head of a usual size gets a kernel of its own, in which the short loops are unrolled."""
    return _attention_kernel(head_size if head_size % 32 == 0 else 0)


@cache
def _attention_kernel(fixed_size: int) -> Any:
    @kernel(parallel=True, name=str(fixed_size))
    def attend(
        query: Array,
        keys: Array,
        values: Array,
        slots: Array,
        starts: Array,
        positions: Array,
        scale: float,
        window: int,
        threads: int,
        out: Array,
    ) -> None:
        """Fill `out`, which like `query` is [tokens, heads, head_size]."""
        heads, share = out.shape[1], out.shape[1] // len(keys)
        for thread in prange(threads):
            state, turn = numpy.empty((2, RUN, share), numpy.float32), numpy.int64(thread)
            for request in range(len(slots)):
                for first in range(starts[request], starts[request + 1], RUN):
                    # Each thread takes some of the heads. The shares move round, to even out.
                    turn = (turn + 1) % threads
                    head, end = heads * turn // threads, heads * (turn + 1) // threads
                    places = positions[first : min(first + RUN, starts[request + 1])]
                    while head < end:
                        kv_head = head // share
                        count = min(end, (kv_head + 1) * share) - head
                        own = keys[kv_head], values[kv_head], slots[request]
                        rule = numpy.float32(scale), window, fixed_size or out.shape[2]
                        _one_run(query[first:], own, places, head, count, rule, state, out[first:])
                        head += count

    return attend


@part
def _one_run(
    queries: Array,
    cache: Any,
    positions: Array,
    first_head: int,
    heads: int,
    rule: Any,
    state: Array,
    out: Array,
) -> None:
    """Some consecutive tokens of one sequence, in some query heads that share one key head."""
    (keys, values, slots), (scale, window, head_size) = cache, rule
    scores, highest, total_weight = scratch(1)[0], state[0], state[1]
    for token in range(len(positions)):
        for head in range(heads):
            highest[token, head], total_weight[token, head] = -1e38, 0
            for column in range(0, head_size, LANES):
                store_part(out, (token, first_head + head, column), head_size - column, splat(0))

    # Decode waits for memory, so it fetches the next tile early. Slots mostly follow one another.
    ahead = len(positions) == 1
    oldest = max(0, positions[0] - window + 1)
    for tile in range(oldest - oldest % LANES, positions[-1] + 1, LANES):
        for token in range(len(positions)):
            start = max(tile, positions[token] - window + 1)
            seen = slots[start : min(tile + LANES, positions[token] + 1)]
            for head in range(heads if len(seen) else 0):
                _score(queries[token, first_head + head], keys, seen, head_size, ahead, scores)
                scaled = load(scores, (0,)) * scale
                new_highest = max(highest[token, head], largest(scaled))
                correction = numpy.exp(highest[token, head] - new_highest)
                weights = exp(scaled - new_highest)
                highest[token, head] = new_highest
                total_weight[token, head] = total_weight[token, head] * correction + total(weights)
                store(scores, (0,), weights)
                _mix(
                    scores,
                    values,
                    seen,
                    head_size,
                    ahead,
                    correction,
                    out[token, first_head + head],
                )

    for token in range(len(positions)):
        for head in range(heads):
            for column in range(0, head_size, LANES):
                place, left = (token, first_head + head, column), head_size - column
                store_part(
                    out, place, left, load_part(out, place, left) / total_weight[token, head]
                )


@part
def _score(query: Array, keys: Array, seen: Array, size: int, ahead: bool, scores: Array) -> None:
    """The dot product of `query` with the key in each slot of `seen`, and then minus infinity."""
    store(scores, (0,), splat(-math.inf))
    start = load_part(query, (0,), size)
    for index, slot in enumerate(seen):
        if ahead:
            prefetch(keys, (slot + LANES, 0))
        products = start * load_part(keys, (slot, 0), size)
        for column in range(LANES, size, LANES):
            left = size - column
            products += load_part(query, (column,), left) * load_part(keys, (slot, column), left)
        scores[index] = total(products)


@part
def _mix(
    weights: Array, values: Array, seen: Array, size: int, ahead: bool, kept: float, out: Array
) -> None:
    """Scale `out` by `kept`, and add the weighted values in the slots of `seen`."""
    for column in range(0, size, LANES):
        left = size - column
        # Two sums that take turns, since each addition must wait for the last to the same sum.
        first, second = load_part(out, (column,), left) * kept, splat(0)
        for index, slot in enumerate(seen):
            if ahead:
                prefetch(values, (slot + LANES, column))
            share = load_part(values, (slot, column), left) * spread(weights, (index,))
            first, second = second, first + share
        store_part(out, (column,), left, first + second)
