"""Milestone 5: requests come and go between steps, and share one pass over the weights."""

from typing import Any

from lib.project.judge.checkpoints import seeded
from lib.project.judge.draws import dice
from lib.project.judge.driver import Driver, Reply, Step, require_work, spelled
from lib.project.judge.replies import TOLERANCE, is_right, require_right
from lib.project.judge.trial import Mistake, NotYet, Trial

SEATS = 4


def check(trial: Trial) -> str:
    engine = Driver(trial, seeded(trial.chance), max_batch_size=SEATS)
    _two_together(engine)
    steps = _comings_and_goings(engine)
    _own_settings(trial)
    tokens, passes = sum(len(step.writers) for step in steps), sum(step.passes for step in steps)
    return (
        f"Ten requests came and went, and got {tokens} tokens from {passes} passes over the "
        f"weights. One at a time, they would need {tokens}."
    )


def _two_together(engine: Driver) -> None:
    trial = engine.trial
    alone, *prompts = trial.prompts(5, 7, 3)
    require_right(engine, engine.alone(alone, 6), "Even alone, a request goes wrong.")
    replies = [engine.add(prompt, 6) for prompt in prompts]
    steps = engine.finish()
    if all(len(step.writers) < 2 for step in steps):
        raise NotYet(
            "Requests still run one at a time.\nOf two, both should get a token in a step."
        )
    require_work(steps[0])
    for place, reply in enumerate(replies):
        if is_right(engine.model, reply):
            continue
        # The same again, but the other request has different tokens.
        prompts[1 - place] = trial.tokens(len(prompts[1 - place]))
        engine = Driver(trial, engine.model, max_batch_size=SEATS)
        again = [engine.add(prompt, 6) for prompt in prompts][place]
        engine.finish()
        moved = any(
            abs(a - b) > TOLERANCE for a, b in zip(reply.logprobs, again.logprobs, strict=True)
        )
        require_right(
            engine,
            reply,
            "A request is right alone, but not in a batch of two, with prompts of 7 and 3 tokens.",
            "One request leaks into another: this reply changes when only the other's tokens do. "
            "Either attention sees the other's keys, or the two share cache slots, or this one is "
            "handed the other's row of logits."
            if moved
            else "The other request's tokens make no difference, so its length or its place in the "
            "batch does. Check that each request has its own positions, mask and row of logits.",
        )


def _comings_and_goings(engine: Driver) -> list[Step]:
    chance = engine.trial.chance
    prompts = engine.trial.prompts(*chance.sample(range(2, 30), 9), 1)
    limits = [4, 14, 17, *chance.sample(range(5, 14), 6), 1]
    arrivals = [0, 0, 0, 2, 2, 2, 2, 9, 9, 11]  # The step before which each is added.
    replies: list[Reply] = []
    steps: list[Step] = []
    while len(replies) < len(prompts) or engine.unfinished:
        while len(replies) < len(prompts) and arrivals[len(replies)] == len(steps):
            replies.append(engine.add(prompts[len(replies)], limits[len(replies)]))
        if len(steps) == 6:
            engine.cancel(replies[1])
        seated = engine.unfinished[:SEATS]
        due = [r for r in seated if len(r.token_ids) < r.settings["max_new_tokens"]]
        starting = [reply for reply in seated if not reply.token_ids]
        steps.append(step := engine.step())
        if set(step.writers) != set(seated):
            raise Mistake(
                f"With max_batch_size={SEATS}, step {len(steps)} should give a token to requests "
                f"{[replies.index(reply) for reply in seated]}, numbered as they came. It gave "
                f"one to {[replies.index(reply) for reply in step.writers]}.",
                _seating_cause(step.writers, seated, due, starting),
            )
        _require_one_pass(step, seated, starting)
    for number, reply in enumerate(replies):
        require_right(
            engine,
            reply,
            f"A fixed batch works, but request {number} of ten that come and go does not.",
            "When a request leaves or joins, the others' rows, positions or caches shift, or the "
            "newcomer inherits what the last one in its seat left behind.",
        )
    return steps


def _seating_cause(
    writers: list[Reply], seated: list[Reply], due: list[Reply], starting: list[Reply]
) -> str:
    missing = set(seated) - set(writers)
    if len(writers) > SEATS:
        return "More requests are started than there are seats."
    if due != seated:
        return "A request that has all its tokens is not finished until the step after."
    if set(writers) - set(seated):
        return "Waiting requests do not start in the order in which they came."
    if missing <= set(starting):
        return (
            "A free seat is not filled at once. Every step should start as many waiting requests "
            "as there is room for, without waiting for the batch to end, and a finished or "
            "cancelled request should give up its seat."
        )
    if starting:
        return "Running requests pause while a newcomer's prompt is read. They should not."
    return "A running request is skipped, as happens when a list is changed inside a loop over it."


def _require_one_pass(step: Step, seated: list[Reply], starting: list[Reply]) -> None:
    needed = sum(len(reply.prompt) if reply in starting else 1 for reply in seated)
    if step.tokens > needed:
        raise Mistake(
            f"A step had {len(seated) - len(starting)} requests that were writing, and prompts of "
            f"{[len(reply.prompt) for reply in starting]} tokens to read. That is {needed} tokens, "
            f"but {step.tokens} went through the weights.",
            "Padding or empty seats go through the weights, or cached tokens do. Lay the new "
            "tokens end to end, and take them apart only for attention.",
        )
    for weight, products in step.products.items():
        if len(products) > 1 and not starting:
            raise Mistake(
                f"In a step with {len(seated)} requests writing, `{weight}` was multiplied "
                f"{len(products)} times, by {products} tokens. It should be once, by all of them.",
                "The requests go through the weights one by one, so the weights are read again for "
                "each and nothing is saved. Only attention should loop over the requests.",
            )


def _own_settings(trial: Trial) -> None:
    engine = Driver(trial, dice(trial), watched=False, max_batch_size=SEATS)
    kinds: list[dict[str, Any]] = [{}, {"top_k": 2}, {"temperature": 0}, {"top_p": 0.6}]
    kinds += [{"temperature": 2.0}, {"temperature": 0.5}]
    settings = [{"temperature": 1.0, "seed": trial.chance.getrandbits(31)} | k for k in kinds]
    requests = list(zip(trial.prompts(*range(2, 8)), range(12, 24, 2), settings, strict=True))
    together = [engine.add(prompt, limit, **each) for prompt, limit, each in requests]
    engine.finish()
    for reply, (prompt, limit, each) in zip(together, requests, strict=True):
        if engine.alone(prompt, limit, **each).token_ids != reply.token_ids:
            raise Mistake(
                f"A request with {spelled(each)} gets one reply alone, and another in a batch, "
                "from a model whose logits never change.",
                "The requests share one random generator, or one request's settings are used for "
                "the whole batch. Each needs its own of both.",
            )
