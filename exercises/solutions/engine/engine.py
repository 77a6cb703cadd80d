"""The loop: decide who gets how many tokens, run one pass, and hand out the logits."""

from collections import deque
from pathlib import Path

from torch import Tensor

from .batch import Chunk
from .cache import Pool
from .model import Model
from .request import Request
from .settings import Options, Settings
from .tokenizer import Tokenizer

GUESSES = 4  # For each request and step, at most.


class Engine:
    def __init__(self, folder: Path, options: Options) -> None:
        self.options = options
        self.model = Model(folder, options.quantize)
        self.tokenizer = Tokenizer(folder)
        pages = options.max_cache_tokens // options.page_size
        self.pool = Pool(self.model.config, pages, options.page_size)
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []  # Oldest first, so writers come before prompts.

    def add(self, prompt_ids: list[int], settings: Settings) -> Request:
        """Put a request in the queue. The model does no work on it until `step`."""
        config = self.model.config
        settings.check_fits(prompt_ids, min(config.context, self.options.max_cache_tokens))
        request = Request(prompt_ids, settings, self.tokenizer, config.end_token_id)
        self.waiting.append(request)
        return request

    def step(self) -> None:
        if not (plan := self._plan()):
            return
        logits = self.model.forward(list(plan.values()), self.pool)
        shares = logits.split([chunk.wanted for chunk in plan.values()])
        for (request, chunk), rows in zip(plan.items(), shares, strict=True):
            self._advance(request, chunk, rows)

    def cancel(self, request: Request) -> None:
        if request.finish_reason is None:
            request.finish("cancelled")
            self._remove(request)

    def _plan(self) -> dict[Request, Chunk]:
        """Share out the step's tokens. Reading a prompt and writing a reply are the same job here:
        each request has tokens that the pool lacks, and a writer happens to have just one.
        """
        plan: dict[Request, Chunk] = {}
        budget = self.options.max_step_tokens
        while budget and (len(plan) < len(self.running) or self._admit()):
            request = self.running[len(plan)]
            unread = request.all_ids[request.stored :]
            wanted = int(len(unread) <= budget)  # Only the end of a prompt needs logits.
            plan[request] = Chunk(unread[:budget], request.stored, request.slots, wanted)
            budget -= len(plan[request].token_ids)
        if self.options.draft:  # Guesses may be wrong, so they get only what is left over.
            for request, chunk in plan.items():
                guesses = request.guess(min(GUESSES, budget)) if request.token_ids else []
                chunk.token_ids += guesses
                chunk.wanted += len(guesses)
                budget -= len(guesses)
        return plan

    def _admit(self) -> bool:
        """Start the oldest waiting request, if there is a seat and there are pages for it."""
        if not self.waiting or len(self.running) == self.options.max_batch_size:
            return False
        request = self.waiting[0]
        # It reserves all that it could need, so that no request ever runs out halfway.
        most = len(request.prompt_ids) + request.settings.max_new_tokens
        if (taken := self.pool.take(request.prompt_ids, most)) is None:
            return False
        request.pages, request.cached_tokens = taken
        request.slots, request.stored = self.pool.slots(request.pages), request.cached_tokens
        self.running.append(self.waiting.popleft())
        return True

    def _advance(self, request: Request, chunk: Chunk, rows: Tensor) -> None:
        """rows: the logits after the request's last real token, and after each guess."""
        guesses = chunk.token_ids[len(chunk.token_ids) - len(rows) + 1 :]
        request.stored = chunk.end - len(guesses)
        for logits, guess in zip(rows, [*guesses, None], strict=False):
            request.advance(logits)
            if request.finish_reason or request.token_ids[-1] != guess:
                break  # The keys of wrong guesses stay in their slots, to be overwritten.
            request.stored += 1
        if request.stored // self.pool.page_size > chunk.start // self.pool.page_size:
            self.pool.publish(request.all_ids[: request.stored], request.pages)
        if request.finish_reason:
            self._remove(request)

    def _remove(self, request: Request) -> None:
        (self.running if request.pages else self.waiting).remove(request)
        self.pool.release(request.pages)
