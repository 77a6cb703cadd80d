"""Enter one run's marks in a gradebook, and lose nothing that it holds."""

from collections.abc import Sequence
from pathlib import Path

from lib.grade.checker.catalog import Chapter
from lib.grade.classroom.columns import columns
from lib.grade.classroom.gradebook import Gradebook, one_line
from lib.grade.classroom.grading import Result
from lib.grade.classroom.matching import plain_id
from lib.grade.classroom.record import Mark, Written
from lib.grade.classroom.rows import accounts, find_rows, student_rows
from lib.grade.classroom.sheet import SUMMARY, Row, Sheet, as_text, number_in
from lib.grade.classroom.students import Student
from lib.grade.classroom.submissions import absolute

_BETWEEN = " | "


class Merge:
    """Enters `book` in `sheet`, and brings `record` up to date."""

    def __init__(self, book: Gradebook, sheet: Sheet, record: dict[str, Written]) -> None:
        self.sheet, self.record, self._book = sheet, record, book
        self.outranked: set[Path] = set()  # the notebooks that lost to an earlier run's
        self.kept = 0  # how many cells hold another mark than this run gave
        rows = find_rows(book.students, sheet, record)
        before = {row: self._sums(row) for row in sheet.rows}
        for heading in SUMMARY:
            sheet.add_column(heading, before=[])
        for chapter in book.chapters:
            later = [name for name in sheet.chapters if name > chapter.name]
            sheet.add_column(chapter.name, before=[*later, "total"])
        known = student_rows(sheet, record)
        end = sheet.rows.index(known[-1]) + 1 if known else len(sheet.rows)
        for student in book.students:
            if student not in rows:
                rows[student] = Row({"student": as_text(one_line(student.name))})
                record.pop(rows[student].name, None)  # That of a row which the teacher deleted.
                sheet.rows.insert(end, rows[student])
                end += 1
            self._enter(student, rows[student])
        for row in {*known, *rows.values()}:
            self._sum_up(row, before.get(row, {}))

    def _enter(self, student: Student, row: Row) -> None:
        written = self.record.setdefault(row.name, Written())
        written.accounts |= accounts(student)
        for heading, value in student.entry.columns if student.entry else ():
            key = self.sheet.add_column(heading, before=[*self.sheet.chapters, *SUMMARY])
            if not row[key] or plain_id(row[key]) == plain_id(value):  # It lost its zeros.
                row.cells[key] = as_text(one_line(value))
        old = [note for notes in written.notes.values() for note in notes]
        general, new = list(map(one_line, self._book.general_notes(student))), []
        for chapter in self._book.chapters:
            notes = list(self._book.notes_on(student, chapter))
            if result := self._book.counted(student, chapter):
                notes += self._enter_mark(student, row, chapter, result)
            elif not notes and not row[chapter.name]:
                new.append(f"missing {chapter.name}")
            notes = list(map(one_line, notes))
            new += notes
            # What was said of a mark holds for as long as that mark stands.
            stands = (
                result.path in self.outranked if result else row[chapter.name] or not student.files
            )
            earlier = written.notes.get(chapter.name, []) if stands else []
            written.notes[chapter.name] = list(dict.fromkeys([*earlier, *notes, *general]))
        still_true = {note for notes in written.notes.values() for note in notes}
        _change_notes(row, [note for note in old if note not in still_true], [*new, *general])

    def _enter_mark(
        self, student: Student, row: Row, chapter: Chapter, result: Result
    ) -> list[str]:
        """Gives a note if the cell has not taken this mark."""
        marks, cell = self.record[row.name].marks, row[chapter.name]
        old, standing = marks.get(chapter.name), number_in(cell)
        new = Mark(result.points, str(absolute(result.path)), result.path in student.late)
        earned = f"{result.path.name} earns {new.points:g}"
        if cell and (not old or standing != old.points) and standing != new.points:
            self.kept += 1
            return [f"kept the {cell} in {chapter.name}: {earned}, which an empty cell would take"]
        is_regrade = not old or old.file in (str(absolute(path)) for path in student.files)
        if cell and old and not is_regrade and _rank(new) < _rank(old) and standing == old.points:
            self.kept += standing != new.points
            self.outranked.add(result.path)
            earlier = f"an earlier {self._book.kind}"
            return [f"kept the {cell} in {chapter.name} from {earlier}: {earned}"]
        marks[chapter.name] = new
        if standing != new.points:
            row.cells[chapter.name] = self.sheet.number(new.points)
        if (standing or 0) > new.points:
            _change_notes(row, [], [f"{chapter.name} was {cell}"])
        return []

    def _sums(self, row: Row) -> dict[str, float]:
        names = self.sheet.chapters
        return {
            "total": round(sum(number_in(row[name]) or 0 for name in names), 2),
            "possible": sum(columns()[name].possible for name in names),
        }

    def _sum_up(self, row: Row, before: dict[str, float]) -> None:
        written = self.record.setdefault(row.name, Written())
        gone, new = list[str](), list[str]()
        for name in self.sheet.chapters:
            said = written.notes.get(name, [])
            is_missing = not row[name] and not any(note.startswith("unreadable") for note in said)
            (new if is_missing else gone).append(f"missing {name}")
            is_text = row[name] and number_in(row[name]) is None
            (new if is_text else gone).append(f"{name} is no number, so the total leaves it out")
        sums = self._sums(row)
        for key, value in sums.items():
            standing = number_in(row[key])
            if standing == value or (row[key] and standing is None):  # That may be a formula.
                continue
            if standing is not None and standing not in (before.get(key), written.sums.get(key)):
                new.append(f"{key} was {row[key]}")
            row.cells[key] = self.sheet.number(value)
        written.sums = sums
        _change_notes(row, gone, new)


def _rank(mark: Mark) -> tuple[bool, float]:
    """As within one run: work on time, and then the better score."""
    return not mark.late, mark.points


def _change_notes(row: Row, gone: Sequence[str], new: Sequence[str]) -> None:
    """Whatever else the cell says is the teacher's, and stays."""
    text = before = f"{_BETWEEN}{row['notes']}{_BETWEEN}" if row["notes"] else _BETWEEN
    for note in gone:
        text = text.replace(f"{_BETWEEN}{note}{_BETWEEN}", _BETWEEN)
    for note in new:
        text += f"{note}{_BETWEEN}" * (f"{_BETWEEN}{note}{_BETWEEN}" not in text)
    if text != before:
        row.cells["notes"] = as_text(text.removeprefix(_BETWEEN).removesuffix(_BETWEEN))
