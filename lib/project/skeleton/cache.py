"""Milestones 3 and 6: where keys and values are kept. No check uses these classes by name."""

from torch import Tensor

from .checkpoint import Config


class Cache:
    """Milestone 3: the keys and values of one request. At milestone 6, `Pool` replaces it."""

    def __init__(self, config: Config, max_tokens: int) -> None:
        raise NotImplementedError

    def extend(self, layer: int, start: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Store those of the new tokens, from position `start` on. Return those of all so far.

        key, value: [kv_heads, new_tokens, head_size]; returns two of [kv_heads, tokens, head_size]
        """
        raise NotImplementedError


class Pool:
    """Milestone 6: the keys and values of all requests, in pages that they can share."""

    def __init__(self, config: Config, pages: int, page_size: int) -> None:
        raise NotImplementedError

    def take(self, prompt_ids: list[int], max_tokens: int) -> tuple[list[int], int] | None:
        """Pages for `max_tokens` tokens, and how many tokens of the prompt are in them already.

        If too few pages are free, it changes nothing and returns None.
        """
        raise NotImplementedError

    def publish(self, token_ids: list[int], pages: list[int]) -> None:
        """These tokens' keys and values are now in these pages. Let others find the full ones."""
        raise NotImplementedError

    def release(self, pages: list[int]) -> None:
        """One request is done with these pages. Others may still be using some of them."""
        raise NotImplementedError
