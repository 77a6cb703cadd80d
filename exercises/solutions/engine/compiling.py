"""`@kernel` has numba compile a function, and run its `prange` loops on PyTorch's threads."""

import sys
from collections.abc import Callable

import numba
import torch

if sys.platform == "darwin":  # A second OpenMP beside PyTorch's is reported to crash there.
    numba.config.THREADING_LAYER = "workqueue"
_threads = torch.get_num_threads()
numba.get_num_threads()  # Starts numba's threads, which on Linux overwrites PyTorch's count.
torch.set_num_threads(_threads)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Call the result with tensors. `function` gets NumPy arrays that share their memory."""
    # `fastmath` lets the compiler reorder a sum, without which it could not vectorize it.
    compiled = numba.njit(parallel=True, fastmath=True, nogil=True, cache=True)(function)

    def call(*tensors: torch.Tensor) -> None:
        if not all(isinstance(each, torch.Tensor) for each in tensors):
            raise TypeError("Call a kernel with tensors only, and no arrays or numbers.")
        numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
        compiled(*(tensor.numpy() for tensor in tensors))

    return call
