"""One run's marks for each student, and the notes that say what the teacher should look at."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lib.grade.checker.catalog import Chapter
from lib.grade.classroom.columns import PROJECT
from lib.grade.classroom.grading import Result
from lib.grade.classroom.platforms import is_receipt
from lib.grade.classroom.sheet import SUMMARY, Sheet
from lib.grade.classroom.students import Student
from lib.grade.classroom.submissions import ARCHIVE, Contents, is_work
from lib.show.kit.feedback import printable


@dataclass(frozen=True)
class Gradebook:
    """One run over a class."""

    students: Sequence[Student]
    chapters: Sequence[Chapter]  # the columns
    results: Mapping[Path, Result]
    contents: Mapping[Path, Contents]

    @property
    def kind(self) -> str:
        """What the students handed in."""
        return "project" if PROJECT in self.chapters else "notebook"

    def results_of(self, student: Student) -> list[Result]:
        return [self.results[path] for path in student.files if path in self.results]

    def notes(self, student: Student) -> Iterator[str]:
        for chapter in self.chapters:
            if not any(result.chapter == chapter for result in self.results_of(student)):
                yield f"missing {chapter.name}"
            yield from self.notes_on(student, chapter)
        yield from self.general_notes(student)

    def notes_on(self, student: Student, chapter: Chapter) -> Iterator[str]:
        """On what the student handed in for one chapter."""
        for result in self.results_of(student):
            if result.chapter == chapter and result.error:
                yield f"unreadable {result.path.name}: {result.error}"
            elif result.chapter == chapter and result.patched:
                yield f"PATCHED {chapter.name}: {patch_note(result)}"
        if counted := self.counted(student, chapter):
            yield from self._on_attempts(student, chapter, counted)
            yield from filter(None, [lacking_note(counted, self.contents[counted.path])])

    def general_notes(self, student: Student) -> Iterator[str]:
        for result in self.results_of(student):
            if not result.chapter:
                yield f"unreadable {result.path.name}: {result.error}"
            elif result.chapter not in self.chapters:
                yield f"wrong chapter: {result.path.name} is {result.chapter.name}"
        yield from self._on_other_files(student)
        yield from student.doubts

    def _graded(self, student: Student, chapter: Chapter) -> list[Result]:
        own = self.results_of(student)
        return [result for result in own if result.chapter == chapter and not result.error]

    def counted(self, student: Student, chapter: Chapter) -> Result | None:
        """The best attempt. What late work is worth beside work on time is the teacher's call."""
        return max(
            self._graded(student, chapter),
            key=lambda result: (result.path not in student.late, result.points),
            default=None,
        )

    def _on_attempts(self, student: Student, chapter: Chapter, counted: Result) -> Iterator[str]:
        graded = self._graded(student, chapter)
        late = [result for result in graded if result.path in student.late]
        rivals = late if counted in late else [each for each in graded if each not in late]
        if len(rivals) > 1:
            yield f"duplicate {chapter.name}, the best counts ({_scores(rivals)})"
        if counted in late:
            yield f"LATE {chapter.name}, with no penalty taken off"
        elif late:
            yield f"LATE {chapter.name} too, but the work on time counts ({_scores(late)})"

    def _on_other_files(self, student: Student) -> Iterator[str]:
        others = [path for path in student.files if path not in self.results]
        has_notebook = len(others) < len(student.files)
        # A notebook's data and pictures are no news, and nor is an empty folder.
        others = [
            path
            for path in others
            if is_work(path) or not (has_notebook or is_receipt(path) or path.is_dir())
        ]
        if others:
            names = [path.name for path in others[:3]] + ["..."] * (len(others) > 3)
            note = f"not a {self.kind}, so not graded: {', '.join(names)}"
            if any(ARCHIVE.search(path.name) for path in others):
                note += " (unpack it into a folder of the same name, and grade again)"
            elif any(path.is_dir() for path in others):
                note += " (a link to a folder, or a folder that cannot be opened)"
            yield note
        if student.late and not any(
            result.path in student.late and not result.error for result in self.results_of(student)
        ):
            yield "LATE"


def one_line(text: object) -> str:
    """A name or a path that cannot start a new row, or give orders to a terminal."""
    return printable(str(text)).replace("\n", "\\n").replace("\t", "\\t")


def patch_note(result: Result) -> str:
    return (
        f"the notebook changed `{result.patched}`, which the checks use, so the answers that were "
        "marked after that earned nothing"
    )


def lacking_note(result: Result, contents: Contents) -> str:
    """Chapters gain exercises, and a student cannot answer one that their copy does not have."""
    verdicts = ((task, result.verdicts.get(task.id)) for task in contents.lacking)
    tasks = [task for task, verdict in verdicts if verdict and verdict.status == "not attempted"]
    if not tasks:
        return ""
    points = sum(task.points for task in tasks)
    return (
        f"no cell for {', '.join(task.id for task in tasks)} ({points} of the {result.possible} "
        "points): the notebook may be from an earlier release of the course"
    )


def _scores(results: Sequence[Result]) -> str:
    """Each attempt's points, with its folder where the files have the same name."""
    depth = 1 if len({result.path.name for result in results}) == len(results) else 2
    return ", ".join(f"{'/'.join(each.path.parts[-depth:])}: {each.points:g}" for each in results)


def as_table(sheet: Sheet) -> str:
    """The grader's own columns, for the screen."""
    keys = ["student", *sheet.chapters, *SUMMARY]
    cells = [keys] + [
        [one_line(row.name), *(one_line(row[key]) or "-" * (key != "notes") for key in keys[1:])]
        for row in sheet.rows
        if row.name
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
