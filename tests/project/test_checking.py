"""The solution passes every milestone, the skeleton none, and the report leads with what to do."""

import shutil

import pytest

from lib.project.checking import ELECTIVES, MILESTONES, Report, Result, check
from lib.support.errors import CourseError
from tools import ROOT
from tools.planted_bugs.bugs import BUGS, SOLUTION

SKELETON = ROOT / "lib" / "project" / "skeleton"


@pytest.mark.weights
@pytest.mark.slow
def test_the_solution_passes_every_milestone_and_all_three_electives():
    report = check(SOLUTION, seed=0)
    assert [(each.name, each.passed) for each in report.milestones] == [
        (name, True) for name in MILESTONES
    ], report
    lines = report.milestones[-1].feedback.splitlines()
    assert tuple(line.partition(":")[0] for line in lines) == ELECTIVES


@pytest.mark.weights
def test_the_blank_skeleton_passes_nothing_and_is_told_where_to_start(tmp_path):
    report = check(shutil.copytree(SKELETON, tmp_path / "mine"))
    assert not any(each.passed for each in report.milestones)
    assert all(each.title.endswith("not there yet") for each in report.milestones), (
        report.milestones
    )
    lines = str(report).splitlines()
    assert "logits in model.py" in lines[1] and len(lines) == 12


@pytest.mark.weights
def test_a_mistake_is_placed_and_named_and_a_seed_repeats_it(tmp_path):
    bug, folder = BUGS[0], shutil.copytree(SOLUTION, tmp_path / "engine")
    (folder / bug.file).write_text(bug.planted(), encoding="utf-8")
    report = check(folder, 1)
    (result,) = report.milestones
    assert not result.passed
    assert "first go wrong in layer 0's RoPE" in result.feedback and bug.says in result.feedback
    assert check(folder, "logits", seed=report.seed) == report


def test_an_engine_that_borrows_passes_nothing(tmp_path):
    folder = shutil.copytree(SOLUTION, tmp_path / "mine")
    (folder / "helper.py").write_text("import lib\n")
    results = check(folder).milestones
    assert [each.name for each in results if "imports lib" in each.feedback] == list(MILESTONES)
    assert not any(each.passed for each in results)


@pytest.mark.parametrize("milestone", [0, 10, "cache", 1.5, True])
def test_an_unknown_milestone_is_refused_with_the_known_ones(milestone):
    with pytest.raises(CourseError, match="kv_cache"):
        check(SOLUTION, milestone)


def test_a_report_explains_only_its_first_failure_and_keeps_text_as_text():
    said = "It raised <script>\x1b[2J\n  model.py, line 3\nLikely cause: `x`."
    results = [Result("logits", True, "Close."), Result("generation", False, said)]
    report = Report([*results, Result("kv_cache", False, "Hidden.")], seed=7)
    for shown in (str(report), report._repr_html_()):
        assert all(
            part in shown for part in ("Close.", "model.py, line 3", "3. kv_cache", "Seed 7")
        )
        assert "Hidden." not in shown and "\x1b" not in shown
    assert "<script>" not in report._repr_html_()


def test_every_planted_bug_still_applies():
    for bug in BUGS:
        compile(bug.planted(), bug.name, "exec")
    assert {bug.milestone for bug in BUGS} == {*MILESTONES[:-1], *ELECTIVES}
