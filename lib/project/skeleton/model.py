"""Milestone 1: the forward pass of a Llama model.

The first four functions are those of the exercises in chapters 4 to 6. If you did them, `project
start` put your answers in answers.py, so that `from .answers import rope` can replace one here.
"""

from pathlib import Path

import torch
from torch import Tensor

from .checkpoint import read_config, read_weights


def rms_norm(hidden: Tensor, weight: Tensor, *, epsilon: float) -> Tensor:
    """Give each vector a root mean square of 1, and then multiply it by `weight`.

    hidden: [..., width]; weight: [width]; returns [..., width]
    """
    raise NotImplementedError


def rope(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of a head's numbers. Number i is paired with number i + head_size / 2.

    vectors: [batch, heads, tokens, head_size]; cos, sin: [batch, 1, tokens, head_size / 2]
    """
    raise NotImplementedError


def attention(
    query: Tensor, key: Tensor, value: Tensor, *, query_positions: Tensor, scale: float
) -> Tensor:
    """Each query averages the values of the keys at or before its position. Key k is at position k.

    query: [batch, heads, queries, head_size]; key, value: [batch, kv_heads, keys, head_size];
    query_positions: [batch, queries]; returns [batch, heads, queries, head_size]
    """
    raise NotImplementedError


def gated_feed_forward(hidden: Tensor, weight_in: Tensor, weight_out: Tensor) -> Tensor:
    """The MLP. The first half of `weight_in`'s columns is the gate, which goes through SiLU.

    hidden: [..., width]; weight_in: [width, 2 * inner_width]; weight_out: [inner_width, width]
    """
    raise NotImplementedError


class Model:
    def __init__(self, folder: Path, quantize: bool = False) -> None:
        """`quantize` is for milestone 8. Until then, ignore it."""
        self.config = read_config(folder)
        # Take out of this what you need, in whatever arrangement suits your forward pass.
        self.weights = read_weights(folder)

    @torch.no_grad()
    def logits(self, token_ids: list[int]) -> Tensor:
        """A score for every token that could follow each of these. Returns [tokens, vocab_size].

        It keeps nothing from one call to the next. From milestone 3 on, you will want a `forward`
        method that takes a cache, and this one can then call it with an empty one.
        """
        raise NotImplementedError
