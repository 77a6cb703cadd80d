"""What one pass works on: a few tokens from each of several requests, laid end to end."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .attention import attend_in_place

FEW = 8  # Up to so many queries read the pool where it lies. For more, a copy pays for itself.


@dataclass
class Chunk:
    """One request's part of a pass."""

    token_ids: list[int]
    start: int  # The position of the first of them.
    slots: Tensor  # For each position of the request, where the pool keeps its key and value.
    wanted: int  # How many of the last tokens need logits.

    @property
    def end(self) -> int:
        return self.start + len(self.token_ids)


class Batch:
    """The weights treat every token alike. Only attention has to know whose a token is."""

    def __init__(self, chunks: list[Chunk]) -> None:
        self.token_ids = torch.tensor([token for chunk in chunks for token in chunk.token_ids])
        self.positions = torch.cat([torch.arange(chunk.start, chunk.end) for chunk in chunks])
        self.new_slots = torch.cat([chunk.slots[chunk.start : chunk.end] for chunk in chunks])
        self.all_slots = torch.cat([chunk.slots[: chunk.end] for chunk in chunks])

        wanted: list[int] = []
        few: list[tuple[int, int, int]] = []  # A token's row, and the part of all_slots it may see.
        self.many: list[tuple[slice, Tensor, Tensor]] = []  # A chunk's rows, slots and mask.
        row = first = 0
        for chunk in chunks:
            count = len(chunk.token_ids)
            wanted += range(row + count - chunk.wanted, row + count)
            if count <= FEW:
                few += [(row + i, first, first + chunk.start + i + 1) for i in range(count)]
            else:
                mask = torch.full((count, chunk.end), -torch.inf).triu(chunk.start + 1)
                self.many.append((slice(row, row + count), chunk.slots[: chunk.end], mask))
            row, first = row + count, first + chunk.end
        self.wanted = torch.tensor(wanted, dtype=torch.long)
        self.few = torch.tensor(few, dtype=torch.long).reshape(-1, 3)

    def attend(self, query: Tensor, memory: Tensor) -> Tensor:
        """query: [tokens, heads, head_size]; memory: [2 * kv_heads, slots, head_size]"""
        out = torch.empty_like(query)
        if len(self.few):
            attend_in_place(query, *memory.chunk(2), self.all_slots, self.few, out)
        for rows, slots, mask in self.many:
            keys, values = memory.index_select(1, slots).chunk(2)
            # The heads that share keys go through one product, as if they were more queries.
            heads, size = query.shape[1:]
            grouped = query[rows].transpose(0, 1).reshape(len(keys), -1, size) * size**-0.5
            scores = grouped @ keys.mT  # [kv_heads, group * tokens, keys]
            scores.view(heads, *mask.shape).add_(mask)
            out[rows] = (scores.softmax(dim=-1) @ values).view(heads, -1, size).transpose(0, 1)
        return out
