"""A learner's races, one JSON object to a line. The file is only ever added to."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from lib.project.racing.scoring import Score
from lib.support.errors import CourseError
from lib.support.files import writing

FORMAT = 1


@dataclass(frozen=True)
class Record:
    when: str  # As ISO 8601 writes it.
    trace: int  # The version of the trace and its rules.
    beat: float  # Seconds.
    engine: Score
    lib: Score


def append(path: Path, record: Record) -> None:
    line = json.dumps({"format": FORMAT, **asdict(record)}) + "\n"
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            unfinished = file.read()[-1:] not in (b"", b"\n")  # It must not swallow the new line.
            file.write(b"\n" * unfinished + line.encode())


def read(path: Path) -> tuple[list[Record], list[int]]:
    """The races, and the numbers of the lines that are damaged or of a later format."""
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise CourseError(f"Cannot read {path} ({error.strerror}).") from error
    records, unread = [], []
    for number, line in enumerate(lines, 1):
        try:
            records += [_record(line)] if line.strip() else []
        except (ValueError, TypeError, KeyError):
            unread.append(number)
    return records, unread


def _record(line: bytes) -> Record:
    fields = json.loads(line)
    if fields["format"] != FORMAT:
        raise ValueError
    engine, lib = Score(**fields["engine"]), Score(**fields["lib"])
    for each in (engine, lib):
        drawn = each.goodput, each.throughput, each.ttft or 0, each.longest_pause or 0
        if not all(0 <= value < math.inf for value in drawn):
            raise ValueError
    return Record(fields["when"], fields["trace"], fields["beat"], engine, lib)
