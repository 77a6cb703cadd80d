"""Milestone 1: `Model(folder).logits` equals the real model's, at every position."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lib.project.judge import reference
from lib.project.judge.checkpoints import Checkpoint, seeded, text_of, tokenizer
from lib.project.judge.replies import TOLERANCE
from lib.project.judge.slips import Slip
from lib.project.judge.trial import Mistake, Trial, brief


def check(trial: Trial) -> str:
    require_logits(trial, seeded(trial.chance, layers=3), trial.tokens(6), trial.tokens(1))
    deep = seeded(trial.chance, layers=12, width=64, inner=128, heads=4, kv_heads=4, tied=True)
    require_logits(trial, deep, trial.tokens(6), trial.tokens(300))

    first = trial.chance.randrange(10, 80)
    text = f"Count with me: {first}, {first + 1}, {first + 2}. The capital of France is"
    token_ids = tokenizer().encode(text)
    (logits,), expected = (
        trial.logits(trial.real, token_ids),
        reference.logits(trial.real, token_ids),
    )
    if not _same(logits, expected):
        raise Mistake(
            f"Small checkpoints give the right logits, but the real model does not, for {text!r}. "
            + _difference(logits, expected),
            "Something is rounded to 16 bits, or depends on a size that only the real model has.",
        )
    probability, best = logits[-1].softmax(0).max(0)
    return (
        f"Your logits are within {(logits - expected).abs().max():.0e} of the real model's. After "
        f"'The capital of France is', they give {text_of([int(best)])!r} {probability:.0%}."
    )


def require_logits(trial: Trial, model: Checkpoint, *inputs: list[int]) -> None:
    for token_ids, logits in zip(inputs, trial.logits(model, *inputs), strict=True):
        expected = reference.logits(model, token_ids)
        if _same(logits, expected):
            continue
        if _same(trial.logits(model, token_ids)[0], expected):
            raise Mistake(
                f"The logits for the input {brief(token_ids)} are right from a new `Model`, but "
                "wrong from one that has been called before.",
                "A cache, a position or a mask is kept from one call of `logits` to the next.",
            )
        raise _diagnosis(trial, model, token_ids, logits)


def _diagnosis(trial: Trial, model: Checkpoint, token_ids: list[int], logits: Tensor) -> Mistake:
    """Switch the model's parts on one at a time, and name the first that differs."""
    passed, earlier = "", list[Tensor]()
    for part, how, simpler in _stages(model):
        (theirs,), expected = trial.logits(simpler, token_ids), reference.logits(simpler, token_ids)
        if not _same(theirs, expected):
            seen = f"The logits first go wrong in {part}.{passed} The check used {model}, {how}, "
            seen += f"and the input {brief(token_ids)}. {_difference(theirs, expected)}"
            # Several slips can look alike while parts are off. The whole model tells them apart.
            slips = [s for s in Slip if _same(theirs, reference.logits(simpler, token_ids, s))]
            for slip in slips:
                if _same(logits, reference.logits(model, token_ids, slip)):
                    return Mistake(seen, slip.value)
            if any(_same(theirs, logits_before) for logits_before in earlier):
                return Mistake(
                    seen, "This part adds nothing. It is missing, or its result is lost."
                )
            return Mistake(seen, slips[0].value if slips else _guess(theirs))
        earlier.append(expected)
        passed = f" They are right as far as {part}."
    return Mistake(
        f"On {model}, the logits for the input {brief(token_ids)} were wrong once and then right.",
        "Something is random, or memory from `torch.empty` is read before it is written.",
    )


def _stages(model: Checkpoint) -> Iterator[tuple[str, str, Checkpoint]]:
    layers = model.config["num_hidden_layers"]

    def first(count: int) -> Checkpoint:
        return model.without(*(f"layers.{layer}." for layer in range(count, layers)))

    yield (
        "the path from embedding to final norm and output",
        "with zeros in every `o_proj` and `down_proj`, so that the blocks add nothing",
        model.without("o_proj", "down_proj"),
    )
    yield "layer 0's MLP", "with only that switched on", first(1).without("o_proj")
    attention = first(1).without("down_proj")
    yield (
        "layer 0's values, heads, mask or `o_proj`",
        "with only that attention switched on, and zero queries, so that all scores are equal",
        attention.without("q_proj"),
    )
    # With so large a base only the first pair turns, and these queries have zeros there.
    name, size = "model.layers.0.self_attn.q_proj.weight", model.head_size
    query = model.weights[name].unflatten(0, (-1, size)).clone()  # [heads, head_size, width]
    query[:, [0, 1, size // 2]] = 0
    yield (
        "layer 0's attention scores",
        "with only that attention switched on, and a `rope_theta` so large that RoPE does nothing",
        attention.changed({name: query.flatten(0, 1)}, rope_theta=1e38),
    )
    yield "layer 0's RoPE", "with only that layer's attention switched on", attention
    for layer in range(layers):
        how = "with all of it on" if layer == layers - 1 else "with the later layers switched off"
        yield f"layer {layer} as a whole", how, first(layer + 1)


def _same(logits: Tensor, expected: Tensor) -> bool:
    """A slip that gives NaN matches an engine that gives NaN."""
    return torch.allclose(logits, expected, rtol=0, atol=TOLERANCE, equal_nan=True)


def _difference(logits: Tensor, expected: Tensor) -> str:
    errors = (logits - expected).abs().nan_to_num(torch.inf)  # [tokens, vocab]
    position = int((errors.amax(1) > TOLERANCE).int().argmax())
    token = int(errors[position].argmax())
    return (
        f"The first position that differs is {position}, where token {token} gets "
        f"{logits[position, token]:.3f} and should get {expected[position, token]:.3f}."
    )


def _guess(logits: Tensor) -> str:
    if logits.isnan().any():
        return "NaN comes from 0 / 0, from 0 times infinity, or from a row that is wholly masked."
    return "None of the usual mistakes gives your numbers. Compare that part with its chapter."
