"""One request, from its prompt to the end of its reply."""

import torch
from torch import Tensor

from .sampling import choose
from .schema import Form
from .settings import Settings
from .tokenizer import Tokenizer


class Request:
    def __init__(
        self, prompt_ids: list[int], settings: Settings, tokenizer: Tokenizer, end_token_id: int
    ) -> None:
        self.prompt_ids, self.settings = list(prompt_ids), settings
        self.tokenizer, self.end_token_id = tokenizer, end_token_id
        self.form = None if settings.schema is None else Form(settings.schema, tokenizer)
        # With a generator of its own, what it draws does not depend on who else is in the batch.
        self.generator = torch.Generator()
        self.generator.manual_seed(
            self.generator.seed() if settings.seed is None else settings.seed
        )

        self.token_ids: list[int] = []  # Of the reply, without the end token.
        self.logprobs: list[float] = []
        self.text = ""  # What is safe to show so far. It only ever grows.
        self.finish_reason: str | None = None

        self.pages: list[int] = []
        self.slots = torch.empty(0)
        self.cached_tokens = 0  # How much of the prompt the prefix cache had.
        self.stored = 0  # How many of `all_ids` have their keys and values in the pool.

    @property
    def all_ids(self) -> list[int]:
        return self.prompt_ids + self.token_ids

    def advance(self, logits: Tensor) -> None:
        """Choose the next token, and see whether it ends the reply. logits: [vocab_size]"""
        allowed = self.form.mask(logits) if self.form else logits
        token_id = choose(allowed, self.settings, self.generator)
        if token_id == self.end_token_id and not self.settings.ignore_eos:
            return self.finish("stop")
        self.token_ids.append(token_id)
        self.logprobs.append(float(logits.log_softmax(dim=0)[token_id]))

        text = self.tokenizer.decode(self.token_ids)
        whole = text.rstrip("\ufffd")  # The next token may complete a character.
        if found := [whole.index(stop) for stop in self.settings.stop if stop in whole]:
            self.text, self.finish_reason = whole[: min(found)], "stop"
        elif self.form and self.form.advance(token_id):
            self.finish("stop")
        elif len(self.token_ids) == self.settings.max_new_tokens:
            self.finish("length")
        else:
            self.text = whole[: self._safe_length(whole)]

    def finish(self, reason: str) -> None:
        self.text, self.finish_reason = self.tokenizer.decode(self.token_ids), reason

    def _safe_length(self, text: str) -> int:
        """How much of the text cannot turn out to be the start of a stop string."""
        for length in range(len(self.text), len(text)):
            if any(stop.startswith(text[length:]) for stop in self.settings.stop):
                return length
        return len(text)

    def guess(self, most: int) -> list[int]:
        """Prompt lookup: what came next, when the last few tokens were first seen."""
        ids = self.all_ids
        most = min(most, self.settings.max_new_tokens - len(self.token_ids) - 1)
        for end in range(3, len(ids)):
            if ids[end - 1] == ids[-1] and ids[end - 3 : end] == ids[-3:]:
                return ids[end : end + most]
        return []
