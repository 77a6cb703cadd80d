"""Milestone 7: a step has a budget of tokens, so that a long prompt holds nobody up."""

from itertools import accumulate

from lib.project.judge.checkpoints import seeded
from lib.project.judge.draws import dice
from lib.project.judge.driver import Driver, Reply, Step, require_work
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, NotYet, Trial


def check(trial: Trial) -> str:
    budget = trial.chance.randrange(20, 30)
    engine = Driver(trial, seeded(trial.chance), max_step_tokens=budget, max_batch_size=5)
    for prompt in trial.prompts(3 * budget + 12, budget + 1, 2 * budget):
        _one_prompt(engine, prompt, budget)
    longest, steps = _among_writers(engine, budget)
    _half_read(engine, budget)
    _same_draws(trial, budget)
    return (
        f"A prompt of {longest} tokens was read while two replies got a token in every step. The "
        f"largest step had {max(step.tokens for step in steps)} tokens, where it would have had "
        f"more than {longest}."
    )


def _one_prompt(engine: Driver, prompt: list[int], budget: int) -> None:
    reply = engine.add(prompt, 4)
    steps = engine.finish()
    require_work(steps[0])
    work = [step.tokens for step in steps]
    seen = f"With max_step_tokens={budget}, a prompt of {len(prompt)} tokens put {work} tokens "
    seen += "through the weights, step by step."
    if work[0] >= len(prompt) > budget + 1:
        raise NotYet(f"A long prompt is still read in one step.\n{seen}")
    cuts = range(budget, len(prompt), budget)
    wanted = [budget] * len(cuts) + [len(prompt) - cuts[-1]]
    if any(step.writers for step in steps[: len(cuts)]) and max(work) <= budget:
        raise Mistake(
            f"{seen} It got a token before all of it had been read.",
            "A token is chosen after every chunk. Only a prompt's last chunk gives one.",
        )
    if work[: len(wanted)] != wanted:
        raise Mistake(
            f"{seen} The first steps should have {wanted}.",
            "A chunk is larger than the budget."
            if max(work) > budget
            else "Each chunk should start where the last one ended, and fill the budget.",
        )
    require_right(
        engine,
        reply,
        f"A prompt was read in chunks of {wanted} tokens.",
        "A later chunk's keys and values go to the wrong slots, or its tokens are the wrong ones.",
        cuts,
    )


def _among_writers(engine: Driver, budget: int) -> tuple[int, list[Step]]:
    *short, long, second, third = engine.trial.prompts(2, 3, 4 * budget, budget + 5, 3)
    replies = [engine.add(prompt, 12) for prompt in short]
    engine.step()
    readers = [engine.add(prompt, 4) for prompt in (long, second, third)]
    ends = dict(zip(readers, accumulate(len(reply.prompt) for reply in readers), strict=True))
    read, steps = 0, []  # Of the three prompts, laid end to end.
    while read < ends[readers[-1]]:
        writing = [reply for reply in engine.unfinished if reply.token_ids]
        left = ends[readers[-1]] - read
        steps.append(step := engine.step())
        seen = f"With max_step_tokens={budget}, {len(writing)} requests were writing, and {left} "
        seen += "tokens of prompts were still to be read."
        _require_budget(step, writing, budget, min(budget, len(writing) + left), seen)
        read += step.tokens - len(writing)
        if [bool(reply.token_ids) for reply in readers] != [read >= end for end in ends.values()]:
            raise Mistake(
                f"Prompts of {[len(reply.prompt) for reply in readers]} tokens came in that order. "
                f"When {read} of their tokens had been read, their replies had "
                f"{[len(reply.token_ids) for reply in readers]} tokens.",
                "The budget does not go to the oldest prompt first. It should be finished, and get "
                "its first token, before the next has any of the budget.",
            )
    engine.finish()
    for reply in replies + readers:
        require_right(
            engine,
            reply,
            "Chunks work alone, but not in a step that also has other requests.",
            "Rows of logits go to the wrong requests. A chunk that does not end its prompt needs "
            "none, which shifts the rows of those after it.",
        )
    return len(long), steps


def _require_budget(step: Step, writing: list[Reply], budget: int, wanted: int, seen: str) -> None:
    if not set(writing) <= set(step.writers):
        raise Mistake(
            f"{seen} In that step, one that was writing got no token.",
            "Prompts take the budget first. Give each writer its one token, and prompts the rest.",
        )
    seen += f" The step put {step.tokens} tokens through the weights. It should be {wanted}."
    if step.tokens == budget + len(writing):
        raise Mistake(seen, "The writers' tokens are not taken out of the budget.")
    if step.tokens > wanted:
        raise Mistake(seen, "Each prompt gets a budget of its own. There is one for the step.")
    if step.tokens < wanted:
        raise Mistake(seen, "Budget is wasted. What one prompt leaves should go to the next.")


def _half_read(engine: Driver, budget: int) -> None:
    prompt = engine.trial.tokens(4 * budget)
    first = engine.add(prompt, 2)
    engine.step()
    second = engine.add(prompt, 2)
    engine.cancel(first)
    engine.finish("A request that is cancelled halfway through its prompt is not cleared away.")
    require_right(
        engine,
        second,
        "The same prompt came twice, and the first was cancelled after one chunk.",
        "Pages enter the prefix cache before they are computed. Add only those that have been.",
    )


def _same_draws(trial: Trial, budget: int) -> None:
    engine = Driver(trial, dice(trial), watched=False, max_step_tokens=budget)
    seed = trial.chance.getrandbits(31)
    whole, chunked = (
        engine.alone(prompt, 16, temperature=1.0, seed=seed).token_ids
        for prompt in trial.prompts(3, 3 * budget)
    )
    if whole != chunked:
        raise Mistake(
            "From a model whose logits never change, the same seed gives one reply after a short "
            "prompt and another after a chunked one.",
            "A token is drawn after each chunk and thrown away, which moves the generator on.",
        )
