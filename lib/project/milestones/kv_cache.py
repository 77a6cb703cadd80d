"""Milestone 3: the same replies, and after the prompt a step puts one token through the weights."""

from lib.project.judge.checkpoints import seeded
from lib.project.judge.driver import Driver, require_work
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, NotYet, Trial


def check(trial: Trial) -> str:
    engine = Driver(trial, seeded(trial.chance), max_batch_size=1)
    short, single, long = trial.prompts(6, 1, trial.chance.randrange(40, 60))
    reply = engine.add(short, 8)
    steps = engine.finish()
    require_work(steps[0])
    work = [step.tokens for step in steps]
    seen = f"For a prompt of 6 tokens, your steps put {work} tokens through the weights."
    if min(work[1:4]) > 6:
        raise NotYet(f"Each step still reads the whole sequence.\n{seen} It should be 6, then 1s.")
    require_right(
        engine,
        reply,
        cause="The cache does not hold what a full pass would compute. Check which slots are "
        "written and read, and that attention sees no slot beyond the newest token.",
    )
    if sum(work) > 6 + 8 or max(work[1:]) > 1:
        raise Mistake(
            f"{seen} It should be 6, and then 1 in each step.",
            "Tokens whose keys and values are in the cache are passed in again.",
        )

    stale = "The cache or its length is left over from the last request. Each needs its own."
    require_right(engine, engine.alone(single, 4), "An engine's first reply is right.", stale)
    reply = engine.add(long, 50)
    work = [step.tokens for step in engine.finish()]
    require_right(
        engine,
        reply,
        "Short replies are right.",
        "The cache loses something when it grows or fills.",
    )
    if max(work[1:]) > 1:
        raise Mistake(
            f"In a reply of 50 tokens, a step after the prompt put {max(work[1:])} tokens through "
            "the weights. It should be 1.",
            "The cache is rebuilt from the start when it has to grow.",
        )
    without = sum(range(len(long), len(long) + 50))
    return (
        f"A prompt of {len(long)} tokens and a reply of 50 put {sum(work)} tokens through the "
        f"weights. With no cache it would be {without:,}: {without / sum(work):.0f} times more."
    )
