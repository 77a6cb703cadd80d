"""What can be chosen: `Options` for a whole engine, and `Settings` for one request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    """The check sets every one of these. The race uses the defaults, so tune them here."""

    max_batch_size: int = 16  # Milestone 5: how many requests may run at once.
    max_cache_tokens: int = 8192  # Milestone 6: how many tokens' keys and values the pool holds.
    page_size: int = 16  # Milestone 6: how many of them make a page.
    max_step_tokens: int = 96  # Milestone 7: how many tokens may go through the model in a step.
    quantize: bool = True  # Milestone 8: keep the weights in 8 bits or fewer.
    draft: bool = False  # Milestone 9: guess ahead.

    def __post_init__(self) -> None:
        if not 0 < self.max_batch_size <= self.max_step_tokens:
            raise ValueError("max_batch_size must be from 1 to max_step_tokens.")
        if min(self.page_size, self.max_cache_tokens) < 1 or self.max_cache_tokens % self.page_size:
            raise ValueError("max_cache_tokens must be one or more whole pages.")


@dataclass(frozen=True)
class Settings:
    max_new_tokens: int = 256
    temperature: float = 1.0  # 0 is greedy.
    top_k: int | None = None
    top_p: float = 1.0
    seed: int | None = None
    stop: Sequence[str] = ()
    ignore_eos: bool = False  # Write on past the end token, as benchmarks like to.
    schema: dict[str, Any] | None = None  # Milestone 9.

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1 or (self.top_k is not None and self.top_k < 1):
            raise ValueError("max_new_tokens and top_k must be at least 1.")
        if not (0 <= self.temperature <= 100 and 0 < self.top_p <= 1):
            raise ValueError("temperature must be from 0 to 100, and top_p above 0 and at most 1.")
        if self.seed is not None and not -(2**63) <= self.seed < 2**63:
            raise ValueError("seed must fit in 64 bits.")
        if isinstance(self.stop, str) or not all(self.stop):
            raise ValueError("stop must be a list of strings that are not empty.")

    def check_fits(self, prompt_ids: Sequence[int], limit: int) -> None:
        """Refuse a request that could never finish, since it might hold up all the others."""
        if not prompt_ids:
            raise ValueError("The prompt is empty.")
        if len(prompt_ids) + self.max_new_tokens > limit:
            raise ValueError(
                f"A prompt of {len(prompt_ids)} tokens and a reply of up to {self.max_new_tokens} "
                f"do not fit in {limit}."
            )
