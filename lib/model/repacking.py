"""Moves bits from rows of blocks, in any layout, to where `Rounded` keeps them.

Following every bit of one block gives a short table of moves. Each takes four bytes, shifts and
masks them, and lays them over one of our numbers. A kernel then makes those moves for all blocks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from lib.model import kernels
from lib.model.packing import PANEL, in_panels, room
from lib.model.rounded import Format, fields


class Bits(NamedTuple):
    """`width` bits in a row, from bit `first` of some byte on."""

    byte: int
    first: int
    width: int


Where = Callable[[int], list[Bits]]  # The parts of a block's i-th number, the lowest first.


class Layout(NamedTuple):
    weights: int  # In one block.
    size: int  # Its bytes.
    format: Format
    number: Where
    scale: Where | None = None  # With offsets, the two take turns. Float16, or in blocks int8.
    block_scale: Where | None = None  # Float16.
    signed: bool = False  # Whether 8-bit numbers run from -128, and not from 0.


def repack(parts: list[Tensor], layout: Layout, new: Callable[..., Tensor] = room) -> list[Tensor]:
    """The tensors of a `Rounded`, in `new` ones.

    `parts` are bytes, [..., outputs, blocks * size], and their outputs lie side by side.
    """
    stack, count = parts[0].shape[:-2], parts[0].shape[-1] // layout.size
    # Joining them is a copy, which is saved if each can fill a stretch of whole panels.
    if parts[1:] and (stack or any(part.shape[-2] % PANEL for part in parts[:-1])):
        parts = [torch.cat(parts, dim=-2)]
    parts = [part.reshape(-1, part.shape[-2], count, layout.size).contiguous() for part in parts]
    panels, tensors = [-(-part.shape[1] // PANEL) for part in parts], []
    for moves, dtype, per_group in _tables(layout):
        whole = {1: torch.int8, 2: torch.int16, 4: torch.int32}[dtype.itemsize]
        numbers = int(moves[:, 1].max()) + 1
        out = new((stack.numel(), sum(panels), count, numbers, PANEL), dtype=whole)
        start = ~0x7F7F7F7F if layout.signed and whole == torch.int32 else 0  # That adds 128.
        for blocks, stretch in zip(parts, out.split(panels, dim=1), strict=True):
            _move_bits(blocks, moves, start, stretch)
        tensors.append(out.view(dtype).view(*stack, sum(panels), -1, per_group, PANEL))
    return tensors


def _move_bits(blocks: Tensor, moves: Tensor, start: int, out: Tensor) -> None:
    if kernels.move_bits(blocks, moves, start, out):
        return
    out.fill_(start)
    for byte, target, right, left, mask in moves.tolist():
        word = blocks[..., byte : byte + 4].reshape(-1).clone().view(torch.int32)
        moved = ((word.long() >> right << left) & mask).to(out.dtype).view(blocks.shape[:3])
        out[..., target, :] ^= torch.stack([*map(in_panels, moved)])


@cache
def _tables(layout: Layout) -> list[tuple[Tensor, torch.dtype, int]]:
    """For each tensor: its moves, its type, and how many numbers of it belong to one group."""
    bits, group, offsets, block = layout.format
    words, pair = bits * group // 32, 1 + offsets

    def sources(where: Where, index: int) -> list[int]:
        return [
            8 * byte + first + bit for byte, first, count in where(index) for bit in range(count)
        ]

    def table(bit_moves: Iterable[tuple[int, int, int]]) -> Tensor:
        masks = defaultdict[tuple[int, int, int], int](int)
        for source, target, bit in bit_moves:  # Bits that move alike are moved together.
            byte = min(max(0, source // 8 - bit // 8), layout.size - 4)
            masks[byte, target, source - 8 * byte - bit] |= 1 << bit
        moves = [(*key[:2], max(0, key[2]), max(0, -key[2]), mask) for key, mask in masks.items()]
        return torch.tensor(sorted(moves), device="cpu")

    def scales(where: Where, count: int) -> Tensor:
        return table((at, i, bit) for i in range(count) for bit, at in enumerate(sources(where, i)))

    numbers = (
        (source, index // group * words + word, 8 * (index % 4) + shift + bit - place)
        for index in range(layout.weights)
        for word, shift, mask, place in fields(bits, group // 4, index % group // 4)
        for bit, source in enumerate(sources(layout.number, index))
        if (mask & 255) << place >> bit & 1
    )
    tables = [(table(numbers), torch.int32, words)]
    if layout.scale:
        dtype = torch.int8 if block else torch.float16
        tables.append((scales(layout.scale, pair * layout.weights // group), dtype, pair))
    if layout.block_scale:
        tables.append((scales(layout.block_scale, pair), torch.float16, pair))
    return tables
