"""What a project's files give away before any of them runs."""

import ast
import functools
import importlib.util
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from lib.project.child.guard import COURSE, ENGINES
from lib.project.failures import borrowed, where
from lib.support.errors import CourseError

LIB = Path(__file__).resolve().parents[1]
SOLUTION = LIB.parent / "exercises" / "solutions" / "engine"
_MOST_LINES_OF_LIB = 400  # A test holds that all of the book's cells have under half as many.
_MOST_BYTES = 2**20  # of one file


def vet(folder: Path) -> None:
    """Raise `CourseError` if `folder` is no project, and `Borrowed` if it visibly borrows."""
    for name in ("__init__.py", "__main__.py"):
        if not (folder / name).is_file():
            lack = f"it has no {name}" if folder.is_dir() else "there is no such folder"
            raise CourseError(
                f"{folder} is not a project: {lack}. Name your engine's folder, or make one with "
                "`project start`."
            )
    if folder.is_symlink() and folder.resolve() == SOLUTION:
        raise borrowed("is a link to the course's solution")
    folder, lines = folder.resolve(), set[bytes]()
    for path in _contents(folder):
        if path.is_symlink():
            target = Path(os.path.realpath(path))
            if any(map(target.is_relative_to, forbidden())) and not target.is_relative_to(folder):
                raise borrowed(f"has a link to ready-made code ({path.relative_to(folder)})")
        elif path.suffix == ".py" and path.is_file():
            with path.open("rb") as file:
                source = file.read(_MOST_BYTES)
            lines |= _telling_lines(source)
            for name, line in _imports(source):
                if name in COURSE | ENGINES:
                    place = where(folder, [(str(path), line, "")])
                    advice = "\nKeep a script that compares the two outside your engine's folder."
                    raise borrowed(f"imports {name}", place + advice)
    if (count := len(lines & _lines_of_lib())) > _MOST_LINES_OF_LIB:
        raise borrowed(f"holds a copy of lib ({count:,} of its lines)")


@functools.cache
def forbidden() -> list[Path]:
    """The folders of the engines that are on this computer."""
    specs = filter(None, map(importlib.util.find_spec, sorted(ENGINES)))
    places = [Path(place) for spec in specs for place in spec.submodule_search_locations or ()]
    return [LIB, SOLUTION, *(place.resolve() for place in places)]


def _contents(folder: Path) -> Iterator[Path]:
    """Without hidden folders, where Git and Jupyter keep old versions, or a virtual environment."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from (Path(parent, name) for name in [*folders, *sorted(files)])


def _imports(source: bytes) -> Iterator[tuple[str, int]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Running it gives the better message.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], node.lineno


def _telling_lines(source: bytes) -> set[bytes]:
    """Those long enough that two people seldom write the same."""
    return {line for line in map(bytes.strip, source.splitlines()) if len(line) >= 30}


@functools.cache
def _lines_of_lib() -> set[bytes]:
    paths = (path for path in LIB.rglob("*.py") if not path.is_relative_to(LIB / "project"))
    return {line for path in paths for line in _telling_lines(path.read_bytes())}
