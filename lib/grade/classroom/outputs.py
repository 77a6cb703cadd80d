"""Where a run's files go. All is checked before the long part, and the marks are saved first."""

import itertools
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lib.grade.classroom import reports
from lib.grade.classroom.gradebook import Gradebook
from lib.grade.classroom.merging import Merge
from lib.grade.classroom.record import Written, as_json, read_record
from lib.grade.classroom.sheet import Sheet, read_sheet
from lib.grade.classroom.submissions import EARLIER, EXPLANATIONS
from lib.support.decoding import decode_text
from lib.support.errors import CourseError
from lib.support.files import write_whole, writing


class Outputs:
    """The gradebook, its record, the feedback folder and the file of seeds. Each may be None."""

    def __init__(self, gradebook: Path | None, feedback: Path | None) -> None:
        self.gradebook, self.feedback = gradebook, feedback
        self.seed_file: Path | None = None
        self.record: Path | None = None
        if feedback:
            self.seed_file = feedback / "seed.txt"
        if gradebook:
            self.feedback = feedback or gradebook.parent / f"{gradebook.stem}-feedback"
            if not (gradebook.is_char_device() or gradebook.is_fifo()):  # as /dev/stdout is
                self.seed_file = gradebook.parent / f"{gradebook.stem}-seed.txt"
                self.record = gradebook.parent / f"{gradebook.stem}-record.json"

    @property
    def paths(self) -> list[Path]:
        return list(filter(None, [self.gradebook, self.feedback, self.seed_file, self.record]))

    def check(self, notebooks: Sequence[Path], roster: Path | None) -> None:
        """Refuse now whatever could not be read or written at the end."""
        if path := self.gradebook:
            with writing(path):
                if path.suffix.lower() == ".ipynb" or _is_among(path, notebooks):
                    raise CourseError(
                        f"--csv {path} would overwrite a notebook. Try --csv grades.csv."
                    )
                if roster and _is_among(path, [roster]):
                    raise CourseError(f"--csv {path} would overwrite the roster. Try another name.")
        self.read()
        files = [self.gradebook, self.record] if self.record else []
        for path in filter(None, files):
            _try_file(path)
        if self.feedback:
            with writing(self.feedback):
                self.feedback.mkdir(parents=True, exist_ok=True)
            _try_file(self.feedback / EXPLANATIONS)
            _read(self.feedback / EXPLANATIONS)
        if self.seed_file:
            _try_file(self.seed_file)

    def read(self) -> tuple[Sheet, dict[str, Written]]:
        if not (self.gradebook and self.record):
            return Sheet(), {}
        with writing(self.gradebook):
            return read_sheet(self.gradebook), read_record(self.record)

    def recorded_seeds(self) -> dict[str, int]:
        """The usual seed, under "", and that of each chapter which was last graded with another."""
        seeds = {}
        for line in _read(self.seed_file).split("\n") if self.seed_file else []:
            if match := re.fullmatch(r"(\w+_\w+ +)?(-?[0-9]{1,100})", line.strip()):
                seeds[(match[1] or "").strip()] = int(match[2])
            elif line.strip():
                raise CourseError(
                    f"{self.seed_file} should hold only the seeds of earlier runs. "
                    "Move it away, to draw a new seed."
                )
        return seeds

    def save(self, book: Gradebook, seeds: Mapping[str, int]) -> Merge:
        try:
            merge = Merge(book, *self.read())  # as it is now: it may have been edited meanwhile
            if self.gradebook:
                write_whole(self.gradebook, merge.sheet.as_csv().encode())
        except CourseError as error:  # A spreadsheet opened it while the notebooks ran.
            raise CourseError(f"{error}{_keep_elsewhere(book)}") from error
        if self.record:
            write_whole(self.record, as_json(merge.record).encode())
        if self.seed_file:
            self._add_seeds(self.seed_file, seeds)
        if folder := self.feedback:
            text = reports.explanations(book, _read(folder / EXPLANATIONS))
            write_whole(folder / EXPLANATIONS, text.encode())
            files = reports.feedback_files(book, lambda name: _peek(folder / name), merge.outranked)
            for name, text in files.items():
                _replace_feedback(folder / name, text)
        return merge

    def _add_seeds(self, path: Path, seeds: Mapping[str, int]) -> None:
        recorded = self.recorded_seeds()
        usual = recorded.get("", seeds[""])
        lines = [] if "" in recorded else [f"{usual}"]
        lines += [
            f"{name} {seed}"
            for name, seed in seeds.items()
            if name and seed != recorded.get(name, usual)
        ]
        if lines:
            write_whole(path, "\n".join([*_read(path).splitlines(), *lines, ""]).encode())


def _read(path: Path) -> str:
    with writing(path):
        return decode_text(path.read_bytes(), str(path)) if path.is_file() else ""


def _peek(path: Path) -> str:
    """A file that cannot be read is nobody's feedback, and is left alone."""
    try:
        return _read(path)
    except CourseError:
        return "?"


def _replace_feedback(path: Path, text: str) -> None:
    """The old text is put aside, since the teacher may have added to it."""
    if (old := _read(path)) == text:
        return
    if old:
        places = (path.parent / EARLIER / f"{path.stem}.{n}.txt" for n in itertools.count(1))
        write_whole(next(place for place in places if not place.exists()), old.encode())
    write_whole(path, text.encode())


def _keep_elsewhere(book: Gradebook) -> str:
    try:
        spare = Path(tempfile.mkdtemp(prefix="grades"), "grades.csv")
        write_whole(spare, Merge(book, Sheet(), {}).sheet.as_csv().encode())
    except (OSError, CourseError):  # That disk is full too.
        return " Then grade again."
    seeds = ", ".join(sorted({str(result.seed) for result in book.results.values()}))
    return f" This run's marks, from --seed {seeds}, are in {spare}."


def _is_among(path: Path, files: Sequence[Path]) -> bool:
    return path.exists() and any(each.exists() and path.samefile(each) for each in files)


def _try_file(path: Path) -> None:
    """A file is written beside its place and then renamed, so both must be allowed."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
        if path.exists():
            path.open("a").close()
