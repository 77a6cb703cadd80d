"""Milestone 1: `Model(folder).logits` equals the real model's, at every position."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lib.project.judge import reference
from lib.project.judge.checkpoints import Checkpoint, seeded, text_of, tokenizer
from lib.project.judge.replies import TOLERANCE
from lib.project.judge.slips import Slip
from lib.project.judge.trial import Mistake, Trial, brief

_OPENING = "The capital of France is"


def check(trial: Trial) -> str:
    require_logits(trial, seeded(trial.chance, layers=3), trial.tokens(6), trial.tokens(1))
    deep = seeded(trial.chance, layers=12, width=64, inner=128, heads=4, kv_heads=4, tied=True)
    require_logits(trial, deep, trial.tokens(6), trial.tokens(300))

    first = trial.chance.randrange(10, 80)
    text = f"{_OPENING} Paris. Count with me: {first}, {first + 1}, {first + 2}"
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
    probability, best = logits[len(tokenizer().encode(_OPENING)) - 1].softmax(0).max(0)
    error = max(float((logits - expected).abs().max()), 1e-5)
    return (
        f"Your logits are within {error:.5f} of the real model's.\n"
        f"After {_OPENING!r}, they give {text_of([int(best)])!r} {probability:.1%}."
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
        raise _diagnosis(trial, model, token_ids)


def _diagnosis(trial: Trial, model: Checkpoint, token_ids: list[int]) -> Mistake:
    """Find a short input that fails, and then switch the model's parts on one at a time."""
    for length in (6, 12, 40, len(token_ids)):
        (logits,) = trial.logits(model, token_ids[:length])
        if not _same(logits, reference.logits(model, token_ids[:length])):
            break
    token_ids, earlier = token_ids[:length], list[Tensor]()
    for part, how, simpler in _stages(model):
        (theirs,), expected = trial.logits(simpler, token_ids), reference.logits(simpler, token_ids)
        if _same(theirs, expected):
            earlier.append(expected)
            continue
        seen = f"The logits first go wrong in {part}.\nThe check used {simpler}{how}. The input "
        seen += f"was {brief(token_ids).replace('of ', '')}. {_difference(theirs, expected)}"
        # Several slips can look alike while parts are off. The whole model tells them apart.
        slips = [slip for slip in Slip if _same(theirs, reference.logits(simpler, token_ids, slip))]
        for slip in slips:
            if _same(logits, reference.logits(model, token_ids, slip)):
                return Mistake(seen, slip.value)
        if any(_same(theirs, without) for without in earlier):
            return Mistake(seen, "This part adds nothing. It is missing, or its result is lost.")
        return Mistake(seen, slips[0].value if slips else _guess(theirs))
    return Mistake(
        f"On {model}, the logits for the input {brief(token_ids)} were wrong once and then right.",
        "Something is random, or memory from `torch.empty` is read before it is written.",
    )


def _stages(model: Checkpoint) -> Iterator[tuple[str, str, Checkpoint]]:
    """A part, what was done to show it alone, and the checkpoint. Each adds to those before it."""
    block = model.first_layers(1)
    yield (
        "the path from the embedding, along the residual stream, to the final norm and the output",
        ", with zeros in `o_proj` and `down_proj`, so that a block adds nothing",
        block.without("o_proj", "down_proj"),
    )
    yield "layer 0's MLP, or its norm", ", with attention switched off", block.without("o_proj")
    attention = block.without("down_proj")
    yield (
        "layer 0's attention, even before scores matter: its norm, values, heads, mask or `o_proj`",
        ", with the MLP switched off, and zero queries, so that all scores are equal",
        attention.without("q_proj"),
    )
    # A head's last number turns the slowest, in either pairing. These queries have no other.
    name = "model.layers.0.self_attn.q_proj.weight"
    query = block.weights[name].unflatten(0, (-1, model.head_size)) * 3  # [heads, head_size, width]
    query[:, :-1] = 0
    yield (
        "layer 0's attention scores: its queries, keys, scale or softmax",
        ", with the MLP switched off, and a `rope_theta` so large that RoPE does nothing",
        attention.changed({name: query.flatten(0, 1)}, rope_theta=1e30),
    )
    yield "layer 0's RoPE", ", with the MLP switched off", attention
    yield "layer 0, where attention and the MLP are joined. Each is right alone", "", block
    for layer in range(1, model.config["num_hidden_layers"]):
        yield f"layer {layer}. The layers before it are right", "", model.first_layers(layer + 1)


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
