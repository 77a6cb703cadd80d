"""What a milestone's check is given, and what it raises."""

import random
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from lib.project.judge.checkpoints import ORDINARY, Checkpoint
from lib.project.running import Borrowed, Failure, Probe, Unwritten

CALL_SECONDS = 45  # A call takes milliseconds, unless it compiles kernels or loads the real model.
MILESTONE_SECONDS = 300


class Mistake(Failure):
    """What the check saw, and what we think is behind it."""

    def __init__(self, seen: str, cause: str = "") -> None:
        super().__init__(seen + (f"\nLikely cause: {cause}" if cause else ""))


class NotYet(Failure):
    """The engine is not wrong. It just does not do this yet."""


@dataclass
class Trial:
    project: Path
    probe: Probe
    sandbox: bool
    scratch: Path  # The probe can read it.
    real: Checkpoint
    seed: int
    chance: random.Random = field(default_factory=random.Random)
    _started: float = field(default_factory=time.monotonic)
    _folders: dict[Checkpoint, Path] = field(default_factory=dict)

    def afresh(self, name: str) -> "Trial":
        """A seed gives each milestone the same inputs, whether or not others ran before it."""
        chance = random.Random(f"{self.seed} {name}")
        return Trial(
            self.project, self.probe, self.sandbox, self.scratch, self.real, self.seed, chance
        )

    def tokens(self, count: int) -> list[int]:
        return self.chance.choices(ORDINARY, k=count)

    def prompts(self, *lengths: int) -> list[list[int]]:
        """They start differently, so that a prefix cache has nothing to share."""
        firsts = self.chance.sample(ORDINARY, len(lengths))
        return [[first, *self.tokens(n - 1)] for first, n in zip(firsts, lengths, strict=True)]

    def folder(self, model: Checkpoint) -> Path:
        if not model.folder and model not in self._folders:
            self._folders[model] = Path(tempfile.mkdtemp(dir=self.scratch))
            model.save(self._folders[model])
        return model.folder or self._folders[model]

    def call(self, function: str, during: str, **arguments: Any) -> Any:
        """Call the probe. `during` tells the learner what was going on, if their code fails."""
        if time.monotonic() - self._started > MILESTONE_SECONDS:
            raise Mistake(f"The check gave up after {MILESTONE_SECONDS} seconds, in {during}.")
        try:
            return self.probe.call(function, seconds=CALL_SECONDS, **arguments)
        except (Unwritten, Borrowed):
            raise
        except Failure as failure:
            raise Failure(f"{failure}\nThat was in {during}.") from None

    def logits(self, model: Checkpoint, *inputs: list[int], quantize: bool = False) -> list[Tensor]:
        """What one `Model` of the learner's gives for each input in turn."""
        during = f"`Model(folder{', quantize=True' * quantize}).logits`, on {model}, with "
        during += " and then ".join(str(len(token_ids)) for token_ids in inputs) + " tokens"
        folder = str(self.folder(model))
        results = self.call("logits", during, folder=folder, inputs=inputs, quantize=quantize)
        for token_ids, (logits, kind) in zip(inputs, results, strict=True):
            shape = [len(token_ids), model.config["vocab_size"]]
            if logits is None:
                raise Mistake(f"`Model.logits` returned a {kind}. It should return a tensor.")
            if list(logits.shape) != shape:
                raise Mistake(
                    f"For {len(token_ids)} tokens, `Model.logits` returned the shape "
                    f"{list(logits.shape)}. It should be {shape}: a row for every token, and no "
                    "batch axis."
                )
            if kind in ("torch.bfloat16", "torch.float16") and not quantize:
                raise Mistake(
                    f"`Model.logits` returned {kind}, which is too coarse to match.",
                    "The weights are used as the file stores them. Convert them to float32.",
                )
        return [logits for logits, _ in results]


def brief(token_ids: Sequence[int]) -> str:
    """Short enough for a sentence."""
    return str(list(token_ids)) if len(token_ids) <= 8 else f"of {len(token_ids)} tokens"
