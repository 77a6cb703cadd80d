"""Attention straight from the cache, a tile of keys at a time, with chapter 13's online softmax.

It takes a row of tokens as a `Batch` describes it: `tokens[0]` has each one's request, and
`tokens[1]` its position there. One layer's `keys` and `values` are [kv_heads, slots, head_size],
and `slots[request, position]` says where each token's are.

Tiles begin at fixed positions, so a token adds up the same numbers in the same order in any batch.
"""

import math
from functools import cache
from typing import Any

import numpy
from numba import prange

from lib.model.kernels.compiling import Array, kernel, part
from lib.model.kernels.tasks import cut_into_runs, new_counters, next_task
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
    totals,
)

RUN = 16  # Tokens that share each tile of keys while it is in the first cache.
# One token with few key heads would leave threads idle, so each head's keys are dealt out to two
# tasks, a stretch at a time. Their results are merged as two tiles' would be.
PARTS, STRETCH = 2, 64


def attention_kernel(head_size: int) -> Any:
    return _attention_kernel(-(-head_size // LANES))


@cache
def _attention_kernel(vectors: int) -> Any:
    """For heads of so many vectors. With that a constant, the short loops are unrolled."""
    tile_vectors = LANES * vectors

    @kernel(parallel=True, name=str(vectors))
    def attend(
        qkv: Array,
        rotation: Array,
        keys: Array,
        values: Array,
        slots: Array,
        tokens: Array,
        scale: float,
        window: int,
        threads: int,
        out: Array,
    ) -> None:
        """RoPE, the write to the cache, and attention.

        Args:
            qkv: [tokens, (heads + 2 * kv_heads) * head_size]
            rotation: [2, tokens, head_size / 2], the cosines and the sines. Without RoPE, empty.
            out: [tokens, heads * head_size]
        """
        (requests, positions), (kv_heads, _, size) = (tokens[0], tokens[1]), keys.shape
        heads = out.shape[1] // size
        if qkv.shape != (len(positions), (heads + 2 * kv_heads) * size):
            raise ValueError("The shapes do not fit.")  # Nothing below checks an index.
        queries = numpy.empty((len(qkv), heads + kv_heads, vectors * LANES), numpy.float32)
        _rotate_and_store(qkv, rotation, keys, values, slots, requests, positions, queries)

        # For each part: the weighted sum of values, and the highest score and the sum of weights.
        mixed = numpy.empty((len(qkv), heads, PARTS, vectors * LANES), numpy.float32)
        softmax = numpy.empty((len(qkv), heads, PARTS, 2), numpy.float32)
        runs, counters = cut_into_runs(len(qkv), requests, RUN), new_counters(threads)
        share, tasks = heads // kv_heads, kv_heads * len(runs) * PARTS
        for thread in prange(threads):
            tiles = scratch(tile_vectors), scratch(tile_vectors), scratch(LANES), scratch(1)
            for _ in range(tasks):
                task = next_task(counters, thread, tasks)
                if task < 0:
                    break
                kv_head, run = divmod(task // PARTS, len(runs))
                own, first, count = slots[runs[run, 0]], runs[run, 1], runs[run, 2]
                rows = first, first + count, kv_head * share, (kv_head + 1) * share, task % PARTS
                stored, rule = (keys[kv_head], values[kv_head], own), (scale, window, vectors)
                _one_task(queries, positions, rows, stored, rule, tiles, mixed, softmax)
        _merge(mixed, softmax, size, out)

    return attend


@part
def _rotate_and_store(
    qkv: Array,
    rotation: Array,
    keys: Array,
    values: Array,
    slots: Array,
    requests: Array,
    positions: Array,
    turned: Array,
) -> None:
    """`turned` gets the queries and keys, [tokens, their heads, head_size filled up with zeros]."""
    (kv_heads, _, size), pairs = keys.shape, rotation.shape[2]
    both = turned.shape[1]
    for token in range(len(qkv)):
        for head in range(both):
            for column in range(0, size, LANES):
                given = load_part(qkv, (token, head * size + column), size - column)
                store(turned, (token, head, column), given)
            for pair in range(0, pairs, LANES):
                left, first, second = pairs - pair, (token, head, pair), (token, head, pairs + pair)
                x, y = load_part(turned, first, left), load_part(turned, second, left)
                cos = load_part(rotation, (0, token, pair), left)
                sin = load_part(rotation, (1, token, pair), left)
                store_part(turned, first, left, x * cos - y * sin)
                store_part(turned, second, left, x * sin + y * cos)
        slot = slots[requests[token], positions[token]]
        for head in range(kv_heads):
            for column in range(0, size, LANES):
                place, left = (head, slot, column), size - column
                store_part(keys, place, left, load(turned, (token, both - kv_heads + head, column)))
                value = load_part(qkv, (token, (both + head) * size + column), left)
                store_part(values, place, left, value)


@part
def _one_task(
    queries: Array,
    positions: Array,
    rows: Any,
    stored: Any,
    rule: Any,
    tiles: Any,
    mixed: Array,
    softmax: Array,
) -> None:
    """Some consecutive tokens of one request, in the query heads that share one key head."""
    (first, end, first_head, end_head, which), (scale, window, vectors) = rows, rule
    (keys, values, slots), (key_tile, value_tile, products, weights) = stored, tiles
    for token in range(first, end):
        for head in range(first_head, end_head):
            softmax[token, head, which, 0], softmax[token, head, which, 1] = -1e38, 0
            for vector in range(vectors):
                store(mixed, (token, head, which, vector * LANES), splat(0))

    oldest, newest = max(0, positions[first] - window + 1), positions[end - 1]
    for tile in range(oldest - oldest % LANES, newest + 1, LANES):
        if tile // STRETCH % PARTS != which:
            continue
        ahead = LANES if (tile + LANES) % STRETCH else LANES + (PARTS - 1) * STRETCH
        for position in range(max(tile, oldest), min(tile + LANES, newest + 1)):
            slot, next_slot = slots[position], slots[min(position + ahead, newest)]
            for vector in range(vectors):
                row, column = ((position - tile) * vectors + vector, 0), vector * LANES
                store(key_tile, row, load_part(keys, (slot, column), keys.shape[1] - column))
                store(value_tile, row, load_part(values, (slot, column), keys.shape[1] - column))
                prefetch(keys, (next_slot, column))
                prefetch(values, (next_slot, column))

        for token in range(first, end):
            low = max(0, positions[token] - window + 1 - tile)
            high = min(LANES, positions[token] + 1 - tile)
            for head in range(first_head, end_head if low < high else 0):
                _score(queries[token, head], key_tile, low, high, vectors, products)
                scores = totals(products) * scale
                before = softmax[token, head, which, 0]
                highest = max(before, largest(scores))
                kept = numpy.exp(before - highest) if highest > before else numpy.float32(1)
                store(weights, (0, 0), exp(scores - highest))
                so_far = softmax[token, head, which, 1] * kept + total(load(weights, (0, 0)))
                softmax[token, head, which, 0], softmax[token, head, which, 1] = highest, so_far
                _mix(weights, value_tile, low, high, vectors, kept, mixed[token, head, which])


@part
def _score(query: Array, keys: Array, low: int, high: int, vectors: int, products: Array) -> None:
    """For each key of a tile, a vector whose total is its score. Hidden keys get minus infinity."""
    for key in range(low, high):
        sums = load(query, (0,)) * load(keys, (key * vectors, 0))
        for vector in range(1, vectors):
            sums += load(query, (vector * LANES,)) * load(keys, (key * vectors + vector, 0))
        store(products, (key, 0), sums)
    for key in range(low):
        store(products, (key, 0), splat(-math.inf))
    for key in range(high, LANES):
        store(products, (key, 0), splat(-math.inf))


@part
def _mix(
    weights: Array, values: Array, low: int, high: int, vectors: int, kept: float, out: Array
) -> None:
    """Scale `out` by `kept`, and add a tile's weighted values."""
    # An addition must wait for the last to the same sum, so four sums are kept going at once: two
    # vectors of the head, each for every other key. An odd vector out is simply done twice.
    for left in range(0, vectors, 2):
        right = min(left + 1, vectors - 1)
        a, b = load(out, (left * LANES,)) * kept, load(out, (right * LANES,)) * kept
        c = d = splat(0)
        for key in range(low, high):
            weight, row = spread(weights, (0, key)), key * vectors
            a, c = c, a + weight * load(values, (row + left, 0))
            b, d = d, b + weight * load(values, (row + right, 0))
        store(out, (left * LANES,), a + c)
        store(out, (right * LANES,), b + d)


@part
def _merge(mixed: Array, softmax: Array, size: int, out: Array) -> None:
    for token in range(len(mixed)):
        for head in range(mixed.shape[1]):
            own = softmax[token, head]
            highest = max(own[0, 0], own[1, 0])
            first, second = numpy.exp(own[0, 0] - highest), numpy.exp(own[1, 0] - highest)
            weight = first * own[0, 1] + second * own[1, 1]
            for column in range(0, size, LANES):
                both = load(mixed, (token, head, 0, column)) * (first / weight)
                both += load(mixed, (token, head, 1, column)) * (second / weight)
                store_part(out, (token, head * size + column), size - column, both)
