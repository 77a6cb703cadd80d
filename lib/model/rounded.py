"""A matrix of whole numbers of 4 to 8 bits, in panels: `int8`, `int4` and GGUF all become this.

Each column is cut into groups, and `weight = scale * number - offset`, with a scale and an offset
for each group. Processors multiply bytes four at a time, so four rows' numbers of one column go
together, as a *quad* in one 32-bit word. Narrower numbers put several quads in the same word.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from lib.model.packing import Packed

GROUP = 32  # So many weights of one column share a scale, in most formats.


class Format(NamedTuple):
    bits: int
    group: int = GROUP
    offsets: bool = False  # If none is stored, the number in the middle of the range means zero.
    block: int = 0  # So many groups share a scale for their scales, which are then int8. -1: all.


class Field(NamedTuple):
    """Where some bits of a quad's numbers are kept: `(words[word] >> shift & mask) << place`."""

    word: int
    shift: int
    mask: int
    place: int


def fields(bits: int, quads: int, quad: int) -> list[Field]:
    """For one of a group's `quads`. Six bits are kept as four and two, and five as four and one."""
    found, first, place = [], 0, 0
    for width in (width for width in (8, 4, 2, 1) if bits & width):
        words, mask = quads * width // 8, -1 if width == 8 else (2**width - 1) * 0x01010101
        found.append(Field(first + quad % words, quad // words * width, mask, place))
        first, place = first + words, place + width
    return found


@dataclass(frozen=True, eq=False)
class Rounded(Packed):
    # Its `numbers` are int32, [..., panels, groups, words, PANEL].
    scales: Tensor  # [..., panels, groups, 1, PANEL], or 2 with the offsets.
    block_scales: Tensor | None = None  # The same for blocks, if the format has them.
    format: Format = field(kw_only=True)

    is_rounded = True

    def _floats(self) -> Tensor:
        bits, group, offsets, block = self.format
        quads = self.numbers.new_zeros(*self.numbers.shape[:-2], group // 4, self.numbers.shape[-1])
        for quad in range(group // 4):
            for word, shift, mask, place in fields(bits, group // 4, quad):
                quads[..., quad, :] |= (self.numbers[..., word, :] >> shift & mask) << place
        numbers = quads[..., None].view(torch.uint8).mT.flatten(-3, -2)  # [..., group, PANEL]
        scales = self.scales.float()
        if self.block_scales is not None:
            groups = scales.shape[-3]
            owners = torch.arange(groups, device=scales.device) // (block if block > 0 else groups)
            scales = scales * self.block_scales[..., owners, :, :]
        scale = scales[..., :1, :]
        offset = scales[..., 1:, :] if offsets else scale * 2 ** (bits - 1)
        return numbers.float().mul_(scale).sub_(offset).flatten(-3, -2)[..., : self.shape[-2], :]
