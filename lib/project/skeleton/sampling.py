"""Milestone 2: from logits to one token."""

import torch
from torch import Tensor

from .settings import Settings


def sampling(logits: Tensor, *, temperature: float, top_k: int | None, top_p: float) -> Tensor:
    """Probabilities after temperature, then top-k, then top-p, as in chapter 9's exercise.

    logits: [..., vocab_size]; returns [..., vocab_size]. A temperature of 0 is greedy.
    """
    raise NotImplementedError


def choose(logits: Tensor, settings: Settings, generator: torch.Generator) -> int:
    """Draw one token, with no randomness but `generator`'s. logits: [vocab_size]"""
    raise NotImplementedError
