"""The keys and values of every request, in one pool of pages, which is also the prefix cache."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Iterator
from itertools import takewhile

import torch

from .checkpoint import Config


class Pool:
    """A page that nobody uses keeps its contents and its name until its room is needed.

    So the prefix cache takes no memory of its own, and a hit copies nothing.
    """

    def __init__(self, config: Config, pages: int, page_size: int) -> None:
        self.page_size = page_size
        # A slot is the place of one token. Page p is the slots from p * page_size on.
        heads = 2 * config.kv_heads  # The keys' heads, and then the values'.
        self.memory = torch.empty(config.layers, heads, pages * page_size, config.head_size)
        self.users = [0] * pages
        self.free = OrderedDict.fromkeys(range(pages))  # In the order in which we would reuse them.
        self.page_of: dict[bytes, int] = {}
        self.name_of: dict[int, bytes] = {}

    def take(self, prompt_ids: list[int], max_tokens: int) -> tuple[list[int], int] | None:
        """Pages for `max_tokens` tokens, and how many tokens of the prompt are in them already.

        If too few pages are free, it changes nothing and returns None.
        """
        # The last token is always computed, since we need its logits and the pool has none.
        names = takewhile(self.page_of.__contains__, self._names(prompt_ids[:-1]))
        shared = [self.page_of[name] for name in names]
        needed = -(-max_tokens // self.page_size) - len(shared)
        if needed + sum(page in self.free for page in shared) > len(self.free):
            return None
        for page in shared:
            self.free.pop(page, None)
        fresh = [self.free.popitem(last=False)[0] for _ in range(needed)]
        for page in fresh:
            if page in self.name_of:  # It is about to be overwritten.
                del self.page_of[self.name_of.pop(page)]
        for page in shared + fresh:
            self.users[page] += 1
        return shared + fresh, len(shared) * self.page_size

    def publish(self, token_ids: list[int], pages: list[int]) -> None:
        """These tokens' keys and values are now in these pages. Let others find the full ones."""
        for name, page in zip(self._names(token_ids), pages, strict=False):
            if name not in self.page_of:
                self.page_of[name], self.name_of[page] = page, name

    def release(self, pages: list[int]) -> None:
        for page in reversed(pages):  # An end is of no use without its start, so it goes first.
            self.users[page] -= 1
            if self.users[page] == 0:
                self.free[page] = None
                self.free.move_to_end(page, last=page in self.name_of)

    def slots(self, pages: list[int]) -> torch.Tensor:
        """The slot of each position of a request that has these pages."""
        starts = torch.tensor(pages) * self.page_size
        return (starts[:, None] + torch.arange(self.page_size)).flatten()

    def _names(self, token_ids: list[int]) -> Iterator[bytes]:
        """A page's keys depend on every earlier token too, so its name is a hash of them all."""
        so_far = hashlib.sha256()
        for end in range(self.page_size, len(token_ids) + 1, self.page_size):
            so_far.update(array("q", token_ids[end - self.page_size : end]))
            yield so_far.digest()
