"""Plant each bug in a copy of the solution, and see if `project check` fails it and names it."""

import argparse
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from lib.project.checking import check
from tools.planted_bugs.bugs import BUGS, SOLUTION


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.planted_bugs", description=__doc__)
    parser.add_argument("words", nargs="*", help="only bugs with one in their name or milestone")
    parser.add_argument("--seed", type=int, help="of the inputs; default: a new one for each bug")
    parser.add_argument("--show", action="store_true", help="print the feedback on every bug")
    given = parser.parse_args()
    words = given.words or [""]
    bugs = [bug for bug in BUGS if any(word in f"{bug.milestone} {bug.name}" for word in words)]
    if not bugs:
        parser.error("no bug has any of those words")

    failed = named = 0
    caches = shutil.ignore_patterns("__pycache__")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "engine")  # Under this name, numba's cache is kept between checks.
        for bug in bugs:
            shutil.copytree(SOLUTION, folder, dirs_exist_ok=True, ignore=caches)
            (folder / bug.file).write_text(bug.planted(), encoding="utf-8")
            report = check(folder, bug.milestone, seed=given.seed)
            feedback = report.milestones[0].feedback
            is_named = not report.passed and bug.says in feedback
            failed, named = failed + (not report.passed), named + is_named
            verdict = "named" if is_named else "MISSED" if report.passed else "failed"
            print(f"{verdict:7}{bug.milestone:16}{bug.name}", flush=True)
            if given.show or not is_named:
                print(textwrap.indent(str(report), " " * 7), end="\n\n", flush=True)
    print(f"Of {len(bugs)} bugs, {failed} failed their milestone, and the feedback named {named}.")
    return 0 if failed == len(bugs) and named >= 0.8 * len(bugs) else 1


if __name__ == "__main__":
    sys.exit(main())
