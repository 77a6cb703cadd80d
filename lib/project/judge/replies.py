"""Whether a reply is the model's own.

The reference reads the learner's tokens, and we compare log-probabilities. So a near tie between
two tokens cannot fail a right engine, and a mistake shows even when it changes no token.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lib.project.judge import reference
from lib.project.judge.checkpoints import Checkpoint
from lib.project.judge.driver import Driver, Reply
from lib.project.judge.slips import AnySlip, CacheSlip
from lib.project.judge.trial import Mistake, brief

TOLERANCE = 0.01  # Rounding in float32 moves a logit about a hundredth as far.


def logits_for(
    model: Checkpoint, reply: Reply, slip: AnySlip = None, cuts: Sequence[int] = ()
) -> Tensor:
    """Those that each of the reply's tokens was chosen from. [reply tokens, vocab]"""
    token_ids = reply.prompt + reply.token_ids[:-1]
    if slip:
        cuts = [*cuts, *range(len(reply.prompt), len(token_ids))]
    return reference.logits(model, token_ids, slip, cuts if slip else ())[len(reply.prompt) - 1 :]


def chosen(scores: Tensor, reply: Reply) -> Tensor:
    """From [reply tokens, vocab], the score of each token that the reply has."""
    return scores[range(len(reply.token_ids)), reply.token_ids]


def first_wrong(reply: Reply, logits: Tensor) -> int | None:
    logprobs = chosen(logits.log_softmax(-1), reply)
    right = (logprobs - torch.tensor(reply.logprobs)).abs() < TOLERANCE
    if reply.settings["temperature"] == 0 and not reply.settings.get("schema"):
        right &= logits.amax(-1) - chosen(logits, reply) < TOLERANCE
    return None if right.all() else int(right.int().argmin())


def is_right(model: Checkpoint, reply: Reply) -> bool:
    return not reply.token_ids or first_wrong(reply, logits_for(model, reply)) is None


def require_right(
    engine: Driver, reply: Reply, situation: str = "", cause: str = "", cuts: Sequence[int] = ()
) -> None:
    """`cause` is our guess if no slip fits. The prompt's later passes started at `cuts`."""
    model = engine.model
    if not all(0 <= token < model.config["vocab_size"] for token in reply.token_ids):
        raise Mistake(f"A reply's `token_ids` are {reply.token_ids}, which are not all tokens.")
    if is_right(model, reply):
        return
    logits = logits_for(model, reply)
    wrong = first_wrong(reply, logits) or 0
    token, best = reply.token_ids[wrong], int(logits[wrong].argmax())
    seen = f"The reply to the prompt {brief(reply.prompt)} is "
    seen += f"right at first, and wrong from its token {wrong + 1}" if wrong else "wrong at once"
    seen += f". You chose {token} with a log-probability of {reply.logprobs[wrong]:.3f}, and the "
    seen += f"model gives it {logits[wrong].log_softmax(0)[token]:.3f}"
    seen += f" and prefers {best}." if best != token and not reply.settings["temperature"] else "."
    if math.isnan(reply.logprobs[wrong]):
        seen += " NaN often comes from reading a slot that was never written, even a masked one."
    cause = _known_cause(engine, reply, logits, cuts) or cause
    raise Mistake(f"{situation} {seen}".strip(), cause)


def _known_cause(engine: Driver, reply: Reply, logits: Tensor, cuts: Sequence[int]) -> str:
    model, reported = engine.model, torch.tensor(reply.logprobs)
    warmed = logits / (reply.settings["temperature"] or 1e-9)
    for kind, scores in {
        "probabilities": logits.softmax(-1),
        "logits": logits,
        "log-probabilities after temperature": warmed.log_softmax(-1),
    }.items():
        if torch.allclose(chosen(scores, reply), reported, atol=TOLERANCE):
            return f"`logprobs` holds {kind}. Take the log-softmax of the model's own logits."
    of_prompt = reference.logits(model, reply.prompt)
    if first_wrong(reply, of_prompt[-1].expand_as(logits)) is None:
        return "The model reads only the prompt each time. Each new token has to be fed back in."
    if (
        first_wrong(reply, torch.cat([of_prompt[:1], logits[1:]]))
        != 0
        == first_wrong(reply, logits)
    ):
        return (
            "The token is chosen from the first position's logits. The last one's say what's next."
        )
    wrong = {slip: first_wrong(reply, logits_for(model, reply, slip, cuts)) for slip in CacheSlip}
    slips = [slip for slip in wrong if wrong[slip] is None]
    if cuts and first_wrong(reply, logits) == 0:  # Chunks may slip where single tokens do not.
        slips += [slip for slip in wrong if wrong[slip] != 0]
    if slips:
        return slips[0].value
    token_ids = reply.prompt + reply.token_ids
    (theirs,) = engine.trial.logits(model, token_ids)
    if not torch.allclose(theirs, reference.logits(model, token_ids), atol=TOLERANCE):
        return "`Model.logits` is wrong for these tokens too, so start with milestone 1's check."
    if torch.allclose(chosen(logits.log_softmax(-1), reply), reported, atol=TOLERANCE):
        return "At temperature 0, the token should be the likeliest one, with nothing drawn."
    return ""
