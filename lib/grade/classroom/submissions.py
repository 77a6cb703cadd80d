"""Find what a class handed in, and look into each notebook before any of them runs."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lib.grade.checker.catalog import Chapter
from lib.grade.checker.task import Task
from lib.grade.notebook import chapter_of, read_cells
from lib.support.errors import CourseError

NOTEBOOK = re.compile(r"\.ipynb(\.txt|\.json)?$", re.IGNORECASE)  # browsers add the second suffix
ARCHIVE = re.compile(r"\.(zip|rar|7z|tar|tgz|tar\.gz)$", re.IGNORECASE)
_DOCUMENT = re.compile(r"\.(pdf|py|html?|docx?|odt|rtf|pages|url|webloc)$", re.IGNORECASE)
# What systems and platforms add: Brightspace, nbgrader and Gradescope add the last three.
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
_LITTER |= {"index.html", "timestamp.txt", "submission_metadata.yml"}
EXPLANATIONS = "explanations.txt"
EARLIER = "earlier"  # the folder of feedback that a regrade has replaced


@dataclass(frozen=True)
class Contents:
    """What a notebook's code shows without being run."""

    chapter: Chapter | None = None
    lacking: tuple[Task, ...] = ()  # the chapter's tasks of which it has no trace


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (following a link would lose its name)


def is_work(path: Path) -> bool:
    """Whether this is the kind of thing that a student hands in by mistake for a notebook."""
    if os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises inside a closed folder)
        return path.is_symlink() or not os.access(path, os.R_OK | os.X_OK)
    return bool(ARCHIVE.search(path.name) or _DOCUMENT.search(path.name))


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _LITTER


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, and any folder that is empty, linked or cannot be opened."""
    closed: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=closed.append):
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        files = sorted(name for name in files if not _is_litter(name))
        if EXPLANATIONS in files and Path(parent).name.endswith("feedback"):  # an earlier run's
            files = list(filter(NOTEBOOK.search, files))
            folders[:] = [name for name in folders if name != EARLIER]
        elif not files and not folders:
            yield Path(parent)
        yield from (Path(parent, name) for name in files)
        yield from (Path(parent, name) for name in folders if Path(parent, name).is_symlink())
    yield from (Path(error.filename) for error in closed)


def find_files(
    paths: Sequence[Path], besides: Collection[Path] = ()
) -> tuple[list[Path], list[Path]]:
    """The notebooks and everything else, each once. `besides` are the teacher's own."""
    notebooks: dict[Path, Path] = {}
    others: dict[Path, Path] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise CourseError(f"{path} does not exist. Give notebooks, or folders that hold them.")
        if path.is_dir():
            for file in walk(path):
                kind = notebooks if NOTEBOOK.search(file.name) else others
                kind.setdefault(absolute(file), file)
        elif path.name not in _LITTER:  # A notebook that is named outright may have any suffix.
            is_other = is_work(path) or path.suffix.lower() in (".txt", ".csv")
            kind = others if is_other and not NOTEBOOK.search(path.name) else notebooks
            kind.setdefault(absolute(path), path)
    if not notebooks:
        raise CourseError("Found no .ipynb file there. If the work came as a zip, unpack it first.")
    own = set(map(absolute, besides))
    return list(notebooks.values()), [
        file
        for place, file in others.items()
        if place not in own and (place.parent not in own or is_work(file))
    ]


def look_into(path: Path) -> Contents:
    try:
        cells = read_cells(path)
        chapter = chapter_of(cells)
    except CourseError:  # Grading meets the same fault, and reports it.
        return Contents()
    words = set(re.findall(r"\d\d\.\w+|\w+", "\n".join(cell.source for cell in cells)))
    return Contents(chapter, tuple(t for t in chapter.tasks if not words & {t.id, t.name}))
