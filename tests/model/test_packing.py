import threading

import gguf
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from lib.model import kernels
from lib.model.blocks import KINDS, Blocks
from lib.model.packing import Packed, SideBySide, room
from lib.model.rounded import GROUP
from lib.model.rounding import quantize, round_matrix
from tests.model.kernels.matrices import normal, random_blocks


@settings(max_examples=40, deadline=None)
@given(
    st.integers(1, 100),
    st.integers(1, 200),
    st.sampled_from([(), (3,)]),
    st.sampled_from([None, 8, 6, 5, 4]),
)
def test_any_shape_unpacks_to_within_a_step_of_each_weight(inputs, outputs, stack, bits):
    values = normal(*stack, inputs, outputs).bfloat16()
    packed = round_matrix(values, bits) if bits else Packed.of(values)
    floats = packed.unpack(torch.float32)
    assert floats.shape == packed.shape == values.shape
    step = values.float().abs().amax(dim=-2, keepdim=True) / 2 ** (bits - 1) if bits else 0
    assert ((floats - values).abs() <= 1.6 * step).all()
    one, ids = packed[1] if stack else packed, torch.tensor([[outputs - 1, 0, outputs // 2]])
    assert torch.equal(one.columns(ids, torch.float32), (floats[1] if stack else floats).T[ids])


def test_a_matrix_too_large_to_convert_at_once():
    values = normal(600, 3000).bfloat16()
    assert torch.equal(Packed.of(values).unpack(torch.bfloat16), values)
    assert_close(round_matrix(values, 8).unpack(torch.float32), values.float(), atol=0.04, rtol=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_group_worked_by_hand(sign):
    whole, scale = quantize(sign * torch.tensor([4.0, 1.0, -0.7, 0.2, -3.9]), bits=4)
    assert (whole.tolist(), scale.item()) == ([-8, -2, 1, 0, 7], -0.5 * sign)


def test_zeros_stay_zeros_and_an_outlier_harms_only_its_own_group():
    values = normal(3 * GROUP, 1)
    values[:GROUP], values[GROUP] = 0, 1000
    floats = round_matrix(values, 8).unpack(torch.float32)
    assert not floats[:GROUP].any()
    assert_close(floats[2 * GROUP :], values[2 * GROUP :], atol=0.02, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stack", [(), (2,)])
def test_a_gguf_tensor_keeps_every_weight_and_nearly_its_size(kind, stack):
    blocks = random_blocks(kind, *stack, 64, 512)
    expected = gguf.dequantize(blocks.rows.numpy(), gguf.GGMLQuantizationType[kind])
    packed = blocks.packed()
    assert torch.equal(packed.unpack(torch.float32).mT, torch.from_numpy(expected))
    assert torch.equal(blocks.floats(), torch.from_numpy(expected))
    assert sum(each.nbytes for each in packed.tensors()) < 1.03 * blocks.rows.nbytes


@pytest.mark.parametrize("kind", KINDS)
def test_without_the_kernels_blocks_are_moved_to_the_same_places(kind, monkeypatch):
    blocks = random_blocks(kind, 2, 37, 512)
    expected = blocks.floats()
    monkeypatch.setattr(kernels, "_state", {"failed": True})
    assert torch.equal(blocks.packed().unpack(torch.float32).mT, expected)


def test_parts_of_different_kinds_read_as_one_matrix():
    parts = [random_blocks("Q4_K", 5, 256), random_blocks("Q6_K", 40, 256)]
    joined = SideBySide([*map(Blocks.packed, parts)])
    assert torch.equal(joined.unpack(torch.float32).T, torch.cat([*map(Blocks.floats, parts)]))


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("outputs", [(64, 32, 5), (5, 40)])
def test_parts_of_one_kind_become_one_matrix(stack, outputs):
    whole = random_blocks("Q4_K", *stack, sum(outputs), 512)
    parts = [Blocks(whole.kind, rows.clone()) for rows in whole.rows.split(outputs, dim=-2)]
    assert torch.equal(Blocks.packed(*parts).unpack(torch.float32).mT, whole.floats())


def test_prepared_room_is_handed_out_first_and_touched_no_more():
    threads = threading.active_count()
    with room.preparing(2**27):
        pass
    assert threading.active_count() == threads
    first, second, third = (room((size,), torch.uint8) for size in (2**26, 2**25, 2**26))
    assert second.data_ptr() - first.data_ptr() == 2**26 + 64
    assert not 0 < third.data_ptr() - first.data_ptr() < 2**27  # It does not fit there.
