"""`project start` adds and never replaces, and brings in only answers that stand by themselves."""

import json
import runpy
from pathlib import Path

import pytest
import torch

from lib.__main__ import main
from lib.project import start
from lib.project.folders import project_folder
from lib.project.running import vet
from lib.project.starting import SKELETON
from lib.support.errors import CourseError
from lib.support.folders import COLAB_DRIVE

NORM = """\
def rms_norm(hidden, weight, bias=None, *, epsilon):
    size = mean_square(hidden.float())  # my own comment
    result = (hidden * torch.rsqrt(size + epsilon)).to(hidden.dtype) * weight
    return result if bias is None else result + bias"""
HELPER = "def mean_square(x):\n    return (x**POWER).mean(-1, keepdim=True)"
EMBEDDING = "def embedding(token_ids, weight):\n    return mean_square(weight)[token_ids]"


def save(path, chapter, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = ["import torch, os\nfrom lib import check", *cells, f'check("{chapter}")']
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": s} for s in sources]}))


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-work").mkdir()
    return tmp_path / "my-work"


def test_a_second_start_adds_only_what_is_missing(work, capsys):
    assert main(["project", "start"]) == 0
    folder = work / "engine"
    vet(folder)
    assert "no answers.py" in capsys.readouterr().out
    assert {path.name for path in folder.iterdir()} == {path.name for path in SKELETON.glob("*.py")}
    (folder / "model.py").write_text("mine")
    (folder / "answers.py").write_text("mine too")
    (folder / "cache.py").unlink()
    save(work / "six.ipynb", "06", "POWER = 2", HELPER, NORM)
    said = repr(start())
    assert "Added cache.py to" in said and "rename or delete it" in said
    assert (folder / "model.py").read_text() == "mine"
    assert (folder / "answers.py").read_text() == "mine too"


@pytest.mark.parametrize("place", ["my-work", COLAB_DRIVE])
def test_an_answer_comes_with_what_it_uses_and_nothing_else_runs(work, place):
    save(
        work.parent / place / "six.ipynb",
        "06",
        "%time size = os.mkdir('ran')\nhidden = os.mkdir('ran')\nPOWER = 1\nPOWER += 1",
        HELPER,
        NORM,
        "def rms_norm(hidden, weight, *, epsilon):\n    return hidden  # a later, wrong try",
        "from lib.model import gated_feed_forward",
        "def block(*arguments):\n    return 0",
        "def fold_norm(*arguments, **options):\n    raise NotImplementedError()",
    )
    (work / "damaged.ipynb").write_text("{")
    said = repr(start())
    text = (work / "engine/answers.py").read_text()
    assert not Path("ran").exists() and "import os" not in text and "# my own comment" in text
    vet(work / "engine")
    rms_norm = runpy.run_path(work / "engine/answers.py")["rms_norm"]
    assert rms_norm(torch.tensor([3.0, 3.0]), 2, epsilon=0).tolist() == pytest.approx([2, 2])
    for reason in (
        "gated_feed_forward: yours in six.ipynb uses lib",
        "block: yours in six.ipynb does not pass",
        "neuron_pushes: no cell of six.ipynb",
        "damaged.ipynb: The file is cut off",
    ):
        assert reason in said and reason in text
    assert "Not attempted: fold_norm." in text


def test_two_helpers_of_one_name_are_not_mixed_up(work):
    save(work / "a/3.ipynb", "03", "def mean_square(x):\n    return x", EMBEDDING)
    save(work / "b/6.ipynb", "06", "POWER = 2", HELPER, NORM)
    answers = start(answers=[work / "a", work / "b/6.ipynb"]).answers
    assert answers.taken == ["embedding"]
    assert "its own `mean_square`" in answers.left_out["rms_norm"]


def test_bad_input_writes_nothing(work):
    (work / "notes.txt").touch()
    for arguments, message in [
        (["my-work"], "holds other files"),
        (["my-work/notes.txt"], "Cannot write"),
        ([None, "absent"], "does not exist"),
    ]:
        with pytest.raises(CourseError, match=message):
            start(*arguments)
    assert [path.name for path in work.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("here", [".", "my-work", "my-work/engine", "my-work/engine/deeper"])
def test_a_folder_means_the_same_from_everywhere(work, monkeypatch, here):
    start(), start("my-work/other")
    Path(here).mkdir(exist_ok=True)
    monkeypatch.chdir(here)
    assert project_folder() == project_folder("my-work/engine") == work / "engine"
    assert project_folder("my-work/new") == work / "new"
    assert project_folder("new") == Path.cwd() / "new"
    monkeypatch.chdir(work / "other")
    assert project_folder() == project_folder(".") == work / "other"
    assert project_folder("../engine") == work / "engine"


def test_on_colab_there_is_no_my_work_at_first(work):
    work.rmdir()
    assert start().folder == work / "engine"
