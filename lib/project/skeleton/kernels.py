"""Milestone 8: weights in 8 bits, and a kernel that multiplies by them as they are.

No check uses these by name. Another format, such as groups of 4 bits, is just as welcome.
"""

import numpy as np
from torch import Tensor

from .compiling import kernel


@kernel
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
