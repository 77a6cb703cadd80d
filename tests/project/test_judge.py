"""The judge's own instruments: its reference model, its slips, and its count of work."""

import random
from itertools import combinations

import pytest
import torch
import transformers
from torch.nn.functional import linear

from lib.project.judge import reference
from lib.project.judge.checkpoints import reciting, seeded
from lib.project.judge.probe import Watch
from lib.project.judge.replies import TOLERANCE
from lib.project.judge.slips import CacheSlip, Slip

TOKENS = list(range(400, 412))


@pytest.mark.weights
@pytest.mark.parametrize("sizes", [{}, {"tied": True, "qwen_head_size": 48}])
def test_the_reference_equals_transformers_whole_and_in_passes(tmp_path, sizes):
    model = seeded(random.Random(0), **sizes)
    model.save(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    expected = theirs(torch.tensor([TOKENS])).logits[0]
    for cuts in ((), (5, 9, 10, 11)):
        assert torch.allclose(reference.logits(model, TOKENS, cuts=cuts), expected, atol=1e-4)


def test_every_slip_shows_and_differs_from_every_other():
    chance = random.Random(0)
    models = [
        seeded(chance, layers=12, width=64, inner=128, heads=4),
        seeded(chance, qwen_head_size=48),
    ]
    logits = {
        slip: torch.cat([reference.logits(model, TOKENS, slip, (5, 9, 10, 11)) for model in models])
        for slip in (None, *Slip, *CacheSlip)
    }
    for one, other in combinations(logits, 2):
        assert not torch.allclose(logits[one], logits[other], atol=5 * TOLERANCE), (one, other)


def test_a_reciting_model_follows_its_script_but_still_reads_its_context():
    model = reciting(random.Random(0), TOKENS)
    logits = reference.logits(model, TOKENS[:-1])
    assert logits.argmax(-1).tolist() == TOKENS[1:]
    alone = reference.logits(model, TOKENS[-2:-1])
    assert (logits[-1].log_softmax(0) - alone[0].log_softmax(0))[TOKENS[-1]].abs() > 5 * TOLERANCE


@pytest.mark.weights
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_work_is_counted_however_a_product_is_written(tmp_path, mode):
    model = seeded(random.Random(0))
    model.save(tmp_path)
    weight, other = (
        model.weights[f"model.layers.{n}.mlp.down_proj.weight"].float() for n in (0, 1)
    )
    hidden = torch.randn(2, 3, weight.shape[1])
    with mode(), Watch(str(tmp_path)) as watch:
        linear(hidden, weight)
        hidden @ weight.T.contiguous()
        weight @ hidden.mT
        torch.einsum("bti,oi->bto", hidden, weight)
        weight @ hidden[0, 0]
        linear(hidden[0], weight, torch.zeros(len(weight)))
        linear(hidden, other)
    assert watch.products["down_proj"] == [6, 6, 6, 6, 1, 3]
