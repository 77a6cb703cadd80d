"""`python -m lib grade`. Importing this is cheap: every verb of the command line does so."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import math
import secrets
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from lib.support.errors import CourseError

if TYPE_CHECKING:
    from lib.grade.checker.catalog import Chapter
    from lib.grade.classroom.gradebook import Gradebook
    from lib.grade.classroom.outputs import Outputs


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sandbox",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="confine each notebook with bubblewrap (Linux); on unless you give --no-sandbox",
    )
    parser.add_argument(
        "--timeout", type=_seconds, default=30.0, metavar="SECONDS", help="for a cell; default: 30"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="notebooks or folders")
    add("--csv", type=Path, metavar="FILE", help="the gradebook to start, or to add to")
    add("--roster", type=Path, metavar="FILE", help="a class list: everybody on it gets a row")
    add(
        "--chapter", action="append", metavar="NN", help="the chapter that was set; may be repeated"
    )
    add(
        "--seed", type=int, metavar="N", help="of the fresh cases; default: the gradebook's, or new"
    )
    add("--json", action="store_true", help="print every result as JSON")
    add_limits(parser)
    add(
        "--feedback",
        type=Path,
        metavar="FOLDER",
        help="where to write feedback; default: beside the gradebook, or else on the screen",
    )


def chapter_named(text: str) -> Chapter:
    """As typed on a command line: 9, 09 or 09_sampling."""
    from lib.grade.checker.catalog import chapters

    for chapter in chapters():
        if text.zfill(2) in (chapter.number, chapter.name) and chapter.exercises:
            return chapter
    numbers = [chapter.number for chapter in chapters() if chapter.exercises]
    raise CourseError(f"No chapter {text!r} has exercises. Give {numbers[0]} to {numbers[-1]}.")


def new_seed() -> int:
    return secrets.randbelow(10**9)


class _Remarks:
    """Standard error, for as long as anybody reads it: `2>&1 | head` must not end the grading."""

    encoding = property(lambda self: sys.stderr.encoding)

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def say(text: str) -> None:
    from lib.grade.classroom.gradebook import one_line

    _Remarks().write(f"{one_line(text)}\n")


def run(arguments: argparse.Namespace) -> int:
    if not importlib.util.find_spec("ipykernel"):
        raise CourseError("Grading runs notebooks, and needs a kernel: pip install ipykernel.")
    from lib.grade.classroom import sandbox
    from lib.grade.classroom.outputs import Outputs

    if arguments.sandbox:
        sandbox.require()
    outputs = Outputs(arguments.csv, arguments.feedback)
    book, seeds = _grade(arguments, outputs)
    publish(book, seeds, outputs, has_roster=bool(arguments.roster), as_json=arguments.json)
    if not arguments.chapter:
        _point_out_strays(book)
    return 0


def publish(
    book: Gradebook,
    seeds: dict[str, int],
    outputs: Outputs,
    *,
    has_roster: bool,
    as_json: bool = False,
) -> None:
    """Save the marks and the feedback, and then show them."""
    from lib.grade.classroom import gradebook, reports

    merge = outputs.save(book, seeds)  # before a closed pipe can stop us
    if as_json:
        print(json.dumps(reports.as_json(book), indent=2), flush=True)
    else:
        texts = [] if outputs.feedback else [reports.explanations(book)]
        texts += [] if outputs.feedback else reports.feedback_files(book).values()
        print(*texts, gradebook.as_table(merge.sheet), sep="\n", flush=True)
    for student in book.students if has_roster else []:
        for path in [] if student.entry else student.files:
            say(f"Matches nobody on the roster: {path}")
    if merge.kept:
        say(f"Kept {merge.kept} of the gradebook's marks in place of this run's: see the notes.")
    if outputs.feedback:
        say(f"Feedback is in {outputs.feedback}")
    kept = f"is kept in {outputs.seed_file}" if outputs.seed_file else "repeats them with --seed"
    for seed in sorted({result.seed for result in book.results.values() if not result.error}):
        say(f"The fresh cases came from seed {seed}, which {kept}")


def _grade(arguments: argparse.Namespace, outputs: Outputs) -> tuple[Gradebook, dict[str, int]]:
    """The marks, and the seed by chapter. Whatever could refuse comes before a notebook runs."""
    from tqdm import tqdm

    from lib.grade.classroom import grading, submissions
    from lib.grade.classroom.gradebook import Gradebook
    from lib.grade.classroom.owners import find_owners
    from lib.grade.classroom.roster import read_roster
    from lib.grade.classroom.rows import find_rows
    from lib.grade.classroom.students import gather

    asked = sorted(set(map(chapter_named, arguments.chapter or [])))
    roster = read_roster(arguments.roster) if arguments.roster else []
    teachers = [*outputs.paths, *filter(None, [arguments.roster])]
    notebooks, others = submissions.find_files(arguments.paths, besides=teachers)
    outputs.check(notebooks, arguments.roster)
    recorded = {"": new_seed()} | outputs.recorded_seeds()
    if arguments.seed is not None:
        recorded = {"": arguments.seed}

    contents = {path: submissions.look_into(path) for path in notebooks}
    chapters = {path: found.chapter for path, found in contents.items()}
    owners = find_owners(arguments.paths, chapters, others)
    students = gather(owners, chapters, roster)
    find_rows(students, *outputs.read())
    seeds = {
        path: recorded.get(chapter.name if chapter else "", recorded[""])
        for path, chapter in chapters.items()
    }
    if unread := [str(path) for path in others if path not in owners or submissions.is_work(path)]:
        sample = ", ".join(unread[:3]) + ", ..." * (len(unread) > 3)
        say(f"Passed over {len(unread)} that are not notebooks: {sample}")

    wanted = " and ".join(chapter.name for chapter in asked)
    results = {
        path: grading.Result(
            path, chapter, error=f"This is {chapter.name}, not {wanted}.", seed=seeds[path]
        )
        for path, chapter in chapters.items()
        if asked and chapter and chapter not in asked
    }
    to_run = [path for path in notebooks if path not in results]
    screen = cast("TextIO", _Remarks())
    with tqdm(total=len(to_run), desc="Grading", unit="notebook", file=screen) as progress:
        graded = grading.grade_all(
            to_run,
            arguments.timeout,
            progress.update,
            seed=seeds,
            sandbox=arguments.sandbox,
            hidden=[*arguments.paths, *teachers],
        )
    results |= {result.path: result for result in graded}
    columns = asked or sorted({result.chapter for result in graded if result.chapter})
    book = Gradebook(students, columns, {path: results[path] for path in notebooks}, contents)
    used = {each.chapter.name: seeds[each.path] for each in graded if each.chapter}
    return book, {"": recorded[""]} | used


def _point_out_strays(book: Gradebook) -> None:
    """One notebook of the wrong chapter adds a column, and raises everybody's `possible`."""
    counts = Counter(each.chapter for each in book.results.values() if each.chapter).most_common()
    if counts and counts[0][1] >= 3 * counts[-1][1]:
        (usual, _), (stray, count) = counts[0], counts[-1]
        say(
            f"Only {count} handed in {stray.name}, which counts in everybody's `possible`. "
            f"If you set just {usual.name}, delete that column and add --chapter {usual.number}."
        )
