"""Milestone 2: `add`, `step` and `cancel`, with sampling, stops and streamed text."""

from typing import Any

from lib.project.judge.checkpoints import END, seeded, speaking, text_of, tokenizer
from lib.project.judge.draws import dice, require_distribution
from lib.project.judge.driver import Driver, spelled
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, Trial

_NOUNS = ["garden", "window", "river", "mountain", "letter", "forest", "valley", "candle"]


def check(trial: Trial) -> str:
    engine = Driver(trial, seeded(trial.chance), max_batch_size=1)
    engine.step()  # With nothing to do, it returns.
    require_right(engine, engine.alone(trial.tokens(5), 8))
    _queue(engine)
    _text(trial)
    _sampling(trial)

    question = f"What does the word {trial.chance.choice(_NOUNS)} mean?"
    engine = Driver(trial, trial.real, watched=False, max_cache_tokens=64)
    reply = engine.alone(tokenizer().encode(f"Q: {question}\nA:"), 8)
    require_right(engine, reply, "Small checkpoints work, but the real model does not.")
    return (
        "Sampling, stops, streamed text and cancelling are right.\nAsked "
        f"{question!r}, your engine began {reply.text.strip()!r}."
    )


def _queue(engine: Driver) -> None:
    replies = [engine.add(prompt, 3) for prompt in engine.trial.prompts(7, 2, 4)]
    writers = [replies.index(reply) for step in engine.finish() for reply in step.writers]
    if (order := list(dict.fromkeys(writers))) != [0, 1, 2]:
        raise Mistake(
            f"Requests 0, 1 and 2 were added in that order, and started in the order {order}.",
            "The next request is taken from the wrong end of the queue.",
        )
    for reply in replies:
        require_right(
            engine,
            reply,
            "An engine's first reply is right, but a later one is not.",
            "Something of one request, such as its tokens or its cache, is left for the next.",
        )
    for prompt, count in ([], 1), (engine.trial.tokens(5), 996):
        if not engine.call("refuses", prompt=prompt, settings={"max_new_tokens": count}):
            raise Mistake(
                f"`add` accepted a prompt of {len(prompt)} tokens with max_new_tokens={count}, for "
                "a context of 1,000. It should raise ValueError, as `Settings.check_fits` does."
            )


def _text(trial: Trial) -> None:
    """The model can say only one thing, so each of its endings is known."""
    prompt, one, two, three, four = (f" {noun}" for noun in trial.chance.sample(_NOUNS, 5))
    emoji = trial.chance.choice("🦙🦜🧭")  # Each takes several tokens.
    said = f"{one}{two} banana split{emoji}<|im_start|>{three}"
    script = tokenizer().encode(f"{prompt}{said}<|im_end|>{four}", allow_special=True)
    engine = Driver(trial, speaking(trial.chance, script), watched=False, max_batch_size=1)
    start, rest = script[:1], script[1:]
    whole, most = text_of(rest[: rest.index(END)]), len(rest)

    def expect(text: str, reason: str, cause: str, limit: int = most, **settings: Any) -> None:
        reply = engine.alone(start, limit, **({"ignore_eos": False} | settings))
        if (reply.text, reply.finish_reason) != (text, reason):
            raise Mistake(
                f"The model says {tokenizer().pieces(rest)}, with "
                f"{spelled({'max_new_tokens': limit} | settings)}.\n"
                f"  should be  {text!r}, finished with {reason!r}\n"
                f"  yours is   {reply.text!r}, finished with {reply.finish_reason!r}",
                cause,
            )

    def before(stop: str) -> str:
        return whole[: whole.index(stop)]

    complete = "When a reply ends, `text` should be all its tokens decoded, with nothing held back."
    expect(one + two, "length", complete, 2)
    expect(
        whole,
        "stop",
        "Tokens are decoded one at a time, which breaks a character that takes several. Or the "
        "end token does not finish the reply, or a control token is given text.",
    )
    expect(whole + four, "length", "With ignore_eos, the end token has no text.", ignore_eos=True)
    unreleased = "What was held back is lost. Release it when the reply ends for another reason."
    expect(text_of(rest[:5]), "length", unreleased, 5)
    expect(one, "stop", "The text should end just before the stop string.", stop=[two])
    inside = "The stop string is looked for only at the text's end. It may end inside a token."
    expect(before(two[2:-1]), "stop", inside, stop=[two[2:-1]])
    spanning = "The stop string is looked for in one token's text. It may span several."
    for stop in (one[-2:] + two + " b", "anana s", f"it{emoji}"):
        expect(before(stop), "stop", spanning, stop=[stop])
    expect("", "stop", "A stop string at index 0 is taken for none.", stop=[one])
    earliest = "Of several stop strings, the one that starts earliest in the text should win."
    expect(before("ban"), "stop", earliest, stop=["nana", "banana", "ana"])
    expect(whole, "stop", unreleased, stop=[two + " bandit", three + "!"])
    expect(one + two, "length", unreleased, 2, stop=[two + "!"])
    expect(one, "stop", "The length is tested before the stop strings.", 2, stop=[two])
    expect(whole, "stop", "Stop strings are looked for in the prompt too.", stop=[prompt + one])

    running, waiting, last = (engine.add(start, 4, stop=stop) for stop in ([two + "!"], [], []))
    engine.cancel(waiting)
    for _ in range(10):
        if len(running.token_ids) < 2:
            engine.step()
    engine.cancel(running)
    if running.text != text_of(running.token_ids):
        raise Mistake(
            f"A request with stop={[two + '!']} wrote {text_of(running.token_ids)!r} and was "
            f"cancelled. Its text is {running.text!r}.",
            unreleased,
        )
    for _ in range(10):
        if len(last.token_ids) < 2:
            engine.step()
    if last.text != text_of(last.token_ids):
        raise Mistake(
            f"A running request with no stop strings has written {text_of(last.token_ids)!r}, but "
            f"its text is {last.text!r}.",
            "`text` is brought up to date late. Do it in every step, so that a reply can stream.",
        )
    engine.finish("Cancelling a request does not free its place for the next.")
    engine.cancel(last)
    engine.step()


def _sampling(trial: Trial) -> None:
    engine = Driver(trial, dice(trial), watched=False)
    prompt, seed = trial.tokens(2), trial.chance.randrange(1, 2**31)
    first, again, zero, zero_again, free, free_again = (
        engine.alone(prompt, 24, temperature=1.0, seed=each).token_ids
        for each in (seed, seed, 0, 0, None, None)
    )
    if len(set(first)) == 1:
        raise Mistake(
            f"At temperature 1 with seed={seed}, a model that gives no token more than 30% wrote "
            f"token {first[0]} 24 times.",
            "The generator is seeded again for each token, and so repeats its first draw. Seed it "
            "once for the request. Or else the likeliest token is always taken.",
        )
    for wrong, seen, cause in [
        (
            first != again,
            f"seed={seed} differ",
            "The draws do not use the request's own generator.",
        ),
        (zero != zero_again, "seed=0 differ", "A seed of 0 is taken for none. Compare with None."),
        (first == zero, f"the seeds {seed} and 0 are the same", "The seed's value is not used."),
        (
            free == free_again,
            "no seed are the same",
            "Every new `torch.Generator` has the same seed. Its `seed()` picks a fresh one.",
        ),
    ]:
        if wrong:
            raise Mistake(f"At temperature 1, two replies of 24 tokens with {seen}.", cause)
    require_distribution(engine)
    require_distribution(engine, temperature=0.3)
    require_distribution(engine, top_k=3)
    require_distribution(engine, 1, top_k=100_000)  # More than there are tokens.
    require_distribution(engine, top_p=0.6)
    require_distribution(engine, 1, top_p=0.1)
    require_distribution(engine, 3, top_k=4, top_p=0.6)
    require_distribution(engine, 3, temperature=0.5, top_p=0.6)
