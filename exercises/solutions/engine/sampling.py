"""From logits to one token."""

import torch
from torch import Tensor

from .settings import Settings


def choose(logits: Tensor, settings: Settings, generator: torch.Generator) -> int:
    """Draw one token, with no randomness but `generator`'s. logits: [vocab_size]"""
    if settings.temperature < 1e-5:  # Dividing by less could overflow, and would change nothing.
        return int(logits.argmax())
    token_ids = torch.arange(len(logits))
    if settings.top_k or settings.top_p < 1:  # Sorting is slow, so we do it only if we must.
        logits, token_ids = logits.topk(min(settings.top_k or len(logits), len(logits)))
    probabilities = (logits / settings.temperature).softmax(dim=0)
    if settings.top_p < 1:
        total_before = probabilities.cumsum(dim=0) - probabilities
        probabilities[1:][total_before[1:] >= settings.top_p] = 0
    return int(token_ids[torch.multinomial(probabilities, 1, generator=generator)])
