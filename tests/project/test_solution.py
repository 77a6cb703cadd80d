"""What our engine promises beyond the milestones, and what it shares with the skeleton."""

import re

import pytest
import torch

from exercises.solutions.engine.kernels import QuantizedMatrix
from lib.support.hub import COURSE_MODELS, DEFAULT_MODEL
from tools import ROOT

SOLUTION, SKELETON = ROOT / "exercises/solutions/engine", ROOT / "lib/project/skeleton"


def test_it_has_1200_lines_at_most():
    assert sum(path.read_bytes().count(b"\n") for path in SOLUTION.rglob("*.py")) <= 1200


def test_the_given_files_are_the_skeletons():
    given = [path for path in SKELETON.glob("*.py") if b"NotImplemented" not in path.read_bytes()]
    assert len(given) == 7
    for path in given:
        ours = (SOLUTION / path.name).read_bytes()
        assert (
            ours.replace(b"quantize: bool = True", b"quantize: bool = False") == path.read_bytes()
        )


def test_the_skeleton_fetches_the_courses_revision():
    source = (SKELETON / "checkpoint.py").read_text(encoding="utf-8")
    assert re.findall("[0-9a-f]{40}", source) == [COURSE_MODELS[DEFAULT_MODEL].revision]


@pytest.mark.parametrize("inputs", [64, 1536])
def test_the_kernel_multiplies_any_number_of_tokens_and_never_overflows(inputs):
    generator = torch.Generator().manual_seed(0)
    weight = torch.randint(-127, 128, (32, inputs), generator=generator).float()
    hidden = torch.randn(11, inputs, generator=generator)  # Tiles of 6, 3 and 1.
    weight[:, 0], weight[0], hidden[0], hidden[1] = 127, 127, -5, 0
    expected = hidden @ weight.T
    assert (
        (QuantizedMatrix(weight)(hidden) - expected).abs() <= 1e-3 * expected[2:].abs().max()
    ).all()
