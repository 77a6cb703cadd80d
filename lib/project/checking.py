"""`project check`: judge a learner's engine, milestone by milestone, from the outside."""

import importlib
import os
import random
import re
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lib.project.folders import project_folder
from lib.project.running import Borrowed, Failure, Probe, Unwritten, vet
from lib.show.kit.feedback import Card, printable
from lib.support.errors import CourseError
from lib.support.validation import require_whole

if TYPE_CHECKING:
    from lib.project.judge.trial import Trial

MILESTONES = (
    "logits",
    "generation",
    "kv_cache",
    "server",
    "batching",
    "pages",
    "chunked_prefill",
    "quantization",
    "elective",
)
ELECTIVES = ("drafts", "schema", "family")
_NOT_YET = "Not there yet. "


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    feedback: str  # A paragraph on each line. An indented line is code, or a row of a table.

    @property
    def title(self) -> str:
        number = MILESTONES.index(self.name if self.name in MILESTONES else "elective") + 1
        failed = "not there yet" if self.feedback.startswith(_NOT_YET) else "not right yet"
        return f"{number}. {self.name}: {'passed' if self.passed else failed}"


@dataclass(frozen=True, repr=False)
class Report:
    """Shown, it explains only the first failure, since later ones often follow from it."""

    milestones: list[Result]
    seed: int

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.milestones)

    def __repr__(self) -> str:
        lines = []
        for result, feedback in self._shown():
            lines.append(result.title)
            for line in feedback:
                wrapped = (
                    [line]
                    if line.startswith(" ")
                    else textwrap.wrap(line, 96, break_on_hyphens=False)
                )
                lines += [f"   {each}" for each in wrapped]
        return printable("\n".join([*lines, "", self._summary()]))

    def _repr_html_(self) -> str:
        cards = []
        for result, feedback in self._shown():
            status = "passed" if result.passed else "failed" if feedback else "later"
            paragraphs = [line for line in feedback if not line.startswith(" ")]
            code = textwrap.dedent("\n".join(line for line in feedback if line.startswith(" ")))
            cards.append(Card(result.title, status, paragraphs, [("", code)] if code else []))
        cards.append(Card(self._summary(), "recorded", [], []))
        return "".join(card.as_html() for card in cards)

    def _shown(self) -> list[tuple[Result, list[str]]]:
        first = next((result for result in self.milestones if not result.passed), None)
        shown = []
        for result in self.milestones:
            lines = result.feedback.removeprefix(_NOT_YET).splitlines()
            if not result.passed and result is not first:
                begun = not result.feedback.startswith(_NOT_YET)
                lines = ["Check this milestone alone to see why."] if begun else []
            shown.append((result, lines))
        return shown

    def _summary(self) -> str:
        failed = [result for result in self.milestones if not result.passed]
        summary = f"{len(self.milestones) - len(failed)} of {len(self.milestones)} passed."
        if len(failed) > 1:
            summary += f" Work on {failed[0].name} next. To hear about a later one, check it alone."
        return f"{summary} Seed {self.seed} repeats this run's inputs."


def check(
    folder: str | os.PathLike[str] | None = None,
    milestone: int | str | None = None,
    *,
    seed: int | None = None,
    sandbox: bool = False,
) -> Report:
    """Check the engine in `folder`, by default my-work/engine, against every milestone or one.

    `milestone` is a number from 1 to 9, a milestone's name, or the name of one elective. The
    inputs are new in each run, unless you give the `seed` of an earlier one.
    """
    names = MILESTONES if milestone is None else (_name_of(milestone),)
    seed = random.randrange(10**6) if seed is None else require_whole("seed", seed, least=0)
    project = project_folder(folder)
    try:
        vet(project)
        return Report(_results(project, names, seed, sandbox), seed)
    except Borrowed as borrowed:
        return Report([Result(name, False, str(borrowed)) for name in names], seed)


def _name_of(milestone: int | str) -> str:
    known = {name: name for name in MILESTONES + ELECTIVES}
    known |= {str(number): name for number, name in enumerate(MILESTONES, start=1)}
    if name := known.get(re.sub("[- ]", "_", str(milestone).lower())):
        return name
    raise CourseError(
        f"There is no milestone {milestone!r}. Give a number from 1 to {len(MILESTONES)}, or one "
        f"of these: {', '.join(MILESTONES + ELECTIVES)}."
    )


def _results(project: Path, names: tuple[str, ...], seed: int, sandbox: bool) -> list[Result]:
    from lib.project.judge import checkpoints, trial  # These import PyTorch.

    real, program = checkpoints.real(), Path(trial.__file__).with_name("probe.py")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        readable = [Path(scratch), *filter(None, [real.folder])]
        with Probe(project, program, readable=readable, sandbox=sandbox) as probe:
            run = trial.Trial(project, probe, sandbox, Path(scratch), real, seed)
            return [_result(name, run.afresh(name)) for name in names]


def _result(name: str, trial: "Trial") -> Result:
    from lib.project.judge.trial import NotYet

    milestone = importlib.import_module(f"lib.project.milestones.{name}")
    try:
        return Result(name, True, milestone.check(trial))
    except (Borrowed, CourseError, OSError):  # The last two are this machine's troubles.
        raise
    except (NotYet, Unwritten) as failure:
        return Result(name, False, f"{_NOT_YET}{failure}")
    except Failure as failure:
        return Result(name, False, str(failure))
    except Exception as error:  # An engine can return anything, and a class's grading must go on.
        said = f"The check could not make sense of what your engine returned ({error!r:.200})."
        return Result(name, False, f"{said} Compare it with the milestone's contract.")
