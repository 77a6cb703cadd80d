"""A model on this machine as a respondent: it writes its replies in batches."""

from collections.abc import Iterator
from itertools import chain, islice, repeat

from lib.decode.settings import CHANGE_GREEDY_REPLIES
from lib.pipeline import Pipeline
from lib.serve import PrefixCache
from lib.study.experiments.design import Prompt
from lib.study.experiments.respondent import Jobs, Outcomes, Reply, Respondent, Source
from lib.support.errors import CourseError
from lib.support.hub import ModelFiles

_BATCH = 16
_CACHE_TOKENS = 16_384  # So that a batch of long prompts takes turns, and not all the memory.


class LocalRespondent(Respondent):
    """Greedy replies from `pipe`, which was loaded as `name` with that choice of `weights`."""

    def __init__(self, pipe: Pipeline, name: str, weights: str, max_new_tokens: int) -> None:
        self._pipe, self._max_new_tokens = pipe, max_new_tokens
        self._prefix_cache = PrefixCache(_CACHE_TOKENS // 2)
        self._longest = 0
        self._known = {
            "model": name,
            "revision": ModelFiles(name).version(),
            "weights": weights,
            "max_new_tokens": max_new_tokens,
        }
        if weights != "exact":  # Replies from another way of rounding must not be mixed in.
            self._known["rounding"] = "weights and activations"
        saved = pipe.generation_config
        self._known |= {name: str(saved[name]) for name in saved.keys() & CHANGE_GREEDY_REPLIES}

    def check(self, prompt: Prompt) -> None:
        """Refuse a prompt now, and not after an hour of others."""
        context = self._pipe.model.config.context_length
        length = len(self._pipe._ids_that_fit(prompt, False))
        if length == context:
            raise CourseError(f"The prompt fills the context of {context:,} tokens. Shorten it.")
        self._longest = max(self._longest, length)
        # Saved replies without this mark were written with such parts left out of the prompt.
        if not isinstance(prompt, str) and any(
            each["role"] == "developer" or each.get("tool_calls") for each in prompt
        ):
            self._known["messages"] = "normalized"

    def _source(self) -> Source:
        return self._known

    def _answer(self, jobs: Jobs) -> Outcomes:
        for batch in _batches(iter(jobs)):
            try:
                completions = self._pipe.generate_batch(
                    [prompt for _, prompt in batch],
                    max_batch_size=_BATCH,
                    max_new_tokens=self._max_new_tokens,
                    max_cache_tokens=max(_CACHE_TOKENS, 2 * (self._longest + self._max_new_tokens)),
                    prefix_cache=self._prefix_cache,
                )
            except CourseError as error:
                yield batch[0][0], error
                return
            for (number, _), each in zip(batch, completions, strict=True):
                yield number, Reply(each.text, self._known, each.finish_reason == "length")


def _batches(jobs: Iterator[tuple[int, Prompt]]) -> Iterator[list[tuple[int, Prompt]]]:
    # The cache learns a wording's start only when a request ends, so the first few go ahead.
    for size in chain([2], repeat(_BATCH)):
        if not (batch := list(islice(jobs, size))):
            return
        yield batch
