"""How a packed matrix reads as the float tensor that it stands for.

Asking for its shape, multiplying by it and looking up embeddings need no floats. For anything else
it lends some. While anybody holds them the model computes with those very floats, so every edit is
used. When the last holder lets go they are freed, or become the weight if they have been changed.
"""

import copy
import weakref
from collections import deque
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.dlpack import from_dlpack

from lib.model import kernels
from lib.model.packing import AnyPacked, Packed

_PROPERTIES = """shape dtype device layout ndim nbytes itemsize is_cpu is_cuda is_meta is_leaf
    requires_grad grad grad_fn"""
_METHODS = "size dim numel nelement element_size is_floating_point is_complex __len__"
_READ_NO_NUMBERS = {getattr(Tensor, name).__get__ for name in _PROPERTIES.split()}
_READ_NO_NUMBERS |= {getattr(Tensor, name) for name in _METHODS.split()}

# Held until the next loan or the next pass, so that a loop over a matrix's rows unpacks it once.
latest_loan: deque[Tensor] = deque(maxlen=1)


def _as_panels(floats: Tensor) -> Packed | None:
    """The kernels read floats too, where the shape allows.

    PyTorch would add in another order, and then merely looking at a weight would change the last
    digits of every result.
    """
    panels = Packed.over(floats)
    return panels if panels and kernels.ready(panels) else None


class Matrices:
    """The numbers of one matrix, or of a stack of experts, each of which is lent on its own.

    Attributes:
        packed: None once the floats have been changed.
        loans: how many holders the floats have.
    """

    def __init__(self, packed: AnyPacked, dtype: torch.dtype) -> None:
        self.packed: AnyPacked | None = packed
        self.dtype, self.device, self.shape = dtype, next(packed.tensors()).device, packed.shape
        self._count = self.shape[0] if self.shape[2:] else 1
        self._each = [packed[i] for i in range(self._count)] if self.shape[2:] else [packed]
        self._floats: Tensor | None = None  # [matrices, inputs, outputs]
        self._lent: dict[int, Packed | None] = {}  # Those that have been filled in, as panels.
        self._checksums: dict[int, Tensor] = {}
        self.loans = 0
        self._handed: Tensor | None = None
        self.possible_edits = 0  # How many loans there have been since it was last as loaded.

    def readable(self, index: int) -> AnyPacked | None:
        """What the kernels should read of one matrix, or None if they cannot."""
        if self._handed is not None:
            return None
        # Rounded weights meet rounded activations, and floats do not. So they stay in use until
        # the floats really change, or merely looking at a weight would change the reply.
        if index in self._checksums and not self._checksums[index].equal(self._checksum(index)):
            del self._checksums[index]
        unchanged = index not in self._lent or index in self._checksums
        return self._each[index] if unchanged else self._lent[index]

    def _checksum(self, index: int) -> Tensor:
        floats = self.floats(index)
        return torch.arange(1, 1 + len(floats)).to(floats).sin() @ floats

    def floats(self, index: int) -> Tensor:
        """One matrix, to read at once. If it is not on loan, this is a copy."""
        if self._handed is not None:
            return self._handed[index] if self.shape[2:] else self._handed
        if self._floats is not None and index in self._lent:
            return self._floats[index]
        return self._each[index].unpack(self.dtype)

    @torch.inference_mode(False)
    def lend(self, index: int | None = None) -> Tensor:
        """The floats of one matrix of a stack, or of everything."""
        if self._handed is not None:
            return self._handed if index is None else self._handed[index]
        self.loans += 1
        self.possible_edits += 1
        if self._floats is None:  # The pages that are never written take no memory.
            shape = (self._count, *self.shape[-2:])
            self._floats = torch.empty(shape, dtype=self.dtype, device=self.device)
        for each in {*(range(self._count) if index is None else [index])} - self._lent.keys():
            self._each[each].unpack(self.dtype, out=self._floats[each])
            self._lent[each] = _as_panels(self._floats[each])
            if self._each[each].is_rounded:
                self._checksums[each] = self._checksum(each)
        # A second owner of the same memory, which lives as long as any view or array made from it.
        loan = from_dlpack(self._floats.view(self.shape) if index is None else self._floats[index])
        weakref.finalize(loan.untyped_storage(), self._take_back).atexit = False
        return nn.Parameter(loan, requires_grad=False)

    def _take_back(self) -> None:
        self.loans -= 1
        if self.loans or self.packed is None:
            return
        if all(self.floats(each).equal(self._each[each].unpack(self.dtype)) for each in self._lent):
            self._floats, self._lent, self._checksums, self.possible_edits = None, {}, {}, 0
        else:
            self.keep_floats()

    def keep_floats(self) -> Tensor:
        """Unpack it for good."""
        floats = self.lend()
        self.packed, self._each, self._checksums = None, [], {}
        return floats

    def hand_over(self) -> Tensor:
        """Unpack it into a tensor that may be trained or given other `data`, and keep no other."""
        self._handed, self._floats, self._lent = self.keep_floats(), None, {}
        return self._handed


class PackedWeight(Tensor):
    """`Matrices` as a weight: all of them, or the one at `index`, perhaps `transposed`."""

    _is_param = True  # So that a module takes it for one of its weights.
    _plain: Tensor | None = None  # Once it is trained or given other `data`, every call goes here.

    def __new__(
        cls, matrices: Matrices, index: int | None = None, transposed: bool = False
    ) -> Self:
        shape = matrices.shape[index is not None :][:: -1 if transposed else 1]
        with torch.inference_mode(False):
            weight: Self = Tensor._make_wrapper_subclass(
                cls, shape, dtype=matrices.dtype, device=matrices.device
            )
        return weight

    def __init__(self, matrices: Matrices, index: int | None = None, transposed: bool = False):
        self.matrices, self.which, self.transposed = matrices, index, transposed
        self._is_stack = index is None and len(matrices.shape) == 3

    # Asked for many times in each pass, and the way through `__torch_function__` is slow.
    device = property(lambda self: (self.matrices if self._plain is None else self._plain).device)
    dtype = property(lambda self: (self.matrices if self._plain is None else self._plain).dtype)

    def lend(self) -> Tensor:
        if self._plain is not None:
            return self._plain
        latest_loan.append(floats := self.matrices.lend(self.which))
        return floats.T if self.transposed else floats

    def is_packed(self) -> bool:
        latest_loan.clear()
        return self._plain is None and self.matrices.packed is not None

    def for_kernels(self) -> AnyPacked | None:
        """What the kernels can read of this matrix, if anything."""
        if self._plain is not None:
            return _as_panels(self._plain)
        return (
            None if self.transposed or self._is_stack else self.matrices.readable(self.which or 0)
        )

    def as_table(self) -> Packed | None:
        """The packed matrix whose columns are this one's rows, if there is one."""
        usual = self.transposed and self._plain is None
        packed = self.matrices.readable(self.which or 0) if usual else None
        return packed if isinstance(packed, Packed) else None

    def times(self, hidden: Tensor) -> Tensor:
        """`hidden @ self`."""
        trained = self._plain is not None and self._plain.requires_grad
        learning = torch.is_grad_enabled() and (hidden.requires_grad or trained)
        usual = type(hidden) is Tensor and hidden.dtype == self.matrices.dtype == torch.float32
        packed = self.for_kernels() if usual and hidden.is_cpu and not learning else None
        if packed and hidden.shape[-1:] == packed.shape[:-1] and kernels.ready(packed):
            return kernels.multiply(hidden, packed)
        if self._plain is not None or self._is_stack:
            return hidden @ self.lend()
        if not kernels.usable() and self.matrices.packed and not self.matrices.packed.is_rounded:
            self.matrices.keep_floats()  # Once, and not for every product.
        floats = self.matrices.floats(self.which or 0)
        return hidden @ (floats.T if self.transposed else floats)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        latest_loan.clear()
        matrices = self.matrices
        if matrices.packed is None or matrices.loans:
            return nn.Parameter(copy.deepcopy(self.lend().data), self.requires_grad)
        return PackedWeight(Matrices(matrices.packed, matrices.dtype), self.which, self.transposed)

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.lend())

    def _without_floats(self, function: Any, argument: Any = None, *others: Any) -> Any:
        """The result of `function(self, argument)`, or NotImplemented if that needs the floats."""
        if function is Tensor.requires_grad_ and argument is False:
            return self
        if function == Tensor.T.__get__ and not self._is_stack:  # type: ignore[attr-defined]
            return PackedWeight(self.matrices, self.which, not self.transposed)
        if function is Tensor.__getitem__ and self._is_stack and type(argument) is int:
            return PackedWeight(self.matrices, range(len(self))[argument])
        if (
            function is Tensor.__getitem__
            and type(argument) is Tensor
            and (packed := self.as_table())
        ):
            is_ids = argument.ndim and argument.dtype in (torch.int32, torch.int64)
            if is_ids and ((argument >= 0) & (argument < packed.shape[-1])).all():
                return packed.columns(argument.to(self.matrices.device), self.matrices.dtype)
        return NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        first: Any
        first, second = (*arguments, None, None)[:2]
        if function in _READ_NO_NUMBERS and first._plain is None:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **options or {})
        is_product = function in (Tensor.matmul, Tensor.__matmul__, torch.matmul) and not options
        if is_product and type(first) is Tensor and isinstance(second, PackedWeight):
            return second.times(first)
        if isinstance(first, PackedWeight) and first._plain is None:
            result = NotImplemented if options else first._without_floats(function, *arguments[1:])
            if result is not NotImplemented:
                return result
            if function is Tensor.requires_grad_ or function.__name__ == "__set__":
                if second is first:  # As in `model.to("cpu")`, with nothing to move.
                    return None
                is_whole = first.which is None and not first.transposed
                first._plain = first.matrices.hand_over() if is_whole else first.lend()
        arguments, options = tree_map_only(PackedWeight, cls.lend, (arguments, options or {}))
        result = function(*arguments, **options)
        if function is Tensor.detach:  # `nn.Parameter(weight)` insists that this keeps the type.
            twin = PackedWeight(first.matrices, first.which, first.transposed)
            twin._plain, twin._is_param = result, False
            return twin
        return first if arguments and result is arguments[0] else result  # As after `mul_`.

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        """A few functions, such as `torch.tensor`, do not ask `__torch_function__` first."""
        return cls.__torch_function__(function, types, arguments, options)
