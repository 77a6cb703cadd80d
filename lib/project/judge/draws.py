"""Whether sampled tokens follow the right distribution, on a model whose own never changes."""

import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from lib.project.judge import reference
from lib.project.judge.checkpoints import ORDINARY, Checkpoint, steady
from lib.project.judge.driver import Driver, spelled
from lib.project.judge.replies import require_right
from lib.project.judge.trial import Mistake, Trial

_PROBABILITIES = (0.30, 0.22, 0.16, 0.12, 0.09, 0.06, 0.05)
# A right engine's count of one token is more surprising once in 10^9. A run has under 100 counts.
_MOST_SURPRISE = math.log(2 / 1e-9)
_SLIPS = {
    "cold": "The temperature has no effect. Divide the logits by it, before the softmax.",
    "times": "The logits are multiplied by the temperature. Divide them by it.",
    "no k": "top_k has no effect.",
    "k + 1": "top_k keeps one token too many.",
    "k - 1": "top_k keeps one token too few.",
    "no p": "top_p has no effect.",
    "crossing": "top_p drops the token that takes the total past p. That one should be kept.",
    "p first": "top_p adds up the probabilities from before top_k. Make them sum to 1 again first.",
    "warm last": "The temperature is applied after top_p. It comes first.",
    "greedy": "The likeliest token is always taken. Only temperature 0 is greedy.",
}


def dice(trial: Trial) -> Checkpoint:
    tokens = trial.chance.sample(ORDINARY, len(_PROBABILITIES))
    return steady(trial.chance, dict(zip(tokens, _PROBABILITIES, strict=True)))


def require_distribution(engine: Driver, requests: int = 6, **settings: Any) -> None:
    """`engine` runs `dice`. Each request draws 40 tokens."""
    chance, settings = engine.trial.chance, {"temperature": 1.0} | settings
    replies = [
        engine.add(prompt, 40, seed=chance.getrandbits(31), **settings)
        for prompt in engine.trial.prompts(*[2] * requests)
    ]
    engine.finish()
    counts = Counter(token for reply in replies for token in reply.token_ids)
    logits, tokens = reference.logits(engine.model, [0])[0].topk(len(_PROBABILITIES))
    drawn, total = [counts[token] for token in tokens.tolist()], counts.total()
    if sum(drawn) < total:
        stray = next(token for token in counts if token not in tokens)
        raise Mistake(
            f"With {spelled(settings)}, token {stray} was drawn, though the model gives it no "
            "chance at all.",
            "A place in the sorted list is used as a token id. Map it back through the sort."
            if stray < len(tokens)
            else "The softmax is taken twice, or dropped logits get 0, not minus infinity.",
        )
    if _surprise(drawn, expected := _distribution(logits, settings)) > _MOST_SURPRISE:
        surprises = {s: _surprise(drawn, _distribution(logits, settings, s)) for s in _SLIPS}
        slip = min(surprises, key=surprises.__getitem__)
        raise Mistake(
            f"With {spelled(settings)}, {total} draws fall differently from how they should, by "
            "far more than chance. For the model's likeliest tokens:\n"
            f"  the model's own  {_row(logits.softmax(0))}\n"
            f"  should be drawn  {_row(expected)}\n"
            f"  you drew         {_row(torch.tensor(drawn) / total)}",
            _SLIPS[slip] if surprises[slip] < _MOST_SURPRISE else "",
        )
    require_right(
        engine,
        replies[0],
        f"With {spelled(settings)}, the tokens are drawn well, but `logprobs` is off.",
        "It is worked out after temperature, top-k or top-p. Use the model's own logits.",
    )


def _distribution(logits: Tensor, settings: dict[str, Any], slip: str = "") -> Tensor:
    """logits: [tokens], the highest first."""
    temperature, k, p = settings["temperature"], settings.get("top_k"), settings.get("top_p", 1)
    temperature = {"cold": 1, "times": 1 / temperature}.get(slip, temperature)
    k = k and {"no k": None, "k + 1": k + 1, "k - 1": k - 1}.get(slip, k)
    warmed = (logits / temperature).softmax(0)
    kept = torch.arange(len(logits)) < (1 if slip == "greedy" else k or len(logits))
    counted = logits.softmax(0) if slip == "warm last" else warmed
    counted = counted if slip == "p first" else counted * kept / counted[kept].sum()
    if p < 1 and slip != "no p":
        kept[1:] &= (counted.cumsum(0)[1:] if slip == "crossing" else counted.cumsum(0)[:-1]) < p
    return warmed * kept / warmed[kept].sum()


def _surprise(drawn: list[int], probabilities: Tensor) -> float:
    """By Chernoff's bound, n draws stray from p to q with a chance under exp(-n KL(q, p))."""
    shares = torch.tensor(drawn) / sum(drawn)
    q, p = torch.stack([shares, 1 - shares]), torch.stack([probabilities, 1 - probabilities])
    divergence = (torch.xlogy(q, q) - torch.xlogy(q, p.clamp(min=1e-30))).sum(0)  # [tokens]
    return float(torch.max(sum(drawn) * divergence))


def _row(shares: Tensor) -> str:
    return " ".join(f"{share:4.0%}" for share in shares.tolist())
