"""Works a learner's `Engine` through the probe, and holds it to the rules that always apply."""

from dataclasses import dataclass, field
from typing import Any

from lib.project.judge.checkpoints import END, Checkpoint
from lib.project.judge.trial import Mistake, Trial

# So roomy that an option matters only to the check that sets it.
OPTIONS = {
    "max_batch_size": 8,
    "max_cache_tokens": 1024,
    "page_size": 16,
    "max_step_tokens": 1024,
    "quantize": False,
    "draft": False,
}
_PATIENCE = 100  # Steps in a row in which no request changes.


@dataclass(eq=False)
class Reply:
    """A request, and what the learner's object for it last held."""

    prompt: list[int]
    settings: dict[str, Any]
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    text: str = ""
    finish_reason: str | None = None
    cached_tokens: int = 0


@dataclass(frozen=True)
class Step:
    writers: list[Reply]  # Those that got a token.
    products: dict[str, list[int]]  # For a few weights, the tokens in each product by them.
    numbers: int  # How many numbers PyTorch multiplied by, apart from the output weight.

    @property
    def tokens(self) -> int:
        return sum(self.products["down_proj"])

    @property
    def passes(self) -> int:
        return len(self.products["down_proj"])


class Driver:
    """Starts a new engine, which replaces the last. Watching its work makes it a little slower."""

    def __init__(
        self, trial: Trial, model: Checkpoint, *, watched: bool = True, **options: int
    ) -> None:
        self.trial, self.model, self.watched = trial, model, watched
        self.options = OPTIONS | options
        self.replies: list[Reply] = []
        self._where = f"on {model}" + (f", with {spelled(options)}" if options else "")
        self._idle_steps = 0
        folder = str(trial.folder(model))
        trial.call("start", f"`Engine(...)`, {self._where}", folder=folder, options=self.options)

    def add(self, prompt: list[int], max_new_tokens: int, **settings: Any) -> Reply:
        """Greedy, and past the end token, unless `settings` say otherwise."""
        usual = {"max_new_tokens": max_new_tokens, "temperature": 0, "ignore_eos": True}
        self.replies.append(reply := Reply(prompt, usual | settings))
        step = self._update(self.call("add", prompt=prompt, settings=reply.settings))
        if step.tokens or step.writers:
            raise Mistake(
                "`add` ran the model. It should only put the request in the queue, and leave all "
                "the work to `step`. A server has to be able to accept a request at once."
            )
        return reply

    def step(self) -> Step:
        return self._update(self.call("step", watched=self.watched))

    def cancel(self, reply: Reply) -> None:
        wanted = reply.finish_reason or "cancelled"
        self._update(self.call("cancel", number=self.replies.index(reply)), cancelled=reply)
        if reply.finish_reason != wanted:
            raise Mistake(
                f"After `cancel`, a request with {len(reply.token_ids)} tokens has the "
                f"finish_reason {reply.finish_reason!r}. It should be {wanted!r} at once, whether "
                "the request was running or still waiting."
            )

    def finish(self, stuck: str = "") -> list[Step]:
        """Step until every request has finished. `stuck` is the likely cause, if one never does."""
        steps, self._idle_steps = [], 0
        while unfinished := self.unfinished:
            if self._idle_steps > _PATIENCE:
                raise Mistake(
                    f"After {_PATIENCE} steps in which nothing changed, a request with a prompt of "
                    f"{len(unfinished[0].prompt)} tokens and {len(unfinished[0].token_ids)} of its "
                    f"own has still not finished. That was {self._where}.",
                    stuck or "It is never started, or was dropped without a finish_reason.",
                )
            steps.append(self.step())
        return steps

    def alone(self, prompt: list[int], max_new_tokens: int, **settings: Any) -> Reply:
        reply = self.add(prompt, max_new_tokens, **settings)
        self.finish()
        return reply

    @property
    def unfinished(self) -> list[Reply]:
        return [reply for reply in self.replies if not reply.finish_reason]

    def call(self, function: str, /, **arguments: Any) -> Any:
        during = f"`{function if function in ('add', 'cancel') else 'step'}`, {self._where}"
        if unfinished := self.unfinished:
            lengths = ", ".join(f"{len(r.prompt)} + {len(r.token_ids)}" for r in unfinished[:6])
            during += f". The unfinished requests had {lengths} tokens (prompt + reply)"
            during += f", and the first had {spelled(unfinished[0].settings)}"
        return self.trial.call(function, during, **arguments)

    def _update(self, report: dict[str, Any], cancelled: Reply | None = None) -> Step:
        writers = []
        self._idle_steps = 0 if report["changed"] else self._idle_steps + 1
        for number, fields in report["changed"]:
            old = self.replies[number]
            new = Reply(old.prompt, old.settings, **fields)
            _check_change(old, new, several=bool(self.options["draft"]))
            _check_ending(new, cancelled=old is cancelled)
            if len(new.token_ids) > len(old.token_ids):
                writers.append(old)
            vars(old).update(fields)
        return Step(writers, report["products"], report["numbers"])


def spelled(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def require_work(step: Step) -> None:
    """Of a step that read a prompt. Without this, work that we cannot see would count as none."""
    if not step.tokens:
        raise Mistake(
            "A step read a prompt, but the check saw no product by the first layer's `down_proj`, "
            "which is how it counts work. With `quantize` off, multiply by each weight matrix "
            "whole, with PyTorch, on the thread that calls `step`."
        )


def _check_change(old: Reply, new: Reply, several: bool) -> None:
    before, now = len(old.token_ids), len(new.token_ids)
    if old.finish_reason and (now, new.text, new.finish_reason) != (
        before,
        old.text,
        old.finish_reason,
    ):
        raise Mistake(
            f"A request had finished with {old.finish_reason!r} and {before} tokens. Later it "
            f"changed, and has {new.finish_reason!r} and {now}.",
            "`cancel` does not check whether the request has finished already."
            if new.finish_reason == "cancelled" != old.finish_reason
            else "A finished or cancelled request stays in the queue, or among the running ones.",
        )
    if new.token_ids[: len(new.prompt)] == new.prompt and now - before >= len(new.prompt) > 3:
        raise Mistake("`token_ids` starts with the prompt. It should hold only the reply's tokens.")
    if new.token_ids[:before] != old.token_ids:
        raise Mistake(
            f"`token_ids` went from {old.token_ids} to {new.token_ids}. It may only grow."
        )
    if now > before + 1 and not several:
        raise Mistake(
            f"One step gave a request {now - before} tokens. It should give one at most, so that "
            "the caller can stream the reply, or add and cancel requests in between."
        )
    if len(new.logprobs) != now:
        raise Mistake(
            f"A request has {now} `token_ids` and {len(new.logprobs)} `logprobs`. There should be "
            "one for each token, and none for the end token that stops a reply."
        )
    if not new.text.startswith(old.text):
        raise Mistake(
            f"`text` went from {old.text[-40:]!r} to {new.text[-40:]!r}. It may only grow, since a "
            "reader has seen it already.",
            "Half a character was shown. While the text ends in U+FFFD, hold that back."
            if old.text.endswith("\ufffd")
            else f"The start of a stop string was shown (stop={new.settings['stop']!r}). Hold "
            "back the longest ending of the text that could still become one, after taking off "
            "any half character."
            if new.settings.get("stop")
            else "`text` is set to the newest piece. It should be all of the text so far.",
        )


def _check_ending(reply: Reply, cancelled: bool) -> None:
    settings, count = reply.settings, len(reply.token_ids)
    limit = settings["max_new_tokens"]
    if count > limit or (reply.finish_reason == "length" and count < limit):
        raise Mistake(
            f"With max_new_tokens={limit}, a reply has {count} tokens and the finish_reason "
            f"{reply.finish_reason!r}.",
            "The limit is compared with the wrong count. It is for the reply's tokens alone, and "
            "has to be tested after each one.",
        )
    if END in reply.token_ids and not settings["ignore_eos"]:
        raise Mistake(
            f"The end token, {END}, is in a reply's `token_ids`. Unless `ignore_eos` is set, it "
            'finishes the reply with "stop" and is left out.'
        )
    may_stop = settings.get("stop") or settings.get("schema") or not settings["ignore_eos"]
    allowed = [None, "length", *["stop"] * bool(may_stop), *["cancelled"] * cancelled]
    if reply.finish_reason not in allowed:
        raise Mistake(
            f"With {spelled(settings)}, a reply finished with {reply.finish_reason!r} after "
            f'{count} tokens. "length" is for max_new_tokens, "stop" for a stop string or the end '
            'token (unless `ignore_eos` is set), and "cancelled" for `cancel`.'
        )
