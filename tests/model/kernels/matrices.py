import torch

from lib.model.blocks import KINDS, Blocks

# Where each kind of block keeps its float16 scales.
_SCALES = {"Q4_K": slice(0, 4), "Q5_K": slice(0, 4), "Q6_K": slice(208, 210)}


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def random_blocks(kind, *shape):
    """Any bytes, but with finite scales, of which some are subnormal. `shape` ends with inputs."""
    size = (*shape[:-1], shape[-1] // KINDS[kind].weights, KINDS[kind].size)
    blocks = torch.randint(256, size, generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    scales = blocks[..., _SCALES.get(kind, slice(0, 2))]
    scales[:] = (2e-4 * normal(*size[:-1], scales.shape[-1] // 2)).half().view(torch.uint8)
    return Blocks(kind, blocks.flatten(-2))
