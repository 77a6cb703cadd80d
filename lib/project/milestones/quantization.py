"""Milestone 8: weights in 8 bits or fewer, and a kernel that multiplies by them as they are."""

from typing import Any

import torch

from lib.project.judge import reference
from lib.project.judge.checkpoints import Checkpoint, seeded, tokenizer
from lib.project.judge.driver import Driver, Reply
from lib.project.judge.replies import chosen, logits_for
from lib.project.judge.trial import Mistake, NotYet, Trial

MOST_BYTES = 1.4  # For each weight, with its share of the scales.
MOST_DIVERGENCE = 0.05  # Mean KL, in nats.
MOST_ERROR = 0.3  # Mean, in a reply's log-probabilities.
MOST_SLOWDOWN = 2.0
_VECTORS = (
    "It needs fastmath, a sum that starts as np.float32(0), since 0.0 makes it a float64, and to "
    "run along a row of the weights, as they lie in memory."
)
_SIZES: dict[str, Any] = {"width": 256, "inner": 704, "heads": 4}
_SENTENCES = [
    "The river rose in the night, and by morning the lower fields were under water.",
    "To make bread, mix flour, water, salt and yeast, and leave the dough to rise.",
    "A prime number has exactly two divisors, one and itself.",
    "She opened the letter, read it twice, and put it back in the drawer.",
    "Light from the sun takes about eight minutes to reach the earth.",
    "The train was late, so we had another coffee and talked about the summer.",
    "A compiler turns a program into instructions that the processor can run.",
    "Bees carry pollen from one flower to the next as they look for nectar.",
]


def check(trial: Trial) -> str:
    model = seeded(trial.chance, **_SIZES)
    weights = sum(weight.numel() for name, weight in model.weights.items() if "proj" in name)
    each = _bytes_for_each(trial, model, weights)
    _rounding(trial, model)
    _kernel(Driver(trial, model, quantize=True, max_cache_tokens=64), weights)

    text = tokenizer().encode(" ".join(trial.chance.sample(_SENTENCES, 6)))
    exact = reference.logits(trial.real, text).log_softmax(-1)
    rounded = trial.logits(trial.real, text, quantize=True)[0].log_softmax(-1)
    divergence = float((exact.exp() * (exact - rounded)).sum(-1).mean())
    if not divergence < MOST_DIVERGENCE:
        raise Mistake(
            f"On the real model, the KL divergence from the exact probabilities is "
            f"{divergence:.3f}. It should be under {MOST_DIVERGENCE}.",
            "The rounding is too coarse. A few of a real model's weights are huge, so one scale "
            "for a whole matrix wastes the range: give each row its own. And round to the nearest "
            "whole number, since a cast to int8 just cuts towards zero.",
        )
    engine = Driver(trial, trial.real, watched=False, quantize=True, max_cache_tokens=64)
    floats = engine.options | {"quantize": False}
    folder = str(trial.folder(trial.real))
    quick, slow = engine.call(
        "step_seconds", folder=folder, options=floats, prompt=text[:4], steps=8
    )
    speed = f"a decode step takes {quick * 1000:.0f} ms on one core, against {slow * 1000:.0f} ms"
    if quick > MOST_SLOWDOWN * slow:
        raise Mistake(
            f"On the real model, {speed} with floats. It may take {MOST_SLOWDOWN:g} times as long.",
            f"The kernel's inner loop is not vectorized. {_VECTORS}",
        )
    advice = " It can be quicker than floats: see the page's hint 4." if quick > slow else ""
    return (
        f"A weight takes {each:.1f} bytes instead of 4. On the real model the KL divergence is "
        f"{divergence:.4f}, and {speed} with floats.{advice}"
    ) + (f"\nA vectorized inner loop should beat the floats. {_VECTORS}" if quick > slow else "")


def _bytes_for_each(trial: Trial, model: Checkpoint, weights: int) -> float:
    """From what two more layers cost, so that the embedding and any tables drop out."""
    held = []
    for checkpoint in (model, seeded(trial.chance, layers=4, **_SIZES)):
        engine = Driver(trial, checkpoint, watched=False, quantize=True, max_cache_tokens=128)
        engine.alone(trial.tokens(125), 3)  # A widened matrix might be kept from the prompt.
        held.append(engine.call("memory"))
    each = (held[1] - held[0] - 128 * model.bytes_per_token) / weights
    seen = f"With `quantize` on, the engine holds {each:.1f} bytes for each weight of the blocks."
    if each > 3.5 and not engine.call("has_kernel"):
        raise NotYet(f"The weights are still floats.\n{seen} It should be about 1.")
    if each > MOST_BYTES:
        raise Mistake(
            f"{seen} It should be about 1.",
            "The floats are still there. The dict from `read_weights`, or a widened copy, is kept "
            "beside the whole numbers, or the rounded weights are stored as floats."
            if each > 3.5
            else "Some of the blocks' matrices are not quantized, or they have more than 8 bits.",
        )
    return each


def _rounding(trial: Trial, model: Checkpoint) -> None:
    token_ids = trial.tokens(40)
    exact, (rounded,) = (
        reference.logits(model, token_ids),
        trial.logits(model, token_ids, quantize=True),
    )
    if not (error := (rounded - exact).abs().mean()) < MOST_ERROR:
        raise Mistake(
            f"With quantize=True, the logits for 40 tokens are off by {error:.2f} on average, on "
            f"{model}. Rounding to 8 bits moves them by less than 0.1.",
            "The scales are left out or applied along the wrong axis, or the largest weight "
            "becomes 128, which wraps round to -128. Or a long pass's product is wrong.",
        )


def _kernel(engine: Driver, weights: int) -> None:
    alone = engine.add(engine.trial.tokens(3), 12)
    for _ in range(3):
        step = engine.step()
    # Attention multiplies by a few thousand numbers too, and the smallest matrix has 32,768.
    if step.numbers > weights / 20:
        raise Mistake(
            f"In a decode step with `quantize` on, PyTorch multiplied by {step.numbers:,} numbers. "
            f"The blocks have {weights:,} weights.",
            "The weights are widened to floats for PyTorch in each step, which reads and writes "
            "more memory than floats did. Your kernel should multiply by the 8-bit numbers.",
        )
    engine.finish()
    _require_close(engine, [alone], "one request", "The kernel's sum or its scale is wrong.")
    together = [engine.add(prompt, 8) for prompt in engine.trial.prompts(2, 5, 4)]
    engine.finish()
    _require_close(engine, together, "three requests", "The kernel mixes up its rows of tokens.")
    engine.add(engine.trial.tokens(3), 4)
    engine.step()
    if (peak := engine.call("numpy_peak")) > 4 * 256 * 704 or not engine.call("has_kernel"):
        raise Mistake(
            "A decode step with `quantize` on does not multiply with a numba kernel of yours"
            + (f": it makes {peak:,} bytes of new arrays." if peak > 4 * 256 * 704 else "."),
            "The weights are widened to floats, and multiplied by numpy or number by number.",
        )


def _require_close(engine: Driver, replies: list[Reply], what: str, cause: str) -> None:
    errors = [
        chosen(logits_for(engine.model, reply).log_softmax(-1), reply)
        - torch.tensor(reply.logprobs)
        for reply in replies
    ]
    if not (error := torch.cat(errors).abs().mean()) < MOST_ERROR:
        raise Mistake(
            f"With `quantize` on and {what}, the replies' log-probabilities are off by {error:.2f} "
            "on average, though the logits of a long pass are close.",
            f"{cause} Compare it with PyTorch's product, on a matrix that is not square.",
        )
