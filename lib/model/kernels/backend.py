"""The backend for a CPU: each operation is one call of a compiled kernel.

An operation looks up its weights, and makes a step from arrays [tokens, numbers] to a new array.
Whatever has no kernel, such as a stage that somebody has swapped in, is left to the reference.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from lib.model import kernels
from lib.model.backend import Backend, Heads, Placement, attend, rotated
from lib.model.batch import Batch
from lib.model.kernels import dispatch, elementwise, routes
from lib.model.kernels.attention import attention_kernel
from lib.model.kernels.compiling import Array, threads
from lib.model.kernels.dispatch import NOTHING, ONE_MATRIX
from lib.model.kernels.replay import Recordings, Step, as_array, as_tensor, on_arrays, recording_of
from lib.model.packed_weight import PackedWeight
from lib.model.packing import as_bits
from lib.model.stages.attention import attention
from lib.model.stages.embedding import embedding
from lib.model.stages.experts import routing
from lib.model.stages.feed_forward import NETWORKS
from lib.model.stages.norms import layer_norm, rms_norm
from lib.model.stages.rope import rope
from lib.model.stages.slots import Stages
from lib.model.weights import linear
from lib.support.errors import CourseError

_KINDS = {network: kind for kind, network in NETWORKS.items()}
_NO_ROTATION = numpy.empty((2, 0, 0), numpy.float32)


class Kernels(Backend):
    name = "kernels"

    def __init__(self) -> None:
        self._recordings = Recordings()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # A copy of a model has other blocks to record.

    def can_run(self, device: torch.device, dtype: torch.dtype) -> bool:
        return device.type == "cpu" and dtype == torch.float32 and kernels.usable()

    def embed(self, stage: Callable[..., Tensor], ids: Tensor, table: Tensor) -> Tensor:
        packed = table.as_table() if isinstance(table, PackedWeight) else None
        if stage is not embedding or not packed or not packed.numbers.is_contiguous():
            return super().embed(stage, ids, table)
        out = self.watched("embed", dispatch.look_up)(
            ids.numpy().astype(numpy.int64).ravel(), packed
        )
        return torch.from_numpy(out).view(*ids.shape, packed.shape[0])

    def norm(
        self, stage: Callable[..., Tensor], hidden: Tensor, *weights: Any, epsilon: float
    ) -> Tensor:
        if stage not in (rms_norm, layer_norm) or weights[0].numel() == 1:  # That broadcasts.
            return super().norm(stage, hidden, *weights, epsilon=epsilon)
        weight, bias = (None if each is None else each.numpy(force=True) for each in weights)
        small, centre = float(epsilon), stage is layer_norm

        def step(hidden: Array) -> Array:
            out = numpy.empty(hidden.shape, numpy.float32)
            elementwise.normalize(hidden, weight, small, centre, out)
            return out if bias is None else out + bias

        return self.launch("norm", step, hidden)

    def linear(self, name: str, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        product, added = _product(weight), None if bias is None else bias.numpy(force=True)
        step = product if added is None else lambda hidden: product(hidden) + added
        return self.launch(name, step, hidden, can_add=added is None)

    def activate(self, kind: str, inner: Tensor) -> Tensor:
        return self.launch("activate", partial(_activate, kind), inner)

    def add(self, stream: Tensor, update: Tensor, scale: float) -> Any:
        recording = recording_of(stream)
        if recording and scale == 1 and (fused := recording.add_in_last_step(stream, update)):
            return fused
        step = numpy.add if scale == 1 else lambda stream, update: stream + scale * update
        return self.launch("add", step, stream, update)

    def attend(self, stages: Stages, heads: Heads, qkv: Tensor, placement: Placement) -> Tensor:
        if stages.attention is not attention:
            return super().attend(stages, heads, qkv, placement)
        if heads.rotation and stages.rope is not rope:
            qkv = self.call("rope", partial(_rotate, stages, heads), qkv, placement)
            heads = heads._replace(rotation=None)
        return self.launch("attend", partial(_attend, stages, heads), qkv, placement)

    def experts(self, stages: Stages, chosen: int, hidden: Tensor, *weights: Tensor) -> Tensor:
        if stages.routing is not routing or stages.feed_forward not in _KINDS:
            return super().experts(stages, chosen, hidden, *weights)
        kind, (score, widen, narrow) = _KINDS[stages.feed_forward], map(_product, weights)

        def step(hidden: Array) -> Array:
            # A row for each token and expert of its choice, with each expert's rows together.
            experts, tokens, shares = routes.choose(score(hidden), chosen)
            neurons = _activate(kind, widen(hidden[tokens], NOTHING, experts))
            return routes.combine(narrow(neurons, NOTHING, experts), tokens, shares, len(hidden))

        return self.launch("experts", step, hidden)

    def launch(self, name: str, step: Step, *values: Any, can_add: bool = False) -> Any:
        """Run a step on tensors. While a block is being recorded, only take note of it."""
        if recording := recording_of(values[0]):
            return recording.note(self.watched(name, step), values, can_add)
        result = self.watched(name, step)(*map(as_array, values))
        return torch.from_numpy(result.reshape(*values[0].shape[:-1], result.shape[1]))

    def call(self, name: str, function: Callable[..., Tensor], *values: Any) -> Any:
        if recording := recording_of(values[0]):
            return recording.note(self.watched(name, on_arrays(function)), values)
        return super().call(name, function, *values)

    def run_blocks(
        self, blocks: Iterable[nn.Module], hidden: Tensor, placement: Placement
    ) -> Tensor:
        if len(hidden) > 1:  # Steps take one row of tokens.
            return super().run_blocks(blocks, hidden, placement)
        return as_tensor(self._recordings.run(list(blocks), as_array(hidden), placement))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with threads, super().in_use():
            yield


def _product(weight: Tensor) -> Step:
    """The step `onto + hidden @ weight`. With a stack, `experts` names each token's matrix."""
    usual = isinstance(weight, PackedWeight) and weight.which is None and not weight.transposed
    matrices = weight.matrices if isinstance(weight, PackedWeight) and usual else None

    def step(hidden: Array, onto: Array = NOTHING, experts: Array = ONE_MATRIX) -> Array:
        if matrices and matrices.packed and not matrices.loans:
            return dispatch.product_by(matrices.packed)(hidden, onto, experts)
        rows = torch.from_numpy(hidden)
        if len(experts):
            used, counts = numpy.unique(experts, return_counts=True)
            parts = zip(rows.split(counts.tolist()), used.tolist(), strict=True)
            return torch.cat([linear(part, weight[expert]) for part, expert in parts]).numpy()
        out = linear(rows, weight).numpy()
        return out if onto is NOTHING else onto + out

    return step


def _activate(kind: str, inner: Array) -> Array:
    out = numpy.empty((len(inner), inner.shape[1] // (1 if kind == "gelu" else 2)), numpy.float32)
    elementwise.activate(inner, *(elementwise.SILU if kind == "gated" else elementwise.GELU), out)
    return out


def _rotate(stages: Stages, heads: Heads, qkv: Tensor, placement: Placement) -> Tensor:
    return torch.cat(rotated(stages, heads, qkv, placement), dim=1).transpose(1, 2).flatten(2)


def _attend(stages: Stages, heads: Heads, qkv: Array, placement: Placement) -> Array:
    batch = placement.cache
    if not isinstance(batch, Batch) or placement.slopes is not None:
        by_sequence = torch.from_numpy(qkv).view(*placement.positions.shape, -1)
        return as_array(attend(stages, heads, by_sequence, placement))
    pages = batch.for_backend = batch.for_backend or _Pages(batch, placement)
    layer, query_heads, kv_heads, head_size, scale, window, rotation = heads
    if pages.head_shape != (kv_heads, head_size):  # Nothing in a kernel checks an index.
        raise CourseError("This layer's keys do not have the shape of the model's other layers'.")
    group, index = batch.pool.places[layer]
    stored = pages.keys[index], pages.values[index], batch.slots[group], pages.tokens
    out = numpy.empty((len(qkv), query_heads * head_size), numpy.float32)
    rule = float(scale), window or 2**31, threads.count
    pages.kernel(qkv, pages.rotations[rotation], *stored, *rule, out)
    return out


class _Pages:
    """What every layer's attention needs in one pass, as arrays."""

    def __init__(self, batch: Batch, placement: Placement) -> None:
        self.keys, self.values = as_bits(batch.pool.memory)  # [layers, kv_heads, slots, head_size]
        self.head_shape, self.kernel = self.keys.shape[1::2], attention_kernel(self.keys.shape[3])
        self.tokens = numpy.array([batch.owners, batch.places])
        self.rotations: dict[str | None, Array] = {None: _NO_ROTATION}
        for kind, cos_and_sin in placement.rotations.items():
            self.rotations[kind] = numpy.array([as_array(each) for each in cos_and_sin])


def warm_up(head_size: int, cache_dtype: torch.dtype, experts: bool) -> None:
    """Call each kernel but the product on one token, so that it is compiled or read from disk."""
    qkv, row = (numpy.ones((1, count * head_size), numpy.float32) for count in (3, 1))
    keys = as_bits(torch.zeros(1, 1, head_size, dtype=cache_dtype, device="cpu"))
    slots = numpy.zeros((2, 1), numpy.int64)
    elementwise.normalize(row, row[0], 1.0, False, row)
    if experts:
        routes.combine(row, *routes.choose(row, 1)[1:], 1)
    with threads:
        elementwise.activate(row, *elementwise.SILU, row)
        attention_kernel(head_size)(qkv, _NO_ROTATION, keys, keys, slots, slots, 1.0, 1, 1, row)
