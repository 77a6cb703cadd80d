"""An elective: a reply is held to a JSON Schema, by masking the tokens that would break it."""

import json
from itertools import product
from typing import Any

from lib.project.judge.checkpoints import seeded, text_of, tokenizer
from lib.project.judge.driver import Driver, Reply
from lib.project.judge.replies import TOLERANCE, logits_for, require_right
from lib.project.judge.trial import Mistake, NotYet, Trial

_WORDS = ["red", "reddish", "green", "sea green", 'the "blue" one', "café", "yes", "yesterday"]


def check(trial: Trial) -> str:
    vocab = tokenizer().vocab_size
    model = seeded(trial.chance, width=64, inner=128, heads=4, vocab=vocab)
    engine = Driver(trial, model, watched=False)
    by_bytes = {tokenizer().token_bytes(token): token for token in range(vocab)}
    schema, valid = _schema(trial)
    prompt = trial.tokens(4)
    if engine.alone(prompt, 3, schema=schema).token_ids == engine.alone(prompt, 3).token_ids:
        raise NotYet("A schema changes nothing yet.\nA reply began the same with one and without.")

    cases, free = [], engine.add(trial.tokens(3), 8)
    for number, prompt in enumerate(trial.prompts(*range(2, 10))):
        settings: dict[str, Any] = {"schema": schema, "ignore_eos": False}
        if number >= 6:
            settings |= {"temperature": 1.0, "top_k": 3, "seed": trial.chance.getrandbits(31)}
        cases.append((engine.add(prompt, 100, **settings), valid))
        if number % 2:
            schema, valid = _schema(trial)
    engine.finish()
    for reply, valid in cases:
        _require_form(engine, reply, valid, by_bytes)
        situation = "With a schema, the tokens are right but `logprobs` is off."
        require_right(engine, reply, situation, "It is taken after the mask. Take it before.")
    situation = "A request with no schema ran beside some that had one."
    require_right(engine, free, situation, "Another request's mask is applied to it.")
    return f"A model with random weights wrote {len(cases)} valid objects, such as {reply.text}"


def _schema(trial: Trial) -> tuple[dict[str, Any], list[str]]:
    """A schema, and every reply that it allows."""
    chance = trial.chance
    low, words = chance.randrange(-30, 9), chance.sample(_WORDS, 5)
    high = low + chance.randrange(20, 120)
    fields: list[tuple[str, dict[str, Any], Any]] = [
        (chance.choice(["colour", "answer"]), {"enum": words}, words),
        (chance.choice(["is_ready", "sure"]), {"type": "boolean"}, [True, False]),
        ("count", {"type": "integer", "minimum": low, "maximum": high}, range(low, high + 1)),
    ]
    for name in ("x", "y"):  # In so narrow a range, a mistake at either end shows.
        least = chance.randrange(-11, 11)
        limits = {"minimum": least, "maximum": least + 1}
        fields.append((name, {"type": "integer"} | limits, [least, least + 1]))
    chance.shuffle(fields)
    names, properties, values = zip(*fields, strict=True)
    schema = {"type": "object", "properties": dict(zip(names, properties, strict=True))}
    return schema, [json.dumps(dict(zip(names, each, strict=True))) for each in product(*values)]


def _require_form(
    engine: Driver, reply: Reply, valid: list[str], by_bytes: dict[bytes, int]
) -> None:
    about = f"The schema's properties are {json.dumps(reply.settings['schema']['properties'])}."
    logits = logits_for(engine.model, reply)
    for count, token in enumerate(reply.token_ids):
        text = text_of(reply.token_ids[:count])
        # No token that could fit is as long as 20 characters.
        endings = {each[len(text) :][:20].encode() for each in valid if each.startswith(text)}
        starts = {ending[:size] for ending in endings for size in range(1, len(ending) + 1)}
        allowed = [by_bytes[start] for start in starts if start in by_bytes]
        seen = f"{about} After {text!r}, you chose {tokenizer().pieces([token])[0]!r}"
        if text in valid:
            raise Mistake(f"{seen}.", 'The object was complete, and should finish with "stop".')
        if token not in allowed:
            raise Mistake(
                f"{seen}, and no valid reply starts like that.",
                "The mask comes after top-k, which may leave nothing that is allowed."
                if reply.settings["temperature"]
                else "The mask lets too much through. All of a token's text has to fit, as "
                "`json.dumps` writes it, and a token with no text never does.",
            )
        best = allowed[int(logits[count, allowed].argmax())]
        if (
            not reply.settings["temperature"]
            and logits[count, best] - logits[count, token] > TOLERANCE
        ):
            raise Mistake(
                f"{seen}, but {text_of([best])!r} is allowed too, and the model prefers it.",
                "The mask is too strict. Allow every token that keeps the text a prefix of a valid "
                "reply: short ones, and those that run on from a value into what follows it.",
            )
    if reply.text not in valid or reply.finish_reason != "stop":
        raise Mistake(
            f"{about} The reply is {reply.text!r}, finished with {reply.finish_reason!r}.",
            'It should finish with "stop" when the object is complete, and not before. Until then, '
            "mask the end token too.",
        )
