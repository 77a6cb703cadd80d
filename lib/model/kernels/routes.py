"""The steps around a layer's experts: sort the tokens by expert, and bring the results together."""

import numpy

from lib.model.kernels.compiling import Array, kernel


@kernel()
def choose(scores: Array, chosen: int) -> tuple[Array, Array, Array]:
    """The `routing` stage on the router's `scores`, [tokens, experts].

    Returns the expert, the token and the share of each choice, in the order of the experts.
    """
    tokens, experts = scores.shape
    shares = numpy.empty((tokens, experts), numpy.float32)
    picked = numpy.empty((tokens, experts), numpy.bool_)
    for token in range(tokens):
        highest, total = scores[token, 0], numpy.float32(0)
        for expert in range(experts):
            highest, picked[token, expert] = max(highest, scores[token, expert]), False
        for _ in range(chosen):
            best = -1
            for expert in range(experts):
                if not picked[token, expert] and (
                    best < 0 or scores[token, expert] > scores[token, best]
                ):
                    best = expert
            picked[token, best], shares[token, best] = (
                True,
                numpy.exp(scores[token, best] - highest),
            )
            total += shares[token, best]
        for expert in range(experts):
            shares[token, expert] /= total

    rows, row = numpy.empty((2, tokens * chosen), numpy.int64), 0
    row_shares = numpy.empty(tokens * chosen, numpy.float32)
    for expert in range(experts):
        for token in range(tokens):
            if picked[token, expert]:
                rows[0, row], rows[1, row], row_shares[row] = expert, token, shares[token, expert]
                row += 1
    return rows[0], rows[1], row_shares


@kernel()
def combine(results: Array, tokens: Array, shares: Array, count: int) -> Array:
    """Add each row of `results`, times its share, to its token's row of [count, width]."""
    out = numpy.zeros((count, results.shape[1]), numpy.float32)
    for row, token in enumerate(tokens):
        for column in range(results.shape[1]):
            out[token, column] += results[row, column] * shares[row]
    return out
