"""The gradebook's file. A teacher may have edited it and saved it from a spreadsheet."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from lib.grade.classroom.columns import columns
from lib.support.errors import CourseError
from lib.support.spreadsheets import column_name, find_header, read_lines, read_rows

SUMMARY = ("total", "possible", "notes")
# A spreadsheet would run the first kind as a formula, and turn the others into numbers or dates.
_NOT_TEXT = re.compile(
    r"\s*[=+\-@＝＋－＠].*|0\d+|\d{12,}|\d+(?:[-/.,:eE]\d+)+|true|false"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?\d+",
    re.IGNORECASE,
)
_PLAIN_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]+)?")


def as_text(text: str) -> str:
    """What a cell must hold for a spreadsheet to keep this text as it is."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def number_in(cell: str) -> float | None:
    """No mark reaches a thousand, so a comma is a decimal one."""
    try:
        number = float(cell.strip().removeprefix("'").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


@dataclass(eq=False)
class Row:
    """Its cells, by the keys of `Sheet.headings`."""

    cells: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "").strip()

    @property
    def name(self) -> str:
        """Without the apostrophe that `as_text` may have added."""
        name = self["student"]
        return name[1:] if name[:1] == "'" and _NOT_TEXT.fullmatch(name[1:]) else name


@dataclass
class Sheet:
    """Every cell is kept as its text, so that one which no mark replaces is written back as is."""

    headings: dict[str, str] = field(default_factory=lambda: {"student": "student"})  # by key
    rows: list[Row] = field(default_factory=list)
    above: str = ""  # the lines before the header
    delimiter: str = ","
    decimal_mark: str = "."

    @property
    def chapters(self) -> list[str]:
        names = columns()
        return [key for key in self.headings if key in names]

    def add_column(self, heading: str, before: list[str]) -> str:
        """Put it ahead of the first of the columns `before`, unless it is there. Gives its key."""
        key, headings = column_name(heading), list(self.headings.items())
        if key not in self.headings:
            places = (place for place, (other, _) in enumerate(headings) if other in before)
            headings.insert(next(places, len(headings)), (key, as_text(heading)))
            self.headings = dict(headings)
        return key

    def number(self, value: float) -> str:
        return f"{round(value, 2):g}".replace(".", self.decimal_mark)

    def as_csv(self) -> str:
        """With a byte-order mark, without which Excel garbles accents."""

        def quoted(cell: str) -> str:  # All text is, in case it is opened with another delimiter.
            return cell if _PLAIN_NUMBER.fullmatch(cell) else '"' + cell.replace('"', '""') + '"'

        table = [self.headings, *(row.cells for row in self.rows)]
        lines = ([quoted(cells.get(key, "")) for key in self.headings] for cells in table)
        body = "".join(self.delimiter.join(line) + "\r\n" for line in lines)
        return "\ufeff" + self.above.replace("\n", "\r\n") + body


def read_sheet(path: Path) -> Sheet:
    """A new sheet if there is no file, or an empty one. Any other must be a gradebook."""
    lines = read_lines(path) if path.is_file() else []
    if not any(line.strip() for line in lines):
        return Sheet()
    names = set(columns())

    def fit(cells: list[str]) -> tuple[bool]:
        keys = set(map(column_name, cells))
        return ("student" in keys and bool(keys & names or keys.issuperset(SUMMARY)),)

    if not (found := find_header(lines, fit)):
        raise CourseError(
            f"{path} is not a gradebook: it lacks a column named student, or one for a chapter, "
            "such as 09_sampling. It was left as it is. Give --csv another name."
        )
    top, delimiter = found
    header, *table = (cells for _, cells in read_rows(lines, top, delimiter, path))
    sheet = Sheet({}, [], "".join(lines[:top]), delimiter)
    for place, heading in enumerate(header):
        key = column_name(heading)
        if key in sheet.headings and key in ("student", *SUMMARY, *sheet.chapters):
            raise CourseError(f"{path} has two columns named {key}. Rename the one that is yours.")
        sheet.headings[f"column {place}" if key in sheet.headings else key] = heading
    sheet.rows = [Row(dict(zip(sheet.headings, cells, strict=False))) for cells in table]
    marks = [row[key] for row in sheet.rows for key in (*sheet.chapters, "total")]
    signs = {sign for mark in marks if number_in(mark) is not None for sign in ".," if sign in mark}
    # A spreadsheet saves with semicolons where the comma is the decimal mark.
    if signs == {","} or (delimiter == ";" and not signs):
        sheet.decimal_mark = ","
    return sheet
