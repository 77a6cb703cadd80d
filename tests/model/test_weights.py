import pytest
import torch
from torch.testing import assert_close

from lib import Pipeline
from lib.grade.checker.tiny import tiny_tokenizer
from lib.model import KVCache, gated_feed_forward, run_pass, tiled_attention, weights
from lib.model.loading import load_model
from lib.model.packed_weight import PackedWeight
from lib.support.hub import ModelFiles
from tests.model.saving import FAMILIES, LLAMA, load, on_kernels, save
from tests.support.test_devices import run_every_path


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def count_packed(pipe):
    return sum(
        isinstance(each, PackedWeight) and each.is_packed() for each in pipe.model.parameters()
    )


@pytest.mark.parametrize("choice", ["int8", "int4"])
@pytest.mark.parametrize("name", ["llama3", "granitemoe"])
def test_holding_rounded_weights_changes_no_digit_until_one_is_edited(tmp_path, name, choice):
    save(tmp_path, *FAMILIES[name], dtype=torch.bfloat16)
    model = load(tmp_path, choice)
    before, held = run_pass(model, [[1, 2, 3]], None, slice(None)), model.state_dict()
    assert torch.equal(run_pass(model, [[1, 2, 3]], None, slice(None)), before)
    held["output_weight"].numpy()[0, 5] += 1
    after = run_pass(model, [[1, 2, 3]], None, slice(None))
    assert (after - before).abs().sum(dim=1).argmax() == 5


def test_looking_at_the_weights_changes_no_digit_and_editing_them_does(tmp_path):
    sizes = {"vocab_size": 320, "hidden_size": 128, "intermediate_size": 192, "head_dim": 32}
    save(tmp_path, settings=LLAMA | sizes, dtype=torch.bfloat16)
    pipe = Pipeline(tiny_tokenizer(), load(tmp_path))

    def both_paths():
        served = run_pass(pipe.model, [[1, 2, 3]], KVCache(pipe.model, 3), slice(None))
        return torch.cat([served, pipe.model([[1, 2, 3]])])

    before = both_paths()
    assert all(weight.sum() for weight in pipe.model.parameters()) and count_packed(pipe) == 10
    assert on_kernels(pipe.model) and torch.equal(both_paths(), before)
    pipe.model.output_weight.mul_(2)
    assert torch.equal(both_paths(), 2 * before)
    pipe.model.output_weight.data = pipe.model.output_weight * 2
    assert torch.equal(both_paths(), 4 * before)


def test_a_swapped_stage_borrows_only_the_experts_that_it_runs_and_its_edits_last(tmp_path):
    save(tmp_path, *FAMILIES["granitemoe"], dtype=torch.bfloat16)
    pipe = Pipeline(tiny_tokenizer(), load(tmp_path))
    stack, sizes = pipe.model.blocks[0].feed_forward.weight_in, set()

    def erasing(hidden, weight_in, *others):
        sizes.add(len(stack.matrices._lent))
        return gated_feed_forward(hidden, weight_in.zero_(), *others)

    with pipe.using(feed_forward=erasing):
        pipe.model([[1]])
    assert max(sizes) == pipe.model.config.experts_per_token
    assert sum(not expert.any() for expert in stack) == pipe.model.config.experts_per_token


@pytest.mark.parametrize("choice", ["exact", "int8", "int4"])
@pytest.mark.parametrize("name", ["llama3", "gpt2", "granitemoe"])
def test_every_path_runs_on_the_floats_that_the_weights_stand_for(tmp_path, name, choice):
    model_type, settings = FAMILIES[name]
    save(tmp_path, model_type, settings | {"vocab_size": 270}, dtype=torch.bfloat16)
    pipe, unpacked = (Pipeline(tiny_tokenizer(), load(tmp_path, choice)) for _ in range(2))
    unpacked.model.to(torch.float64).to(torch.float32)
    assert count_packed(unpacked) == 0
    packed = 2 * (4 + (name == "granitemoe")) + 1 + (not pipe.model.config.tied)
    assert count_packed(pipe) == packed

    replies, ids = run_every_path(pipe), pipe.prompt_ids("the cat")
    assert on_kernels(pipe.model) and all(replies)
    expected = unpacked.model([ids])[0]
    for logits in (pipe.trace("the cat").logits, run_pass(pipe.model, [ids], None, slice(None))[0]):
        if choice == "exact":
            assert_close(logits, expected, atol=1e-4, rtol=0)
        else:  # Rounded weights meet rounded activations, which test_products.py holds exactly.
            assert ((logits - expected).norm(dim=-1) / expected.norm(dim=-1)).median() < 0.03
    if choice == "exact":
        with unpacked.using(attention=tiled_attention):
            assert replies == run_every_path(unpacked)
    assert count_packed(pipe) == packed


@pytest.mark.parametrize(
    ("choice", "bytes_each"), [("exact", 2), ("int8", 1.0625), ("int4", 0.5625)]
)
def test_a_matrix_takes_the_memory_that_was_foreseen(choice, bytes_each):
    storage = weights.Storage(torch.device("cpu"), torch.float32, choice)
    values = normal(2048, 128).bfloat16()
    taken = weights.stored_bytes(storage.keep("blocks.0.feed_forward.weight_in", values))
    assert storage.bytes_each("weight_in", values.dtype) == bytes_each
    assert bytes_each <= taken / values.numel() < 1.01 * bytes_each  # int4 adds 8 bytes a column.


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("choice", ["exact", "int8", "int4"])
def test_pytorch_does_the_work_in_half_precision_or_on_a_gpu(tmp_path, device, choice):
    save(tmp_path, settings=LLAMA | {"vocab_size": 270})
    storage = weights.Storage(torch.device(device), torch.float16, choice)
    pipe = Pipeline(tiny_tokenizer(), load_model(ModelFiles(tmp_path), storage))
    expected = load(tmp_path, choice)([[1, 2, 3]]).softmax(dim=-1)
    assert_close(pipe.model([[1, 2, 3]]).softmax(dim=-1).float().cpu(), expected, atol=0.02, rtol=0)
    assert not on_kernels(pipe.model) and all(run_every_path(pipe))
