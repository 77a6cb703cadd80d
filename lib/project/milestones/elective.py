"""Milestone 9: any one of drafts, a schema, or a second family."""

from lib.project.judge.trial import NotYet, Trial
from lib.project.milestones import drafts, family, schema
from lib.project.running import Borrowed, Failure, Unwritten

ELECTIVES = {"drafts": drafts.check, "schema": schema.check, "family": family.check}


def check(trial: Trial) -> str:
    passed, begun, unbegun = [], [], []
    for name, elective in ELECTIVES.items():
        try:
            passed.append(f"{name}: {elective(trial.afresh(name))}")
        except Borrowed:
            raise
        except (NotYet, Unwritten) as failure:
            unbegun.append(f"{name}: {' '.join(str(failure).splitlines())}")
        except Failure as failure:
            begun.append(f"{name}: {failure}")
    if passed:
        return "\n".join(passed + [f"Not passed, and not needed, is {each}" for each in begun])
    if begun:
        raise Failure("\n".join(begun))
    raise NotYet("\n".join(["No elective is there yet. Any one of the three will do.", *unbegun]))
