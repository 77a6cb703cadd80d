"""How the kernels are compiled by numba, kept on disk, and given threads."""

import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch

from lib.model.packing import PANEL

Array = Any  # A NumPy array. numba compiles a version for each type of number that it meets.

# numba renews a kernel when its own file changes, but not when one that it calls does.
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "rounded.py"]
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES)) + bytes([PANEL])).hexdigest()[:8]


def kernel(
    *, parallel: bool = False, reorder: bool = False, name: str = ""
) -> Callable[[Any], Any]:
    """For a function that Python calls.

    Args:
        parallel: threads share its `prange` loop.
        reorder: its sums may be added in any order, so the compiler can vectorize them.
        name: tells apart the kernels that one piece of source makes.
    """

    def decorate(function: Any) -> Any:
        function.__qualname__ = f"{function.__name__}{name}_{_VERSION}"
        # Not `fastmath=True`, which would also let NaN pass unnoticed.
        options = {"parallel": parallel, "fastmath": {"reassoc", "contract"} if reorder else False}
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)

    return decorate


def part(function: Any) -> Any:
    """For a function that only kernels call. It is copied into each place that calls it."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, error_model="numpy", **wrappers)(function)


class _Threads:
    """`with threads:` gives the kernels as many threads as PyTorch has, one caller at a time."""

    def __init__(self) -> None:
        if sys.platform == "darwin":  # A second OpenMP beside PyTorch's is reported to crash there.
            numba.config.THREADING_LAYER = "workqueue"
        self._lock = threading.RLock()  # The layer "workqueue" cannot take two callers.
        self.count = torch.get_num_threads()
        numba.get_num_threads()  # Starts the threads, and on Linux overwrites PyTorch's count.
        torch.set_num_threads(self.count)

    def __enter__(self) -> None:
        self.count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(self.count)
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


threads = _Threads()
