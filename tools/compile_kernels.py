"""Compile the kernels that the course's models use, so that no notebook stops to do so."""

import torch

from lib.model import kernels
from lib.model.loading import fastest_backend
from lib.model.packing import PANEL, Packed
from lib.model.weights import CHOICES, Storage

HEAD_SIZES = [64, 128]  # SmolLM3's is 128
MATRICES = ["output_weight", "weight_in", "weight_out"]


def compile_kernels() -> bool:
    ones, cpu = torch.ones(2, 2 * PANEL), torch.device("cpu")
    for head_size in HEAD_SIZES:
        fastest_backend(Storage(cpu, torch.float32), head_size)
    for choice in CHOICES:
        for name in MATRICES:
            Storage(cpu, torch.float32, choice).keep(name, ones.bfloat16())
    Storage(cpu, torch.float32).keep("output_weight", ones)
    return all(map(kernels.ready, filter(None, [Packed.over(ones)])))


if __name__ == "__main__":
    raise SystemExit(not compile_kernels())
