"""Lift a learner's finished answers out of their saved notebooks, as one module without `lib`."""

import ast
import contextlib
import io
import symtable
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lib.grade.capstone import chapter_number, definitions
from lib.grade.checker.catalog import find_chapter
from lib.grade.checker.exercise import Exercise
from lib.grade.checker.watch import TooSlow, time_limit
from lib.grade.notebook import Cell, read_cells
from lib.project.child.guard import COURSE, ENGINES
from lib.support.errors import CourseError

_HEADER = '''"""Your answers to the chapters' exercises, each of which has passed its check.

Use one with `from .answers import rope`. `project start` never changes this file: to bring in
later answers, rename or delete it and run that again.
"""'''


class _LeftOut(Exception):
    """Why an answer cannot be taken. With no message, it has not been attempted."""


@dataclass(frozen=True)
class _Statement:
    """One at the top level of a cell."""

    text: str
    binds: frozenset[str]
    uses: frozenset[str]  # of the notebook's global names
    imports: frozenset[str]  # packages, at any depth
    is_import: bool


class Answers:
    """Of each exercise, the latest answer that passes its check, with all that it uses.

    Only those statements are run, and never the rest of a notebook.
    """

    def __init__(self, notebooks: Iterable[Path]) -> None:
        self.taken: list[str] = []  # names
        self.left_out: dict[str, str] = {}  # why, by the name of an answer or of a file
        self._blank: dict[str, None] = {}
        self._statements: dict[str, _Statement] = {}  # by their text
        found = []
        for path in notebooks:
            try:
                cells = read_cells(path)
            except CourseError as error:
                self.left_out[path.name] = str(error)
                continue
            if number := chapter_number(cells):
                found.append((number, path, cells))
        for number, path, cells in sorted(found, key=lambda each: each[0]):
            statements = list(_statements(cells))
            for task in find_chapter(number).exercises:
                if isinstance(task, Exercise) and task.name not in self.taken:
                    self._consider(task, statements, path)

    @property
    def not_attempted(self) -> list[str]:
        return [name for name in self._blank if name not in (*self.taken, *self.left_out)]

    def as_module(self) -> str:
        notes = [f"Left out {name}: {why}" for name, why in self.left_out.items()]
        notes += [f"Not attempted: {', '.join(self.not_attempted)}."] * bool(self.not_attempted)
        comment = [f"# {line}" for note in notes for line in textwrap.wrap(note, 98)]
        imports = [text for text, each in self._statements.items() if each.is_import]
        others = [text for text in self._statements if text not in imports]
        top = filter(None, [_HEADER, "\n".join(comment), "\n".join(sorted(imports))])
        return "\n\n\n".join(["\n\n".join(top), *others]) + "\n"

    def _consider(self, task: Exercise, statements: list[_Statement], path: Path) -> None:
        places = [place for place, each in enumerate(statements) if task.name in each.binds]
        if not places:
            self.left_out.setdefault(task.name, f"no cell of {path.name} that parses defines it.")
        for place in reversed(places):
            needed = _with_what_it_uses(statements, place)
            try:
                _check(task, needed)
                self._add(needed)
            except _LeftOut as reason:
                if str(reason):
                    self.left_out.setdefault(task.name, f"yours in {path.name} {reason}")
                self._blank[task.name] = None
            else:
                self.taken.append(task.name)
                self.left_out.pop(task.name, None)
                return

    def _add(self, needed: list[_Statement]) -> None:
        """Notebooks each have their own names, and in one module those must not clash."""
        others = [each for each in self._statements.values() if each not in needed]
        for new in (each for each in needed if each.text not in self._statements):
            for old in others:
                same_package = new.is_import and old.is_import and new.imports == old.imports
                if (names := new.binds & old.binds) and not same_package:
                    raise _LeftOut(
                        f"needs its own `{min(names)}`, and an earlier answer has another. "
                        "Rename one of the two."
                    )
        self._statements |= {each.text: each for each in needed}


def _check(task: Exercise, needed: list[_Statement]) -> None:
    for statement in needed:
        if packages := statement.imports & (COURSE | ENGINES):
            raise _LeftOut(f"uses {min(packages)}, which your engine may not.")
    namespace: dict[str, Any] = {"__name__": "answers"}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        file = Path(folder, "answers.py")  # numba's cache=True needs a real file.
        file.write_text("\n".join(each.text for each in needed), encoding="utf-8")
        try:
            with time_limit(10):
                exec(compile(file.read_bytes(), file, "exec"), namespace)
        except (Exception, SystemExit, TooSlow) as error:
            raise _LeftOut(f"cannot be defined by itself ({error!r:.200}).") from error
        status = task.mark(namespace.get(task.name)).status
    if status != "passed":
        raise _LeftOut("does not pass its check yet." if status == "failed" else "")


def _with_what_it_uses(statements: list[_Statement], answer: int) -> list[_Statement]:
    """Each name has the meaning that it had at the answer, or else the first that it gets later."""
    needed, waiting = set[int](), [answer]
    while waiting:
        needed.add(place := waiting.pop())
        for name in statements[place].uses:
            places = [other for other, each in enumerate(statements) if name in each.binds]
            end = place if name in statements[place].binds else answer + 1  # as in f = njit(f)
            meant = [other for other in places if other < end][-1:] or places[:1]
            waiting += set(meant) - needed
    return [statements[place] for place in sorted(needed)]


def _statements(cells: list[Cell]) -> Iterator[_Statement]:
    for node, source in definitions(cells):
        if isinstance(node, ast.Import | ast.ImportFrom):  # One name each, to take only those used.
            names, node.names = node.names, []
            texts = [ast.unparse(node) + ast.unparse(name) for name in names]
        else:
            decorators = [f"@{ast.unparse(each)}\n" for each in getattr(node, "decorator_list", [])]
            texts = ["".join(decorators) + str(ast.get_source_segment(source, node))]
        for text in texts:
            with contextlib.suppress(SyntaxError):
                yield _read(text)


def _read(text: str) -> _Statement:
    table, node = symtable.symtable(text, "<cell>", "exec"), ast.parse(text).body[0]
    binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    uses = {s.get_name() for s in table.get_symbols() if s.is_referenced()}
    uses |= binds if isinstance(node, ast.AugAssign) else set()
    scopes = table.get_children()
    for scope in scopes:
        scopes += scope.get_children()
        inner = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        uses |= inner - binds  # A function that calls itself does not need its older versions.
    modules = [a.name for n in ast.walk(node) if isinstance(n, ast.Import) for a in n.names]
    modules += [n.module or "" for n in ast.walk(node) if isinstance(n, ast.ImportFrom)]
    packages = frozenset(module.partition(".")[0] for module in modules)
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    return _Statement(text, frozenset(binds), frozenset(uses), packages, is_import)
