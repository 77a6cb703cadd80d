"""Every product against plain arithmetic, and for the same bits in any company."""

import os
import re
import subprocess
import sys
from functools import partial

import numpy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close

from lib.model import kernels, routing
from lib.model.blocks import KINDS, Blocks
from lib.model.kernels import dispatch, integers, routes
from lib.model.kernels.compiling import threads
from lib.model.packing import Packed, SideBySide
from lib.model.rounding import round_matrix
from tests.model.kernels.matrices import normal, random_blocks
from tools import ROOT


def exact(dtype, *shape):
    return Packed.of(normal(*shape).to(dtype))


def rounded(bits, *shape):
    return round_matrix(normal(*shape), bits)


def from_file(kind, *shape):
    *stack, inputs, outputs = shape
    return random_blocks(kind, *stack, outputs, inputs + -inputs % KINDS[kind].weights).packed()


FORMS = {str(each): partial(exact, each) for each in (torch.bfloat16, torch.float16, torch.float32)}
FORMS |= {f"int{bits}": partial(rounded, bits) for bits in (8, 6, 5, 4)}
FORMS |= {kind: partial(from_file, kind) for kind in KINDS}


def as_multiplied(hidden, packed):
    """The activations, rounded to int8 in each group if the weights are rounded."""
    if not packed.is_rounded:
        return hidden.double()
    size, inputs = packed.format.group, hidden.shape[-1]
    groups = pad(hidden, (0, -inputs % size)).unflatten(-1, (-1, size))
    top = groups.abs().amax(dim=-1, keepdim=True).double()
    whole = (groups.double() * (127 / top).float()).round()
    return (whole * top / 127).flatten(-2)[..., :inputs]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=20, deadline=None)
@given(
    tokens=st.integers(1, 14) | st.integers(90, 300),
    inputs=st.integers(1, 600),
    outputs=st.integers(1, 100),
)
def test_the_product(form, tokens, inputs, outputs):
    packed = FORMS[form](inputs, outputs)
    hidden, weights = normal(tokens, packed.shape[0], seed=1), packed.unpack(torch.float32)
    actual = kernels.multiply(hidden, packed)
    assert_close(
        actual.double(), as_multiplied(hidden, packed) @ weights.double(), atol=2e-4, rtol=0
    )
    for alone in (slice(-1, None), slice(0, 3)):
        assert torch.equal(kernels.multiply(hidden[alone], packed), actual[alone])
    added = dispatch.product_by(packed)(hidden.numpy(), 0.5 * actual.numpy())
    assert torch.equal(torch.from_numpy(added), 0.5 * actual + actual)
    ids = numpy.array([outputs - 1, 0])
    assert_close(torch.from_numpy(dispatch.look_up(ids, packed)), weights.T[ids], atol=1e-6, rtol=0)


@pytest.mark.parametrize("form", ["torch.bfloat16", "int4"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_each_token_meets_its_own_expert_with_any_number_of_threads(form, count, monkeypatch):
    stack, experts = FORMS[form](4, 64, 70), numpy.repeat([0, 2, 3], [300, 1, 7])
    hidden = normal(len(experts), 64)
    parts = zip((0, 2, 3), hidden.split([300, 1, 7]), strict=True)
    expected = torch.cat([kernels.multiply(rows, stack[expert]) for expert, rows in parts])
    monkeypatch.setattr(threads, "count", count)
    actual = dispatch.product_by(stack)(hidden.numpy(), dispatch.NOTHING, experts)
    assert torch.equal(torch.from_numpy(actual), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("byte", [0x00, 0x7F, 0x80, 0xFF])
def test_the_largest_sums_do_not_overflow(kind, byte):
    rows = random_blocks(kind, 1, 256).rows.view(-1, KINDS[kind].size)
    rows[:, slice(0, 192) if kind == "Q6_K" else slice(16 if "K" in kind else 2, None)] = byte
    blocks, hidden = Blocks(kind, rows.view(1, -1)), torch.tensor([[1.0], [-1.0]]).expand(2, 256)
    actual = kernels.multiply(hidden, blocks.packed())
    assert_close(actual, hidden @ blocks.floats().T, atol=1e-4, rtol=1e-4)


def test_zeros_stay_zeros_and_a_nan_or_an_infinity_is_not_rounded_away():
    hidden = torch.zeros(4, 64)
    hidden[1:, 40] = torch.tensor([1e-44, torch.nan, torch.inf])
    actual = kernels.multiply(hidden, rounded(4, 64, 3))
    assert not actual[:2].any() and not actual[2:].isfinite().any()


def test_parts_side_by_side():
    parts, hidden = [from_file("Q4_K", 256, 5), from_file("Q6_K", 256, 40)], normal(3, 256)
    expected = torch.cat([kernels.multiply(hidden, part) for part in parts], dim=1)
    assert torch.equal(kernels.multiply(hidden, SideBySide(parts)), expected)
    added = dispatch.product_by(SideBySide(parts))(hidden.numpy(), expected.numpy())
    assert torch.equal(torch.from_numpy(added), 2 * expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_16_bit_number_is_widened_exactly(dtype):
    numbers = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)[None]
    actual = kernels.multiply(torch.ones(1), Packed.of(numbers))
    finite = numbers[0].isfinite()
    assert torch.equal(actual[finite], numbers[0, finite].float())


@pytest.mark.parametrize("form", ["torch.float32", "int4"])
def test_a_product_of_the_wrong_shapes_is_refused(form):
    with pytest.raises(ValueError, match="do not fit"):
        kernels.multiply(torch.ones(7), FORMS[form](8, 3))
    with pytest.raises(ValueError, match="do not fit"):
        product = dispatch.product_by(FORMS[form](2, 8, 3))
        product(normal(1, 8).numpy(), dispatch.NOTHING, numpy.array([2]))


@pytest.mark.parametrize("chosen", [1, 3, 7])
def test_routes(chosen):
    scores = normal(9, 7)
    experts, tokens, shares = routes.choose(scores.numpy(), chosen)
    assert (numpy.diff(experts) >= 0).all()
    combined = routes.combine(numpy.eye(7, dtype=numpy.float32)[experts], tokens, shares, 9)
    routed = routing(scores, torch.eye(7), experts_per_token=chosen)
    assert_close(torch.from_numpy(combined), torch.zeros(9, 7).scatter(1, *routed))


def test_the_best_instructions_are_chosen():
    vector_units = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    usual = "AVX2 VNNI" if vector_units else "AVX2 VNNI Arm plain"
    assert integers.INSTRUCTIONS in os.environ.get("EXPECTED_INSTRUCTIONS", usual).split()


@pytest.mark.slow
@pytest.mark.parametrize(
    "features", ["", "+avx,+avx2,+fma,+f16c", "+avx,+avx2,+fma,+f16c,+avx512f,+avx512bw"]
)
def test_a_lesser_processor(features):
    if not {"avx2", *re.findall(r"\w+", features)} <= integers.FEATURES:
        pytest.skip("This processor cannot stand in for that one.")
    limits = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    limits["EXPECTED_INSTRUCTIONS"] = "AVX2" if features else "plain"
    chosen = "instructions or (overflow or the_product) and (Q8_0 or Q5_K or Q4_0 or Q6_K)"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    run = subprocess.run(
        command, env=os.environ | limits, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout


@pytest.mark.slow
@pytest.mark.skipif("avx2" not in integers.FEATURES, reason="needs an x86 processor")
def test_the_product_compiles_for_vnni_without_avx512(tmp_path):
    """As on Intel's laptops. With no tokens the instruction is not run, so any x86 will do."""
    script = """
from lib.model.kernels import ready, rounded_products
from tests.model.kernels.matrices import random_blocks
from tools import ROOT
assert ready(packed := random_blocks("Q6_K", 16, 256).packed(), as_table=True)
print(*rounded_products.kernels_for(packed.format)[0].inspect_asm().values())
"""
    limits = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CACHE_DIR": str(tmp_path)}
    limits["NUMBA_CPU_FEATURES"] = "+avx,+avx2,+fma,+f16c,+avxvnni"
    command = [sys.executable, "-c", script]
    assembly = subprocess.check_output(command, env=os.environ | limits, cwd=ROOT, text=True)
    assert re.search(r"\{vex\}\s+vpdpbusd", assembly) and "%zmm" not in assembly
