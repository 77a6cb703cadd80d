"""`project grade` puts a class's projects into the gradebook that `grade` keeps."""

import csv
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from lib.__main__ import main
from lib.grade.checker.catalog import find_chapter
from lib.grade.classroom import sandbox
from lib.grade.classroom.columns import MILESTONE_POINTS, PROJECT
from lib.project import grading
from lib.project.checking import MILESTONES
from tools import ROOT

GRADE = ["project", "grade", "class", "--csv", "grades.csv", "--no-sandbox"]


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """In place of the slow checks, a project passes as many milestones as its file says."""
    seeds = []

    def check(folder, *, seed, sandbox):
        seeds.append(seed)
        done = int((folder / "__main__.py").read_text())
        results = (
            SimpleNamespace(name=name, passed=place < done, feedback=f"about {name}\x1b")
            for place, name in enumerate(MILESTONES)
        )
        return SimpleNamespace(milestones=list(results))

    monkeypatch.setattr(grading, "check", check)
    monkeypatch.setattr(grading.checkpoints, "real", lambda: None)
    monkeypatch.chdir(tmp_path)
    return seeds


def hand_in(place, done, inside="engine/"):
    path, files = Path("class", place), {"__init__.py": "", "__main__.py": str(done)}
    if path.suffix == ".zip":
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "a") as archive:
            for name, text in files.items():
                archive.writestr(inside + name, text)
    else:
        path.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (path / name).write_text(text)


def rows():
    with Path("grades.csv").open(encoding="utf-8-sig") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def marks():
    return {name: row["engine_project"] for name, row in rows().items()}


def test_the_column_is_worth_all_the_milestones():
    assert PROJECT.possible == MILESTONE_POINTS * len(MILESTONES)


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("ada", "bo", ["ada", "bo"]),
        ("ada/engine", "bo/my-work/engine", ["ada", "bo"]),
        ("ada_engine.zip", "bo/project.zip", ["ada", "bo"]),
        ("kingada_12_34_engine.zip", "libo_LATE_13_35_engine.zip", ["kingada", "libo"]),
        (
            "Ada King_71_assignsubmission_file/engine.zip",
            "Bo Li_72_assignsubmission_file/engine",
            ["Ada King", "Bo Li"],
        ),
        (
            "Project_ada_attempt_2026-03-01-10-00-00_engine.zip",
            "Project_bo_attempt_2026-03-01-10-00-00_engine.zip",
            ["ada", "bo"],
        ),
        (
            "1-4 - Ada King - Mar 1, 2026 1000 AM/engine.zip",
            "2-4 - Bo Li - Mar 1, 2026 1000 AM/engine.zip",
            ["Ada King", "Bo Li"],
        ),
    ],
)
def test_whose_project_it_is(checked, first, second, names):
    hand_in(first, 9)
    hand_in(second, 2, inside="")
    assert main(GRADE) == 0
    assert marks() == dict(zip(names, ["90", "20"], strict=True))


def test_a_bad_submission_costs_only_itself(checked):
    hand_in("ada/engine", 3)
    hand_in("ada/engine_old", 1)
    hand_in("ada/venv/lib/site-packages/pip", 9)
    hand_in("bo.zip", 9, inside="course/exercises/solutions/engine/")
    hand_in("bo.zip", 4, inside="course\\my-work\\engine\\")
    with zipfile.ZipFile("class/bo.zip", "a") as archive:
        archive.writestr("course/run.py", "")
    hand_in("cy.zip", 1, inside="../../outside/")
    Path("class/di.zip").write_text("cut off")
    Path("class/ed").mkdir()
    Path("class/ed/model.py").touch()
    Path("roster.txt").write_text("ada\nbo\ncy\ndi\ned\nflo\n")
    assert main([*GRADE, "--roster", "roster.txt"]) == 0
    assert marks() == {"ada": "30", "bo": "40", "cy": "10", "di": "", "ed": "", "flo": ""}
    notes = {name: row["notes"] for name, row in rows().items()}
    assert "the best counts" in notes["ada"] and "cannot be unpacked" in notes["di"]
    assert "not a project, so not graded: model.py" in notes["ed"]
    assert notes["flo"] == "missing engine_project"
    feedback = Path("grades-feedback/bo-engine_project.txt").read_text()
    assert "40 of 90 points" in feedback and "\x1b" not in feedback
    assert "Milestone 5, batching: 0 of 10 points\nabout batching" in feedback


def test_one_gradebook_holds_notebooks_and_projects(checked):
    Path("grades.csv").write_text("student,project,09_sampling\nada,A+,7\nbo,B,5\n")
    hand_in("ada/engine", 9)
    assert main(GRADE) == 0
    ada, possible = rows()["ada"], 90 + find_chapter("09").possible
    assert list(ada)[:4] == ["student", "project", "09_sampling", "engine_project"]
    assert (ada["project"], ada["total"], ada["possible"]) == ("A+", "97", str(possible))

    assert main(GRADE) == main([*GRADE, "--seed", "5"]) == main(GRADE) == 0
    assert checked == [checked[0], checked[0], 5, 5]

    shutil.copy(ROOT / "exercises/solutions/16_latency.ipynb", "class/ada")
    assert main(["grade", *GRADE[2:]]) == 0
    ada, more = rows()["ada"], find_chapter("16").possible
    assert list(ada)[2:5] == ["09_sampling", "16_latency", "engine_project"]
    assert (ada["engine_project"], ada["total"]) == ("90", str(97 + more))
    assert (ada["possible"], rows()["bo"]["09_sampling"]) == (str(possible + more), "5")


def test_what_is_refused_runs_nothing(checked, monkeypatch, capsys):
    hand_in("ada/engine", 9)
    hand_in("bo/engine", 9)
    shutil.make_archive("download", "zip", "class")
    monkeypatch.setattr(sandbox, "obstacle", lambda: "Install bubblewrap.")
    Path("empty").mkdir()
    for arguments, message in [
        (GRADE[:-1], "If you trust these projects"),
        (["project", "grade", "download.zip", *GRADE[3:]], "If it is a class's, unpack it"),
        (["project", "grade", "empty", *GRADE[3:]], "Found no project"),
        ([*GRADE, "--csv", "class/ada/engine/__main__.py"], "not a gradebook"),
    ]:
        assert main(arguments) == 1
        assert message in capsys.readouterr().err
    assert not checked and not Path("grades.csv").exists()


def test_ctrl_c_keeps_the_marks_that_are_complete(checked, monkeypatch):
    for place, done in {"ada/engine": 9, "bo/engine": 2, "bo/engine_v2": 5, "cy/engine": 4}.items():
        hand_in(place, done)
    check = grading.check

    def interrupted(folder, **options):
        if folder.name == "engine_v2":
            raise KeyboardInterrupt
        return check(folder, **options)

    monkeypatch.setattr(grading, "check", interrupted)
    main(GRADE)
    assert marks() == {"ada": "90"}
    monkeypatch.setattr(grading, "check", check)
    assert main(GRADE) == 0
    assert marks() == {"ada": "90", "bo": "50", "cy": "40"}
