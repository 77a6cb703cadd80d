"""Milestone 2: one request, from its prompt to the end of its reply."""

import torch

from .settings import Settings
from .tokenizer import Tokenizer


class Request:
    """Add whatever else your engine has to remember about a request, such as its cache."""

    def __init__(
        self, prompt_ids: list[int], settings: Settings, tokenizer: Tokenizer, end_token_id: int
    ) -> None:
        self.prompt_ids, self.settings = list(prompt_ids), settings
        self.tokenizer, self.end_token_id = tokenizer, end_token_id
        # The checks read these five.
        self.token_ids: list[int] = []  # Of the reply, without the end token.
        self.logprobs: list[float] = []  # For each, the model's own log-probability.
        self.text = ""  # What is safe to show so far. It only ever grows.
        self.finish_reason: str | None = None  # In the end, "stop", "length" or "cancelled".
        self.cached_tokens = 0  # Milestone 6: how much of the prompt the prefix cache had.

    def advance(self, logits: torch.Tensor) -> None:
        """Choose the next token and update the fields above. logits: [vocab_size]"""
        raise NotImplementedError
