"""`python -m lib project start | check | grade | race`: a learner's own engine."""

import argparse
import json
from pathlib import Path

_FOLDER = "the engine's folder; default: my-work/engine"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    start, check, grade, race = (
        actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in (
            ("start", "copy the skeleton of an engine, without overwriting anything"),
            ("check", "check an engine's milestones"),
            ("grade", "grade a class's engines into the gradebook"),
            ("race", "race engines against lib"),
        )
    )
    start.set_defaults(action=_start)
    start.add_argument("folder", nargs="?", metavar="FOLDER", help=_FOLDER)
    start.add_argument(
        "--answers",
        nargs="+",
        default=[],
        metavar="PATH",
        help="your exercise notebooks, or their folder; default: those in my-work",
    )

    check.set_defaults(action=_check)
    check.add_argument("folder", nargs="?", metavar="FOLDER", help=_FOLDER)
    check.add_argument("--milestone", metavar="N_OR_NAME", help="check only this one")
    check.add_argument("--seed", type=int, metavar="N", help="repeat an earlier run's inputs")
    check.add_argument("--json", action="store_true", help="print the results as JSON")

    grade.set_defaults(action=_grade)
    add = grade.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders of projects, or their zips")
    add("--csv", type=Path, metavar="FILE", help="the gradebook to start, or to add to")
    add("--roster", type=Path, metavar="FILE", help="a class list: everybody on it gets a row")
    add("--seed", type=int, metavar="N", help="of the inputs; default: the gradebook's, or new")
    add("--feedback", type=Path, metavar="FOLDER", help="default: beside the gradebook")

    race.set_defaults(action=_race)
    race.add_argument("folders", nargs="*", metavar="FOLDER", help=_FOLDER)
    for each in (grade, race):
        each.add_argument(
            "--no-sandbox", action="store_true", help="run engines that you trust unconfined"
        )


def run(arguments: argparse.Namespace) -> int:
    return int(arguments.action(arguments))


def _start(arguments: argparse.Namespace) -> int:
    from lib.project.starting import start

    print(start(arguments.folder, arguments.answers))
    return 0


def _check(arguments: argparse.Namespace) -> int:
    from lib.project.checking import check

    report = check(arguments.folder, arguments.milestone, seed=arguments.seed)
    results = [
        {"name": each.name, "passed": each.passed, "feedback": each.feedback}
        for each in report.milestones
    ]
    print(json.dumps({"milestones": results}, indent=2) if arguments.json else report)
    return 0 if all(each.passed for each in report.milestones) else 1


def _grade(arguments: argparse.Namespace) -> int:
    from lib.grade.classroom.command import publish
    from lib.grade.classroom.outputs import Outputs
    from lib.project.grading import grade_class

    outputs = Outputs(arguments.csv, arguments.feedback)
    book, seeds = grade_class(
        arguments.paths, outputs, arguments.roster, arguments.seed, not arguments.no_sandbox
    )
    publish(book, seeds, outputs, has_roster=bool(arguments.roster))
    return 0


def _race(arguments: argparse.Namespace) -> int:
    from lib.project.racing import race

    result = race(*arguments.folders, sandbox=False if arguments.no_sandbox else None)
    print(result)
    return 1 if result.failures else 0
