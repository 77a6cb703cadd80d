"""`project grade`: check a class's projects, for the gradebook that `grade` keeps."""

import re
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from lib.grade.checker.task import Verdict
from lib.grade.classroom import sandbox as bubblewrap
from lib.grade.classroom.columns import MILESTONE_POINTS, PROJECT
from lib.grade.classroom.command import new_seed, say
from lib.grade.classroom.gradebook import Gradebook
from lib.grade.classroom.grading import Result
from lib.grade.classroom.names import own_words
from lib.grade.classroom.outputs import Outputs
from lib.grade.classroom.owners import find_owners
from lib.grade.classroom.roster import read_roster
from lib.grade.classroom.rows import find_rows
from lib.grade.classroom.students import gather
from lib.grade.classroom.submissions import Contents, absolute, walk
from lib.project.checking import check
from lib.project.folders import is_project
from lib.project.judge import checkpoints
from lib.support.errors import CourseError
from lib.support.folders import MY_WORK, is_the_course

_MOST_MEGABYTES, _MOST_FILES = 100, 10_000  # in one zip, once it is unpacked
_NOBODYS = re.compile(r"(?<![^\W_])(engine|project)(?![^\W_])|\.zip$", re.IGNORECASE)


def grade_class(
    paths: Sequence[Path], outputs: Outputs, roster: Path | None, seed: int | None, sandbox: bool
) -> tuple[Gradebook, dict[str, int]]:
    """The marks, and the seed by column. Whatever could refuse comes before a project runs."""
    if sandbox:
        bubblewrap.require("projects")
    listed = read_roster(roster) if roster else []
    projects, others = _handed_in(paths, besides=[*outputs.paths, *filter(None, [roster])])
    outputs.check(projects, roster)
    recorded = outputs.recorded_seeds()
    if seed is None:
        seed = recorded.get(PROJECT.name, recorded.get("", new_seed()))
    column = dict.fromkeys(projects, PROJECT)
    owners = find_owners(paths, column, others, lambda name: own_words(_NOBODYS.sub("", name)))
    students = gather(owners, column, listed)
    find_rows(students, *outputs.read())
    checkpoints.real()  # A model that cannot be fetched is no student's fault.

    results = {}
    try:
        for count, path in enumerate(projects, start=1):
            say(f"Checking {count} of {len(projects)}: {path}")
            results[path] = _grade(path, seed, sandbox)
    except KeyboardInterrupt:  # A class takes hours, so keep the marks that are complete.
        unchecked = column.keys() - results.keys()
        students = [each for each in students if unchecked.isdisjoint(each.files)]
        results = {
            path: results[path] for each in students for path in each.files if path in column
        }
        if not results:
            raise
        say(f"Interrupted, with {len(projects) - len(results)} of the projects still to grade.")
    book = Gradebook(students, [PROJECT], results, dict.fromkeys(projects, Contents(PROJECT)))
    return book, {"": seed, PROJECT.name: seed}


def _grade(path: Path, seed: int, sandbox: bool) -> Result:
    result = Result(path, PROJECT, seed=seed)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = path if path.is_dir() else _unpack(path, Path(scratch, "engine"))
            milestones = check(absolute(folder), seed=abs(seed), sandbox=sandbox).milestones
    except Exception as error:  # whatever one project does, the rest of the class is graded
        result.error = str(error) if isinstance(error, CourseError) else repr(error)
        return result
    for number, each in enumerate(milestones, start=1):
        points = MILESTONE_POINTS * each.passed
        result.verdicts[each.name] = Verdict("passed" if each.passed else "failed", points)
        heading = f"Milestone {number}, {each.name}: {points} of {MILESTONE_POINTS} points"
        result.feedback.append(f"{heading}\n{each.feedback}".strip())
    return result


def _handed_in(paths: Sequence[Path], besides: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The projects, as folders or zips, and the other files. `besides` are the teacher's own."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise CourseError(f"{path} does not exist. Give the folder that holds the projects.")
        if path.is_file():  # It may be the whole class's, which should not become a row.
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    _unpack(path, Path(scratch, "engine"))
            except CourseError as error:
                raise CourseError(f"{path}: {error} If it is a class's, unpack it.") from error
        files |= {absolute(file): file for file in (walk(path) if path.is_dir() else [path])}
    folders = _projects_among(files.values())
    skipped = set(map(absolute, [*folders, *besides]))
    rest = [file for place, file in files.items() if skipped.isdisjoint([place, *place.parents])]
    zips = [file for file in rest if file.suffix.lower() == ".zip" and file.is_file()]
    if not folders and not zips:
        raise CourseError(
            "Found no project there. One is a folder with __init__.py and __main__.py, or its zip."
        )
    return sorted([*folders, *zips]), [file for file in rest if file not in zips]


def _projects_among(files: Iterable[Path]) -> list[Path]:
    """Not the packages of a virtual environment, nor ours if the whole course was handed in."""
    files = [file for file in files if "site-packages" not in file.parts]
    courses = [
        file.parent for file in files if file.name == "run.py" and is_the_course(file.parent)
    ]
    folders = [
        file.parent
        for file in files
        if file.name == "__main__.py" and is_project(file.parent)
        if all(course / MY_WORK in file.parents for course in courses if course in file.parents)
    ]
    return [folder for folder in folders if not any(each in folder.parents for each in folders)]


def _unpack(path: Path, target: Path) -> Path:
    """Gives the project inside. `zipfile` makes no links, and writes nothing outside `target`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if size > _MOST_MEGABYTES * 1e6 or len(members) > _MOST_FILES:
                raise CourseError(
                    f"The zip holds over {_MOST_MEGABYTES} MB or {_MOST_FILES:,} files. "
                    "Hand in only the engine's folder."
                )
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as some Windows tools write
                archive.extract(member, target)
    except CourseError:
        raise
    except Exception as error:  # Each way of compressing has errors of its own.
        raise CourseError(f"It cannot be unpacked as a zip ({error}).") from error
    found = _projects_among(walk(target))
    named = found if len(found) == 1 else [each for each in found if each.name == "engine"]
    if len(named) != 1:
        raise CourseError(
            f"The zip holds {len(found)} folders with __init__.py and __main__.py, and not one."
        )
    return named[0]
