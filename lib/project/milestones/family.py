"""An elective: a second family, Qwen3, with norms on its heads and a head size of its own."""

import torch

from lib.project.judge import reference
from lib.project.judge.checkpoints import seeded
from lib.project.judge.driver import Driver
from lib.project.judge.replies import TOLERANCE, require_right
from lib.project.judge.slips import Slip
from lib.project.judge.trial import NotYet, Trial
from lib.project.milestones.logits import require_logits


def check(trial: Trial) -> str:
    # Here the head size is width / heads, so that an engine for Llama loads it.
    model, token_ids = seeded(trial.chance, qwen_head_size=32), trial.tokens(6)
    as_llama = reference.logits(model, token_ids, Slip.NO_HEAD_NORMS)
    if torch.allclose(trial.logits(model, token_ids)[0], as_llama, atol=TOLERANCE):
        raise NotYet(f"A Qwen3 checkpoint is still run as a Llama.\n{Slip.NO_HEAD_NORMS.value}")
    require_logits(trial, model, token_ids)

    model = seeded(trial.chance, width=128, heads=4, qwen_head_size=48, tied=True)
    require_logits(trial, model, trial.tokens(20))
    engine = Driver(trial, model, watched=False)
    replies = [engine.add(prompt, 8) for prompt in trial.prompts(3, 20)]
    engine.finish()
    for reply in replies:
        require_right(
            engine,
            reply,
            "Qwen3's logits are right, but its replies are not.",
            "Keys go into the cache before their norm, or the decode path has no head norms.",
        )
    return "Two Qwen3 checkpoints, one with a head size of its own, give the right logits."
