"""Grade notebooks: run each one's cells for their definitions, then apply the course's checks."""

import asyncio
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from lib.grade.checker.catalog import Chapter, chapters
from lib.grade.checker.questions import Explain
from lib.grade.checker.task import Verdict, tidy
from lib.grade.classroom import sandbox as bubblewrap
from lib.grade.classroom.kernel import Kernel
from lib.grade.classroom.replay import Replay
from lib.grade.classroom.written import explanation_beside
from lib.grade.notebook import chapter_of, read_every_cell
from lib.support.errors import CourseError


@dataclass
class Result:
    """What one notebook earned."""

    path: Path
    chapter: Chapter | None = None
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by id
    written: dict[str, str] = field(default_factory=dict)  # explanations, by id
    cell_problems: dict[int, str] = field(default_factory=dict)  # by cell number
    feedback: list[str] = field(default_factory=list)  # a project's, on each milestone
    error: str = ""  # why it could not be graded at all
    patched: str = ""  # a part of the checker, or of a library that it calls, that was replaced
    seed: int = 0

    @property
    def points(self) -> float:
        return tidy(sum(verdict.points for verdict in self.verdicts.values()))

    @property
    def possible(self) -> int:
        return self.chapter.possible if self.chapter else 0


def grade_all(
    paths: Sequence[Path],
    seconds: float,
    on_done: Callable[[], object],
    *,
    seed: int | Mapping[Path, int] = 0,
    sandbox: bool = True,
    hidden: Sequence[Path] = (),
    user: int | None = None,
) -> list[Result]:
    """Grade notebooks side by side, with `seconds` for each cell. Results keep their order.

    `seed` draws the fresh cases. A sandbox shows only Python's folders and `lib`, and in those it
    covers `paths` and `hidden`. Without one, root may give the `user` that runs the notebooks.
    """
    if sandbox:
        bubblewrap.require()
    confinement = bubblewrap.command([*paths, *hidden]) if sandbox else []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    gigabytes = psutil.virtual_memory().available // 2**30  # for a kernel and its marker, one
    results = [Result(path, seed=seed if isinstance(seed, int) else seed[path]) for path in paths]
    waiting = iter(results)
    new_kernel = functools.partial(Kernel, "inside", confinement=confinement, user=user)

    async def work() -> None:
        marker = Kernel("marker", confinement=confinement)
        try:
            for result in waiting:
                await _grade(result, seconds, new_kernel, marker)
                on_done()
        finally:
            await marker.stop()

    async def everything() -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(max(1, min(cores or 1, gigabytes, 16))):
                group.create_task(work())

    asyncio.run(everything())
    return results


async def _grade(
    result: Result, seconds: float, new_kernel: Callable[[str], Kernel], marker: Kernel
) -> None:
    try:
        cells = read_every_cell(result.path)
        code = [cell for cell in cells if cell.is_code]
        result.chapter = chapter = chapter_of(code)
        if not marker.running:
            await marker.start()
        kernel = new_kernel(chapter.number)
        replay = Replay(kernel, marker, code, chapter.tasks, seconds, result.seed)
        try:
            marks = await replay.mark_all()
        finally:
            await kernel.stop()
        result.cell_problems, result.patched = replay.cell_problems, replay.patched
        result.verdicts = {id: marked.verdict for id, marked in marks.items()}
        for number, question in enumerate(chapter.questions, start=1):
            if isinstance(question, Explain):
                parts = marks[question.id].written, explanation_beside(question, number, cells)
                if text := "\n\n".join(filter(None, parts)):
                    result.written[question.id] = text
                    result.verdicts[question.id] = question.mark(text)
    except Exception as error:  # whatever one submission does, the rest of the class is graded
        result.error = str(error) if isinstance(error, CourseError) else repr(error)
        named = (chapter for chapter in chapters() if chapter.name in result.path.name)
        result.chapter = result.chapter or next(named, None)
