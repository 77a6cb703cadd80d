"""Collects a learner's stages from their saved exercise notebooks, for the capstone."""

import ast
import contextlib
import functools
import io
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lib.decode import sampling
from lib.grade.checker.catalog import find_task
from lib.grade.checker.watch import TooSlow, time_limit
from lib.grade.notebook import Cell, chapter_of, read_cells
from lib.model import attention, embedding, gated_feed_forward, projection, rms_norm, rope, routing
from lib.show.kit.html import Html, block, table
from lib.support.errors import CourseError
from lib.support.folders import COLAB_DRIVE, MY_WORK, course_folder
from lib.text import Tokenizer, merge, to_symbols

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)
_MAGIC = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)  # Jupyter's lines that are not Python.
# Why a stage is lib's. Of several notebooks, the one that got furthest gives the reason.
_REASONS = {
    "missing": "no exercise notebook found",
    "not attempted": "not attempted in {file}, as last saved",
    "undefined": "no cell of {file} defines {name} without an error",
    "failed": "yours in {file} does not pass its check yet",
}


def generate(
    next_token: Callable[[list[int]], int],
    prompt_ids: list[int],
    *,
    end_token_ids: Collection[int],
    max_new_tokens: int,
) -> list[int]:
    """The bare loop of chapter 10. `Pipeline`'s own also streams, caches and keeps time."""
    reply: list[int] = []
    while len(reply) < max_new_tokens:
        token_id = next_token([*prompt_ids, *reply])
        if token_id in end_token_ids:
            break
        reply.append(token_id)
    return reply


_default_tokenizer = functools.cache(Tokenizer.load)

# By the id of the exercise that replaces each.
OURS: dict[str, Callable[..., Any]] = {
    "01.chat_template": lambda messages: _default_tokenizer().chat_text(messages),
    "02.merge": merge,
    "03.embedding": embedding,
    "04.rope": rope,
    "05.attention": attention,
    "06.norm": rms_norm,
    "06.feed_forward": gated_feed_forward,
    "07.routing": routing,
    "08.projection": projection,
    "09.sampling": sampling,
    "10.generate": generate,
}


class LearnerStages(SimpleNamespace):
    """One function for each stage, as an attribute. It displays as a table of whose each is."""

    def _table(self) -> Html:
        rows = [[f"stages.{id[3:]}", int(id[:2]), source] for id, source in self._sources.items()]
        stages = table(["stage", "chapter", "whose"], rows)
        count = f"Stages of your own: {len(self.yours)} of {len(rows)}."
        return block(f"<p><b>{count}</b></p>{stages.markup}", f"{count}\n{stages.text}")

    def _repr_html_(self) -> str:
        return self._table().markup

    def __repr__(self) -> str:
        return self._table().text


def load_stages(folder: str | os.PathLike[str] | None = None) -> LearnerStages:
    """Your functions from the exercises of chapters 1 to 10, with `lib`'s for any that you lack.

    It runs the imports and definitions in your saved exercise notebooks, and takes each function
    that passes its check. It changes no file. With no `folder`, it looks in `my-work/`, beside
    this notebook, in `exercises/`, and on Colab in your mounted Drive.

    The result has `chat_template`, `merge`, `embedding`, `rope`, `attention`, `norm`,
    `feed_forward`, `routing`, `projection`, `sampling` and `generate`, and `lib.text.to_symbols`
    as `to_symbols`. Its `yours` lists the names of those that are yours.
    """
    functions = dict(OURS)
    reasons = dict.fromkeys(OURS, ("missing", ""))
    found: dict[str, str] = {}
    for path in saved_notebooks(folder):
        try:
            cells = read_cells(path)
        except CourseError as error:
            print(f"Skipped {path.name!r}. {error}")
            continue
        number = chapter_number(cells)
        wanted = [id for id in OURS if id not in found and id[:2] == number]
        attempts = _attempts(cells, {find_task(id).name for id in wanted}) if wanted else {}
        for id in wanted:
            function, reason = _best_attempt(id, attempts)
            if function is not None:
                functions[id], found[id] = function, f"yours, from {path.name}"
            elif list(_REASONS).index(reason) > list(_REASONS).index(reasons[id][0]):
                reasons[id] = reason, path.name
    why = {
        id: _REASONS[reason].format(file=file, name=find_task(id).name)
        for id, (reason, file) in reasons.items()
    }
    return LearnerStages(
        **{id[3:]: function for id, function in functions.items()},
        to_symbols=to_symbols,
        yours=[id[3:] for id in OURS if id in found],
        _sources={id: found.get(id) or f"lib's: {why[id]}" for id in OURS},
    )


def saved_notebooks(folder: str | os.PathLike[str] | None) -> Iterator[Path]:
    """Those in `folder`, or else in the places where a learner's usually are."""
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise CourseError(
            f"There is no folder {os.fspath(folder)!r}. Name the one that holds your exercise "
            "notebooks; on Colab, upload them or mount your Drive first."
        )
    for place in _usual_folders() if folder is None else [folder]:
        paths = (path for path in Path(place).expanduser().glob("*.ipynb") if path.is_file())
        yield from sorted(paths, key=lambda path: -path.stat().st_mtime)  # The newest copy first.


def _usual_folders() -> list[Path]:
    course, here = course_folder(), Path.cwd()
    places = [course / MY_WORK, here, here / COLAB_DRIVE, course / COLAB_DRIVE]
    places += [course / "exercises"]
    return [place for place in dict.fromkeys(places) if place.name != "solutions"]  # Not yours.


def chapter_number(cells: list[Cell]) -> str | None:
    """None for a chapter itself, or a notebook that is nothing to do with the course."""
    if any(re.search(r"""check\(\s*["']""", cell.source) for cell in cells):
        with contextlib.suppress(CourseError):
            return chapter_of(cells).number
    return None


def _attempts(cells: list[Cell], names: set[str]) -> dict[str, list[Any]]:
    """Every value that each name is given. A statement that fails costs only itself."""
    namespace: dict[str, Any] = {"__name__": "your_notebook"}
    attempts: dict[str, list[Any]] = {name: [] for name in names}
    for statement, _ in definitions(cells):
        with (
            contextlib.suppress(Exception, SystemExit, TooSlow),
            contextlib.redirect_stdout(io.StringIO()),
            time_limit(10),
        ):
            exec(compile(ast.Module([statement], []), "<your notebook>", "exec"), namespace)
        if "check" in namespace:
            namespace["check"] = lambda *arguments: 0  # `score = check(...)` would show feedback.
        for name, values in attempts.items():
            if name in namespace and not (values and values[-1] is namespace[name]):
                values.append(namespace[name])
    return attempts


def definitions(cells: list[Cell]) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement that defines something, with the source of its cell."""
    for cell in cells:
        # As it stands first, since a line of Python may begin with % or != too.
        for source in (cell.source, _MAGIC.sub(r"\1pass", cell.source)):
            with contextlib.suppress(SyntaxError, ValueError):
                body = ast.parse(source).body
                yield from ((each, source) for each in body if _defines_something(each))
                break


def _defines_something(statement: ast.stmt) -> bool:
    """An import or a function counts inside `try` or `if` too."""
    inside = ast.walk(statement)
    return isinstance(statement, _ASSIGNMENTS) or any(isinstance(n, _DEFINITIONS) for n in inside)


def _best_attempt(id: str, attempts: dict[str, list[Any]]) -> tuple[Any, str]:
    """The latest function that passes its check, or None and a key of `_REASONS`."""
    task = find_task(id)
    reason = "not attempted" if attempts[task.name] else "undefined"
    for function in reversed(attempts[task.name]):
        status = task.mark(function).status
        if status == "passed":
            return function, ""
        if status == "failed":
            reason = "failed"
    return None, reason
