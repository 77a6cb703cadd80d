"""What a milestone's check is given, and what it raises."""

import random
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil
from torch import Tensor

from lib.project.judge.checkpoints import ORDINARY, Checkpoint
from lib.project.running import Borrowed, Failure, Probe, Unwritten

CALL_SECONDS = 60  # A call takes milliseconds, unless it compiles kernels or loads the real model.
SECONDS_AFTER_A_HANG = 20  # Later milestones will probably hang too.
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
    hangs: list[str] = field(default_factory=list)  # Shared by a run's milestones.
    _started: float = field(default_factory=time.monotonic, init=False)
    _folders: dict[Checkpoint, Path] = field(default_factory=dict, init=False)

    def afresh(self, name: str) -> "Trial":
        """A seed gives each milestone the same inputs, whether or not others ran before it."""
        chance = random.Random(f"{self.seed} {name}")
        return replace(self, chance=chance)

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
        if (spent := time.monotonic() - self._started) > under_load(MILESTONE_SECONDS):
            raise Mistake(f"The check gave up after {spent:.0f} seconds, in {during}.")
        seconds = under_load(SECONDS_AFTER_A_HANG if self.hangs else CALL_SECONDS)
        started = time.monotonic()
        try:
            return self.probe.call(function, seconds=seconds, **arguments)
        except (Unwritten, Borrowed):
            raise
        except Failure as failure:
            if time.monotonic() - started >= seconds:
                self.hangs.append(during)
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


def under_load(seconds: int) -> int:
    """A time limit, stretched up to five times while programs are queueing for the cores."""
    queue = psutil.getloadavg()[0] / (psutil.cpu_count() or 1)
    return seconds * min(5, max(1, round(queue)))


def brief(token_ids: Sequence[int]) -> str:
    """Short enough for a sentence."""
    return str(list(token_ids)) if len(token_ids) <= 8 else f"of {len(token_ids)} tokens"
