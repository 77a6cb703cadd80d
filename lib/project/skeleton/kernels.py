"""Milestone 8: weights in 8 bits, and a kernel that multiplies by them as they are.

No check uses these by name. Another format, such as groups of 4 bits, is just as welcome.
"""

import sys

import numba
import numpy as np
import torch
from torch import Tensor

if sys.platform == "darwin":  # A second OpenMP beside PyTorch's is reported to crash there.
    numba.config.THREADING_LAYER = "workqueue"
# numba would take a thread for every logical core. Give it only as many as PyTorch has.
numba.config.NUMBA_NUM_THREADS = torch.get_num_threads()


@numba.njit(parallel=True, fastmath=True, nogil=True, cache=True)
def multiply(hidden: np.ndarray, numbers: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the product of `hidden` and the matrix.

    hidden: [tokens, inputs]; numbers: int8 [outputs, inputs]; scales: [outputs];
    out: [tokens, outputs]
    """
    raise NotImplementedError


class QuantizedMatrix:
    def __init__(self, weight: Tensor) -> None:
        """Round the weights, and keep only the whole numbers and scales. [outputs, inputs]"""
        raise NotImplementedError

    def __call__(self, hidden: Tensor) -> Tensor:
        """hidden: [tokens, inputs]; returns [tokens, outputs]"""
        raise NotImplementedError
