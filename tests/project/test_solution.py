"""What our engine promises beyond the milestones, and what it shares with the skeleton."""

import re
import subprocess
import sys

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
        for tuned, usual in [(b"bool = True", b"bool = False"), (b"int = 96", b"int = 256")]:
            ours = ours.replace(tuned, usual) if path.name == "settings.py" else ours
        assert ours == path.read_bytes()


def test_the_skeleton_fetches_the_courses_revision():
    source = (SKELETON / "checkpoint.py").read_text(encoding="utf-8")
    assert re.findall("[0-9a-f]{40}", source) == [COURSE_MODELS[DEFAULT_MODEL].revision]


def test_the_kernel_multiplies_any_number_of_tokens_and_never_overflows():
    # In a process of its own: numba's cache holds the package's name, which must be `engine`.
    code = """if True:
        import torch
        from engine.kernels import QuantizedMatrix

        torch.manual_seed(0)
        for inputs in (64, 1536):
            weight = torch.randint(-127, 128, (32, inputs)).float()
            hidden = torch.randn(11, inputs)  # Tiles of 6, 3 and 1.
            weight[:, 0], weight[0], hidden[0], hidden[1] = 127, 127, -5, 0
            expected = hidden @ weight.T
            error = (QuantizedMatrix(weight)(hidden) - expected).abs().max()
            print(float(error / expected[2:].abs().max()))
    """
    errors = subprocess.check_output([sys.executable, "-c", code], cwd=SOLUTION.parent).split()
    assert [float(error) < 1e-3 for error in errors] == [True, True]
