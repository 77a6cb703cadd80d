"""The kernels honour every swap, hook and edit, and give way when they cannot run."""

import copy
import multiprocessing
import os
import subprocess
import sys
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from lib import CourseError, Pipeline
from lib.grade.checker.tiny import tiny_tokenizer
from lib.model import gated_feed_forward, kernels
from lib.model.kernels import backend, dispatch, elementwise
from lib.model.packed_weight import PackedWeight
from lib.serve import Engine, PagePool, PageTable, forward_batch
from tests.model.saving import FAMILIES, load, on_kernels, save
from tests.test_pipeline import PATHS, PROMPT, STAGES
from tests.text.saving import save_tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    settings = FAMILIES["granitemoe"][1] | {"vocab_size": 270, "eos_token_id": None}
    save(folder, "granitemoe", settings, dtype=torch.bfloat16)
    save_tokenizer(folder)
    return folder


@pytest.fixture
def pipe(folder):
    return Pipeline.load(folder, device="cpu")


def packed(pipe):
    return [each for each in pipe.model.parameters() if isinstance(each, PackedWeight)]


def reply(pipe):
    """What every path gives, which must be what the reference gives without a cache."""
    options = {"max_new_tokens": 6}
    replies = [pipe.generate(PROMPT, draft=draft, **options) for draft in (None, "lookup")]
    replies.append(pipe.generate_batch([PROMPT, "a"], **options)[0])
    chosen = replies[0].token_ids
    assert [each.token_ids for each in replies] == [chosen] * 3
    logits = pipe.model([pipe.prompt_ids(PROMPT) + chosen])[0, -7:-1]
    if pipe.model.rounded:  # Its cache has 16 bits, which may turn a close call.
        assert (logits.amax(dim=-1) - logits[range(6), chosen] <= 0.2 * logits.std()).all()
    else:
        assert logits.argmax(dim=-1).tolist() == chosen
    return chosen


def is_near(logits, expected):
    """To within the rounding of activations, which a product of floats does without."""
    return ((logits - expected).norm(dim=-1) / expected.norm(dim=-1)).median() < 0.03


@pytest.mark.parametrize("stage", [name for name in STAGES if name not in ("merge", "sampling")])
def test_a_swapped_stage_acts_and_is_given_plain_tensors(pipe, stage):
    original, types = reply(pipe), set()

    def wrong(*arguments, **options):
        types.update(map(type, arguments))
        return STAGES[stage][1](*arguments, **options)

    with pipe.using(**{stage: wrong}):
        assert reply(pipe) != original
    assert types <= {torch.Tensor, nn.Parameter, type(None)}
    assert on_kernels(pipe.model) and reply(pipe) == original
    assert all(weight.is_packed() and weight.matrices._floats is None for weight in packed(pipe))


@pytest.mark.parametrize("weights", ["exact", "int8"])
def test_what_a_stage_writes_to_its_weights_is_kept(folder, weights):
    pipe = Pipeline.load(folder, device="cpu", weights=weights)
    original, weight = reply(pipe), pipe.model.output_weight

    def erasing(hidden, weight):
        return hidden @ weight.data.zero_()

    with pipe.using(projection=erasing):
        pipe.model([[1]])
    assert reply(pipe) != original and not weight.any()


def test_a_swap_or_a_hook_leaves_the_rest_to_the_kernels(tmp_path, monkeypatch):
    save(tmp_path, settings=FAMILIES["llama3"][1] | {"vocab_size": 270})
    pipe, calls = Pipeline(tiny_tokenizer(), load(tmp_path)), Counter()
    for module, name in (
        (dispatch, "product_by"),
        (elementwise, "normalize"),
        (elementwise, "activate"),
        (backend, "attention_kernel"),
    ):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, k=kernel, n=name: calls.update([n]) or k(*a))

    def lost(**stages):
        calls.clear()
        with pipe.using(**{name: STAGES[name][0] for name in stages}):
            pipe.generate(PROMPT, max_new_tokens=1)
        return Counter(product_by=9, normalize=5, activate=2, attention_kernel=1) - calls

    def replayed():
        return [bool(pipe.model._fastest._recordings._of[each].steps) for each in pipe.model.blocks]

    assert lost() == lost(rope=1) == lost(sampling=1) == {} and replayed() == [True, True]
    assert lost(norm=1) == {"normalize": 5} and lost(attention=1) == {"attention_kernel": 1}
    assert lost(feed_forward=1) == {"product_by": 4, "activate": 2} and replayed() == [True, True]
    with pipe.model.blocks[0].attention.qkv.register_forward_hook(lambda *_: None):
        assert lost() == {} and replayed() == [False, True]
    assert lost() == {} and replayed() == [True, True]


def test_a_linear_layer_says_how_it_is_stored_and_can_be_replaced(pipe):
    original, layer = reply(pipe), pipe.model.blocks[0].attention
    assert layer.out.weight is layer.weight_out and layer.out.weight.sum() and layer.out.packed
    layer.weight_out.mul_(2)
    assert not layer.out.packed and layer.qkv.packed
    layer.weight_out.div_(2)
    assert reply(pipe) == original
    layer.out = nn.Sequential(layer.out, Silent())
    assert reply(pipe) != original


def test_a_copy_of_a_model_is_its_own(pipe):
    original, twin = reply(pipe), Pipeline(pipe.tokenizer, copy.deepcopy(pipe.model))
    assert on_kernels(twin.model) and reply(twin) == original
    twin.model.blocks[0].attention.weight_out.neg_()
    assert reply(twin) != original == reply(pipe)


def test_rounded_weights_stay_packed_while_a_stage_reads_them(folder):
    pipe = Pipeline.load(folder, device="cpu", weights="int4")
    original = pipe.trace(PROMPT).logits
    with pipe.using(feed_forward=lambda *arguments: gated_feed_forward(*arguments)):
        assert reply(pipe) and is_near(pipe.trace(PROMPT).logits, original)
    assert pipe.model.blocks[0].feed_forward.weight_in.is_packed()


def test_a_hook_acts_until_it_is_removed(pipe):
    original, part = reply(pipe), pipe.model.blocks[1].attention

    def negate(module, arguments, output):
        return -output if module is part else None

    for register in (
        lambda: part.register_forward_hook(negate),
        lambda: part.register_forward_pre_hook(lambda _, given: (-given[0], given[1])),
        lambda: nn.modules.module.register_module_forward_hook(negate),
    ):
        with register():
            assert reply(pipe) != original
        assert on_kernels(pipe.model) and reply(pipe) == original


class Silent(nn.Module):
    def forward(self, hidden):
        return hidden * 0


@pytest.mark.parametrize("weights", ["exact", "int4"])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.blocks[0].attention.weight_out.neg_(),
        lambda model: model.blocks[0].attention.weight_qkv.data.mul_(-1),
        lambda model: [each.neg_() for each in model.blocks[0].feed_forward.weight_out],
        lambda model: model.embedding_table.neg_(),
        lambda model: model.final_norm.weight.data.neg_(),
        lambda model: setattr(model.final_norm, "weight", nn.Parameter(-torch.ones(1))),
        lambda model: setattr(model, "blocks", model.blocks[1:]),
        lambda model: setattr(model.blocks[0], "feed_forward", Silent()),
        lambda model: setattr(model.blocks[0].feed_forward, "forward", Silent().forward),
        lambda model: setattr(model.blocks[0].attention_norm.weight, "data", -torch.ones(16)),
        lambda model: setattr(
            model.blocks[0].attention, "weight_out", nn.Parameter(torch.zeros(32, 16))
        ),
        lambda model: setattr(
            model.blocks[0].attention.out, "weight", nn.Parameter(torch.zeros(32, 16))
        ),
        lambda model: prune.l1_unstructured(model.blocks[0].attention, "weight_out", 0.9),
        lambda model: parametrize.register_parametrization(
            model.blocks[0].attention, "weight_out", Silent()
        ),
        lambda model: setattr(
            block := model.blocks[0],
            "forward",
            wraps(f := block.forward)(lambda *given: -f(*given)),
        ),
        lambda model: model.load_state_dict({k: -v for k, v in model.state_dict().items()}),
    ],
)
def test_any_change_to_the_model_changes_the_reply(folder, weights, change):
    pipe = Pipeline.load(folder, device="cpu", weights=weights)
    original = reply(pipe)
    change(pipe.model)
    assert reply(pipe) != original


@pytest.mark.parametrize(
    "change",
    [
        lambda block: setattr(block.attention.weight_out, "data", -block.attention.weight_out),
        lambda block: setattr(block.attention_norm.weight, "data", -block.attention_norm.weight),
        lambda block: block.attention.weight_qkv.neg_(),
        lambda block: block.attention.out.register_forward_hook(lambda *given: -given[2]),
        lambda block: setattr(block, "feed_forward", Silent()),
    ],
)
def test_a_change_between_two_tokens_acts_on_the_second(pipe, change):
    table = PageTable(PagePool(pipe.model, 1))
    table.reserve(1)
    for _ in range(3):
        table.length = 0
        before = forward_batch(pipe.model, [table], [[5]])
    change(pipe.model.blocks[0])
    table.length = 0
    after = forward_batch(pipe.model, [table], [[5]])
    assert not after.allclose(before) and after.allclose(pipe.model([[5]])[0], atol=1e-4)


def test_a_hook_may_call_another_model(pipe, tiny):
    original, other, seen = reply(pipe), tiny.model.double(), []
    with pipe.model.blocks[0].register_forward_hook(lambda *_: seen.append(other([[1, 2]]))):
        assert reply(pipe) == original
    assert all(logits.equal(other([[1, 2]])) for logits in seen)


def test_a_class_that_is_patched_later_is_obeyed(pipe, monkeypatch):
    original = reply(pipe)
    monkeypatch.setattr(type(pipe.model.blocks[0].feed_forward), "forward", Silent.forward)
    assert reply(pipe) != original


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.register_forward_hook(lambda *given: -given[2]),
        lambda block: block.attention.weight_out.data.neg_(),
        lambda block: block.attention_norm.weight.neg_(),
        lambda block: setattr(block, "feed_forward", Silent()),
    ],
)
def test_an_engine_reuses_no_prefix_from_before_a_change(pipe, change):
    engine = Engine(pipe)

    def cached_tokens():
        request = engine.add(PROMPT * 2, max_new_tokens=6)
        while engine.busy:
            engine.step()
        assert request.text == pipe.generate(PROMPT * 2, max_new_tokens=6).text
        return request.cached_tokens

    assert not cached_tokens() and pipe.model.output_weight.sum() and cached_tokens()
    engine.add(PROMPT * 3, max_new_tokens=1)  # It is queued before a hook, and runs under it.
    with pipe.model.blocks[0].register_forward_hook(lambda *given: -given[2]):
        engine.step()
    assert engine.add(PROMPT * 3, max_new_tokens=1) in (step := engine.step())
    assert next(iter(step)).cached_tokens == cached_tokens()
    for _ in range(2):
        change(pipe.model.blocks[0])
        assert not cached_tokens() and cached_tokens()


def test_a_loaded_model_can_be_trained(pipe):
    token_ids = torch.tensor([reply(pipe)])
    optimizer = torch.optim.SGD(pipe.model.requires_grad_().parameters(), lr=10)
    pipe.model(token_ids)[0, -2, token_ids[0, -1]].backward()
    assert all(weight.grad.abs().sum() > 0 for weight in pipe.model.parameters())
    optimizer.step()
    assert reply(pipe) != token_ids[0].tolist()


def test_a_weight_that_is_nan_is_reported(pipe):
    pipe.model.blocks[0].attention_norm.weight[0] = torch.nan
    with pytest.raises(CourseError, match="NaN"):
        pipe.generate(PROMPT)


def test_threads_may_share_a_model(pipe):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(PATHS["generate"], [pipe] * 6)) == {PATHS["generate"](pipe)}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_generate(pipe):
    expected = PATHS["generate"](pipe)

    def generate():
        torch.set_num_threads(1)  # As PyTorch itself requires after a fork.
        sys.exit(PATHS["generate"](pipe) != expected)

    child = multiprocessing.get_context("fork").Process(target=generate)
    child.start()
    child.join()
    assert child.exitcode == 0 and on_kernels(pipe.model)


def test_a_deleted_model_frees_its_weights_at_once(folder):
    pipe = Pipeline.load(folder, device="cpu")
    reply(pipe)
    held = [weakref.ref(weight.matrices.packed.numbers) for weight in packed(pipe)]
    del pipe
    assert held and all(numbers() is None for numbers in held)


def test_pages_that_the_kernels_could_not_safely_write_are_refused(pipe, tiny):
    table, foreign = PageTable(PagePool(pipe.model, 1)), PageTable(PagePool(tiny.model.half(), 1))
    table.pages.append(5)
    foreign.reserve(1)
    for each, words in ((table, "outside its pool"), (foreign, "another shape")):
        with pytest.raises(CourseError, match=words):
            forward_batch(pipe.model, [each], [[1]])


@pytest.mark.parametrize("weights", ["exact", "int8"])
def test_without_numba_the_reference_runs_and_says_why_once(folder, monkeypatch, capsys, weights):
    usual = Pipeline.load(folder, device="cpu", weights=weights)
    expected, logits = reply(usual), usual.trace(PROMPT).logits
    capsys.readouterr()
    monkeypatch.setattr(kernels, "_state", {"failed": False})
    monkeypatch.setattr(kernels, "_compiled", set())
    monkeypatch.setitem(sys.modules, "numba.core", None)
    pipe = Pipeline.load(folder, device="cpu", weights=weights)
    assert not on_kernels(pipe.model) and is_near(pipe.trace(PROMPT).logits, logits)
    assert reply(pipe) == expected or pipe.model.rounded
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot be compiled (ModuleNotFoundError" in line and "reference backend" in line


@pytest.mark.slow
def test_narrow_vectors_and_the_plainest_threads_compile_once_and_say_so(folder, pipe, tmp_path):
    """As on a Mac, or a processor without AVX-512."""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_THREADING_LAYER": "workqueue"}
    settings |= {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "2"}
    command = [
        sys.executable,
        "-m",
        "lib",
        "generate",
        PROMPT,
        "--model",
        folder,
        "--device",
        "cpu",
    ]
    runs = [
        subprocess.run(command, env=os.environ | settings, capture_output=True) for _ in range(2)
    ]
    assert [run.stderr.count(b"\n") for run in runs] == [2, 1]  # The last is of the token limit.
    assert runs[0].stderr.startswith(b"Compiling kernels")
    assert [run.stdout for run in runs] == [(pipe.generate(PROMPT).text + os.linesep).encode()] * 2
