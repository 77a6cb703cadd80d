"""Milestone 2: the loop that runs the model. Milestones 3, 5, 6 and 7 each make it better."""

from collections import deque
from pathlib import Path

from .model import Model
from .request import Request
from .settings import Options, Settings
from .tokenizer import Tokenizer


class Engine:
    def __init__(self, folder: Path, options: Options) -> None:
        self.options = options
        self.model = Model(folder, options.quantize)
        self.tokenizer = Tokenizer(folder)
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []

    def add(self, prompt_ids: list[int], settings: Settings) -> Request:
        """Put a request in the queue. The model does no work on it until `step`."""
        config = self.model.config
        settings.check_fits(prompt_ids, min(config.context, self.options.max_cache_tokens))
        request = Request(prompt_ids, settings, self.tokenizer, config.end_token_id)
        self.waiting.append(request)
        return request

    def step(self) -> None:
        """Start the requests that there is room for, run the model, and let finished ones leave.

        With no requests, it returns at once.
        """
        raise NotImplementedError

    def cancel(self, request: Request) -> None:
        """End a waiting or running request as "cancelled". A finished one stays as it is."""
        raise NotImplementedError
