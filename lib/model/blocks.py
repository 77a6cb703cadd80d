"""llama.cpp's number formats, moved into our panels with every number and scale as it was.

In a GGUF file, each output's weights are a row of blocks, and a block holds the scales and whole
numbers of 32 or 256 weights. Its format is defined in llama.cpp's `ggml-common.h`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lib.model.packing import in_panels, pack
from lib.model.rounded import Format, Rounded, squeeze

_EACH_BYTE = 0x01010101


def _read(blocks: Tensor, start: int, end: int, dtype: torch.dtype = torch.int32) -> Tensor:
    """Some bytes of each of [outputs, blocks, size], as [panels, blocks, numbers, PANEL]."""
    field = blocks[..., start:end]
    aligned = blocks.shape[-1] % dtype.itemsize == field.storage_offset() % dtype.itemsize == 0
    field = field if aligned else field.clone(memory_format=torch.contiguous_format)
    return in_panels(field.view(dtype)).contiguous()


def _split(words: Tensor, width: int, run: int) -> Tensor:
    """The quads in words of `width`-bit fields: the lowest of a `run` of words, then the next."""
    shifts = torch.arange(0, 8, width, dtype=torch.int32, device=words.device)[:, None, None]
    quads = words.unflatten(2, (-1, 1, run)) >> shifts
    return quads.bitwise_and_((2**width - 1) * _EACH_BYTE).flatten(2, 4)


def _q8_0(blocks: Tensor) -> list[Tensor]:
    unsigned = _read(blocks, 2, 34) ^ ~(0x7F * _EACH_BYTE)  # Adds 128 to each signed byte.
    return [unsigned, _read(blocks, 0, 2, torch.float16)]


def _q4_0(blocks: Tensor) -> list[Tensor]:
    return [_split(_read(blocks, 2, 18), 4, run=4), _read(blocks, 0, 2, torch.float16)]


def _q5_0(blocks: Tensor) -> list[Tensor]:
    # One word has the fifth bit of all 32. The product moves four of them to a byte each.
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=blocks.device)[:, None]
    fifth = (_read(blocks, 2, 6) >> shifts & 15) * 0x00204081 & _EACH_BYTE
    quads = _split(_read(blocks, 6, 22), 4, run=4) | fifth << 4
    return [quads, _read(blocks, 0, 2, torch.float16)]


def _k_scales(blocks: Tensor) -> list[Tensor]:
    """Eight scales and eight offsets, of six bits each, lie in twelve bytes."""
    first, last = _read(blocks, 4, 12, torch.uint8), _read(blocks, 12, 16, torch.uint8)
    late = torch.cat([last & 15, last >> 4], dim=2) | first >> 6 << 4
    # Both are [panels, blocks, scale or offset, four groups, PANEL].
    scales = torch.cat([(first & 63).unflatten(2, (2, 4)), late.unflatten(2, (2, 4))], dim=3)
    return [
        scales.transpose(2, 3).flatten(1, 2).view(torch.int8),
        _read(blocks, 0, 4, torch.float16),
    ]


def _q4_k(blocks: Tensor) -> list[Tensor]:
    return [_split(_read(blocks, 16, 144), 4, run=8), *_k_scales(blocks)]


def _q5_k(blocks: Tensor) -> list[Tensor]:
    low, fifth = _split(_read(blocks, 48, 176), 4, run=8), _split(_read(blocks, 16, 48), 1, run=8)
    return [low.add_(fifth, alpha=16), *_k_scales(blocks)]


def _q6_k(blocks: Tensor) -> list[Tensor]:
    low, high = _split(_read(blocks, 0, 128), 4, run=16), _split(_read(blocks, 128, 192), 2, run=8)
    scales = _read(blocks, 192, 208, torch.int8).flatten(1, 2).unsqueeze(2)
    return [low.add_(high, alpha=16), scales, _read(blocks, 208, 210, torch.float16)]


class Kind(NamedTuple):
    weights: int  # In one block.
    size: int  # Its bytes.
    format: Format
    read: Callable[[Tensor], list[Tensor]]  # The quads, the scales, and any block scales.


KINDS = {
    "Q8_0": Kind(32, 34, Format(8), _q8_0),
    "Q4_0": Kind(32, 18, Format(4), _q4_0),
    "Q5_0": Kind(32, 22, Format(5), _q5_0),
    "Q4_K": Kind(256, 144, Format(4, offsets=True, block=8), _q4_k),
    "Q5_K": Kind(256, 176, Format(5, offsets=True, block=8), _q5_k),
    "Q6_K": Kind(256, 210, Format(6, group=16, block=16), _q6_k),
}


class Blocks(NamedTuple):
    """One tensor of a GGUF file."""

    kind: str  # One of `KINDS`.
    rows: Tensor  # uint8, [..., outputs, the bytes of one row]

    @property
    def shape(self) -> tuple[int, ...]:
        """[..., outputs, inputs]"""
        kind = KINDS[self.kind]
        return (*self.rows.shape[:-1], self.rows.shape[-1] // kind.size * kind.weights)

    def packed(self) -> Rounded:
        kind, (*stack, outputs, inputs) = KINDS[self.kind], self.shape

        def convert(rows: Tensor, _: int) -> list[Tensor]:
            quads, *scales = kind.read(rows.unflatten(1, (-1, kind.size)))
            return [squeeze(quads.flatten(1, 2), kind.format), *scales]

        return Rounded((*stack, inputs, outputs), *pack(self.rows, convert), format=kind.format)

    def floats(self) -> Tensor:
        matrix = Blocks(self.kind, self.rows.reshape(-1, self.rows.shape[-1]))
        return matrix.packed().unpack(torch.float32).T.reshape(self.shape)
