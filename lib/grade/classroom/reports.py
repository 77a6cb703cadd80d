"""Written reports on a class: each notebook's feedback, and the explanations to mark by hand."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from lib.grade.checker.check import feedback_card
from lib.grade.checker.questions import Explain
from lib.grade.classroom.gradebook import Gradebook, lacking_note, one_line, patch_note
from lib.grade.classroom.grading import Result
from lib.grade.classroom.students import Student
from lib.grade.classroom.submissions import Contents
from lib.show.kit.feedback import printable


def remarks(result: Result, contents: Contents) -> list[str]:
    """What a student should know about their notebook as a whole."""
    parts = [f"Not graded. {result.error}"] if result.error else []
    if result.patched:
        parts.append(textwrap.fill(f"Take note: {patch_note(result)}.", 100))
    if note := lacking_note(result, contents):
        parts.append(textwrap.fill(f"There is {note}.", 100))
    return parts + [f"Cell {n} {text}" for n, text in sorted(result.cell_problems.items())]


def _heading(student: Student, result: Result) -> str:
    chapter = result.chapter.name if result.chapter else "unknown chapter"
    return f"{one_line(student.name)}, {chapter}"


def _feedback(book: Gradebook, student: Student, result: Result) -> str:
    score = f": {result.points:g} of {result.possible} points" if result.chapter else ""
    parts = [
        f"{_heading(student, result)}{score}\n"
        f"File: {one_line(result.path.name)}{' (late)' * (result.path in student.late)}",
        *remarks(result, book.contents[result.path]),
        *result.feedback,
    ]
    for task in result.chapter.tasks if result.chapter else []:
        if task.id in result.verdicts:
            parts.append(feedback_card(task, result.verdicts[task.id]).as_text())
    return printable("\n\n".join(parts)) + "\n"


def _handed_in(book: Gradebook) -> Iterator[tuple[Student, Result]]:
    """Each notebook with its student, in the order found. A group's comes once for each member."""
    order = {path: index for index, path in enumerate(book.results)}
    pairs = [(each, result) for each in book.students for result in book.results_of(each)]
    yield from sorted(pairs, key=lambda pair: order[pair[1].path])


def as_json(book: Gradebook) -> list[dict[str, Any]]:
    return [_entry(book, student, result) for student, result in _handed_in(book)]


def _entry(book: Gradebook, student: Student, result: Result) -> dict[str, Any]:
    tasks = result.chapter.tasks if result.chapter else []
    return {
        "submission": str(result.path),
        "student": student.name,
        "chapter": result.chapter.name if result.chapter else None,
        "points": result.points,
        "possible": result.possible,
        "error": result.error or None,
        "late": result.path in student.late,
        "notes": list(book.notes(student)),
        "seed": result.seed,
        "answers": [
            {
                "id": task.id,
                "status": verdict.status,
                "points": verdict.points,
                "possible": task.points,
            }
            for task in tasks
            if (verdict := result.verdicts.get(task.id))
        ],
        "explanations": [
            {"id": task.id, "answer": result.written[task.id], "model_answer": task.model_answer}
            for task in tasks
            if isinstance(task, Explain) and task.id in result.written
        ],
        "feedback": _feedback(book, student, result),
    }


def explanations(book: Gradebook, earlier: str = "") -> str:
    """Each explain-it question with its model answer, and then what each student wrote.

    This only adds to the `earlier` text, in which the teacher may have written.
    """
    sections = re.split(r"^(?==== )", earlier, flags=re.MULTILINE)
    for chapter in book.chapters:
        for question in chapter.questions:
            if not isinstance(question, Explain):
                continue
            title = f"=== {question.id}:"
            if not any(section.startswith(title) for section in sections):
                sections.append(textwrap.fill(f"{title} {question.prompt}", 100) + "\n")
            place = next(at for at, section in enumerate(sections) if section.startswith(title))
            answers = [("Model answer", textwrap.fill(question.model_answer, 96))]
            for student in book.students:
                own = [r for r in book.results_of(student) if r.chapter == chapter and not r.error]
                for result in own:
                    name = student.name + f" ({result.path.name})" * (len(own) > 1)
                    answers.append((one_line(name), result.written.get(question.id, "(no answer)")))
            for name, text in answers:
                answer = printable(f"\n{name}:\n{textwrap.indent(text, '    ')}\n")
                if answer not in sections[place]:
                    sections[place] = sections[place].rstrip("\n") + f"\n{answer}"
    return "\n\n".join(section.rstrip("\n") for section in sections if section.strip()) + "\n"


def feedback_files(
    book: Gradebook, existing: Callable[[str], str] = lambda _: "", outranked: Collection[Path] = ()
) -> dict[str, str]:
    """The text of each file, under a name that every system accepts and no other file has.

    `existing` gives what a name's file holds now. That name is passed over if it is another
    student's, or if the notebook is `outranked` by the one that the file is about.
    """
    files, taken = {}, set()
    for student, result in _handed_in(book):
        stem = re.sub(r"[^\w-]+", "_", student.name)[:50].strip("_-") or "student"
        stem += f"-{result.chapter.name if result.chapter else 'unreadable'}"
        text = _feedback(book, student, result)
        start = text if result.path in outranked else _heading(student, result)
        name, count = f"{stem}.txt", 1
        while name.casefold() in taken or not (existing(name) or start).startswith(start):
            count += 1
            name = f"{stem}-{count}.txt"
        taken.add(name.casefold())
        files[name] = text
    return files
