"""An elective: greedy requests guess ahead by prompt lookup, and one pass checks the guesses."""

from lib.project.judge.checkpoints import END, ORDINARY, reciting, text_of
from lib.project.judge.draws import dice, require_distribution
from lib.project.judge.driver import Driver, require_work
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, NotYet, Trial


def check(trial: Trial) -> str:
    """The model recites a script. A prompt that quotes the script makes guesses come true."""
    script = trial.chance.sample([token for token in ORDINARY if text_of([token]).isascii()], 60)
    script[50] = END
    model = reciting(trial.chance, script)
    engine = Driver(trial, model, draft=True)
    reply = engine.add(script[:48] + script[:4], 40)
    steps = engine.finish()
    require_work(steps[0])
    passes = sum(step.passes for step in steps)
    seen = f"With `draft` on, a reply of 40 tokens that repeats its prompt took {passes} passes."
    if passes >= 40 and all(step.tokens <= 1 for step in steps[1:]):
        raise NotYet(f"Nothing is guessed yet.\n{seen}")
    require_right(
        engine,
        reply,
        "Every guess from this prompt is right.",
        "A row of logits is matched with the wrong guess, or the count of stored tokens does not "
        "move past the guesses that were accepted.",
    )
    if passes >= 20:
        raise Mistake(
            f"{seen} It should take fewer than 20.",
            "Too few tokens are guessed, or right guesses are refused, or each has its own pass. "
            "The logits after guess i judge guess i + 1.",
        )
    _wrong_guesses(trial, Driver(trial, model, draft=True, max_step_tokens=8, page_size=4), script)
    _endings(Driver(trial, model, draft=True, max_cache_tokens=80, page_size=1), script)
    require_distribution(Driver(trial, dice(trial), watched=False, draft=True), 8)
    return seen


def _wrong_guesses(trial: Trial, engine: Driver, script: list[int]) -> None:
    for period in (5, 6, 7):  # So that a guess goes wrong at its start, middle and end.
        misquoted = script[:40]
        misquoted[period::period] = trial.tokens(len(misquoted[period::period]))
        engine.add(trial.tokens(1) + misquoted + script[:2], 30)
    if (most := max(step.tokens for step in engine.finish())) > 8:
        raise Mistake(
            f"With `draft` on and max_step_tokens=8, a step put {most} tokens through the weights.",
            "Guesses are not taken out of the step's budget.",
        )
    first = engine.replies[0]
    engine.alone(first.prompt + first.token_ids, 3)  # This may read the reply's pages.
    for reply in engine.replies:
        require_right(
            engine,
            reply,
            "This prompt leads to guesses that are right at first and then wrong.",
            "A wrong guess is accepted, or its key and value stay in the cache. Stop at the first "
            "guess that the model would not have chosen, and count only the tokens before it.",
        )


def _endings(engine: Driver, script: list[int]) -> None:
    """Each kind of ending falls on each of several guesses in turn."""
    cause = "Accepted guesses are added all at once. Test for an ending after each one."
    for start in range(36, 41):
        prompt = script[30:] + script[start - 3 : start]
        said = engine.alone(prompt, 16).token_ids
        whole, stop = text_of(said), text_of(said[start - 33 : start - 31])
        ended = said[: said.index(END)] if END in said else said
        for reply, wanted in [
            (engine.alone(prompt, start - 33), text_of(said[: start - 33])),
            (engine.alone(prompt, 16, stop=[stop]), whole[: whole.index(stop)]),
            (engine.alone(prompt, 16, ignore_eos=False), text_of(ended)),
        ]:
            if reply.settings.get("stop") and stop in text_of(reply.token_ids[:-1]):
                raise Mistake(
                    f"With `draft` on and stop={[stop]}, a reply has tokens after the one that "
                    f"completes its stop string. Together they say {text_of(reply.token_ids)!r}.",
                    cause,
                )
            if reply.text != wanted:
                raise Mistake(
                    "With `draft` on, a reply should end in the middle of its guesses.\n"
                    f"  should be  {wanted!r}\n  yours is   {reply.text!r}",
                    cause,
                )
    require_right(
        engine,
        engine.alone(script + script[:4], 16),
        "This request fills the pool exactly.",
        "Guesses run past the request's last page. Guess no further than max_new_tokens allows.",
    )
