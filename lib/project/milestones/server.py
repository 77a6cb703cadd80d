"""Milestone 4: an OpenAI-compatible server, which the `openai` package can talk to."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import openai

from lib.project.judge import reference
from lib.project.judge.checkpoints import END, OUTPUT, Checkpoint, seeded, text_of, tokenizer
from lib.project.judge.driver import OPTIONS, spelled
from lib.project.judge.trial import CALL_SECONDS, Mistake, Trial, under_load
from lib.project.running import Failure, Server, serving

CONTEXT = 8192
LENGTH = 12  # Of the replies that we know.
SECONDS = 40  # For a request. The first may have to compile kernels.
_BRIEFLY: openai.RequestOptions = {"timeout": 10, "headers": {"Content-Type": "application/json"}}


@dataclass(frozen=True)
class Chat:
    messages: Any
    prompt: list[int]
    reply: list[int]  # The model's greedy one.

    def fields(self, **others: Any) -> dict[str, Any]:
        usual = {"model": "any", "temperature": 0, "max_tokens": LENGTH, "ignore_eos": True}
        return {"messages": self.messages} | usual | others


def check(trial: Trial) -> str:
    model, chats = _model_and_chats(trial)
    # With one seat, a request that is not cancelled holds up the next, with or without batching.
    options = OPTIONS | {"max_batch_size": 1, "max_cache_tokens": CONTEXT}
    flags = [
        f"--{'no-' * (value is False)}{name.replace('_', '-')}" + f"={value}" * (value is not False)
        for name, value in options.items()
    ]
    folder, seconds = trial.folder(model), under_load(CALL_SECONDS)
    with serving(trial.project, folder, flags, sandbox=trial.sandbox, seconds=seconds) as server:
        client = server.client.with_options(timeout=under_load(SECONDS))
        try:
            _whole_replies(client, chats[0])
            _stream(client, chats[1])
            _bad_requests(client, chats[0])
            _together(client, chats)
            first, after = _long_stream(client, chats[1])
        except Mistake:
            raise
        except Exception as error:  # The client lets some of its HTTP library's errors through.
            raise _explained(server, error) from None
        server.stop()
    return (
        f"The openai package got whole and streamed replies, and {len(chats)} clients at once each "
        f"got their own. A stream's first text came in {first * 1000:.0f} ms, and when its client "
        f"hung up, the next was answered in {after * 1000:.0f} ms."
    )


def _explained(server: Server, error: Exception) -> Failure:
    failure = server.explain(error)
    if "did not answer in time" in str(failure):
        return Mistake(
            str(failure),
            "The engine's thread sleeps on when a request arrives, or the handler is never told "
            "that its request has moved on. From another thread, an asyncio queue or event has to "
            "be reached through `loop.call_soon_threadsafe`.",
        )
    return failure


def _model_and_chats(trial: Trial) -> tuple[Checkpoint, list[Chat]]:
    """The first chat's last token is the end token. We see only text, so no tie may be near."""
    while True:
        model = seeded(trial.chance, width=64, inner=128, heads=4, vocab=tokenizer().vocab_size)
        chats, margins = [], []
        for roles in (["user"], ["system", "user"], ["user", "assistant", "user"], ["user"]):
            texts = (f"Say {trial.chance.randrange(10**4)}, s'il vous plaît." for _ in roles)
            messages = [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]
            chats.append(chat := Chat(messages, tokenizer().encode_chat(messages), []))
            for _ in range(LENGTH):
                best = reference.logits(model, chat.prompt + chat.reply)[-1].topk(2)
                chat.reply.append(int(best.indices[0]))
                margins.append(float(best.values[0] - best.values[1]))
        said, last = [token for chat in chats for token in chat.reply], chats[0].reply[-1]
        if min(margins) > 0.001 and said.count(last) == 1 and END not in said:
            output = model.weights[OUTPUT].clone()
            output[[END, last]] = output[[last, END]]
            chats[0].reply[-1] = END
            return model.changed({OUTPUT: output}, max_position_embeddings=CONTEXT), chats


def _ask(client: openai.OpenAI, fields: dict[str, Any], **options: Any) -> Any:
    """Some of the fields are not OpenAI's own, so all go into the body as they are."""
    named = {name: fields[name] for name in ("messages", "model", "stream") if name in fields}
    return client.chat.completions.create(**named, extra_body=fields, **options)


def _expect(fields: dict[str, Any], what: str, got: object, wanted: object, cause: str) -> None:
    if got != wanted:
        shown = {name: value for name, value in fields.items() if name not in ("messages", "model")}
        raise Mistake(
            f"For a request with {spelled(shown)}, the server got {what} wrong.\n"
            f"  should be  {wanted!r}\n  yours is   {got!r:.200}",
            cause,
        )


def _expect_usage(fields: dict[str, Any], usage: Any, chat: Chat, written: int) -> None:
    read = len(chat.prompt)
    counts = usage and (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens)
    cause = "Count the prompt after the chat template, and the reply by its last `token_ids`."
    what = "usage (prompt, completion, total)"
    _expect(fields, what, counts, (read, written, read + written), cause)
    cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    if cached not in range(read):
        raise Mistake(f"`usage` has {cached} as cached_tokens, for a prompt of {read} tokens.")


def _whole_replies(client: openai.OpenAI, chat: Chat) -> None:
    if not client.models.list().data:
        raise Mistake("`GET /v1/models` lists no model.")
    text, stop = text_of(chat.reply), text_of(chat.reply[4:6])
    unused = "That field does not reach the request's `Settings`."
    cases: list[tuple[dict[str, Any], str, str, int | None]] = [
        ({}, text, "length", LENGTH),
        ({"ignore_eos": False, "max_tokens": 30}, text, "stop", LENGTH - 1),
        ({"max_tokens": None, "max_completion_tokens": 3}, text_of(chat.reply[:3]), "length", 3),
        ({"temperature": 1.0, "top_k": 1}, text, "length", LENGTH),
        ({"temperature": 1.0, "top_p": 1e-6}, text, "length", LENGTH),
    ]
    if stop and "\ufffd" not in stop:
        cases += [({"stop": s}, text[: text.index(stop)], "stop", None) for s in (stop, [stop])]
    for changes, wanted, reason, written in cases:
        answer = _ask(client, fields := chat.fields(**changes))
        got = answer.choices[0].message.content, answer.choices[0].finish_reason
        early = "The answer is sent before the request's last step, or the engine itself is wrong: "
        cause = unused if changes else early + "try milestone 2's check."
        _expect(fields, "the text or finish_reason", got, (wanted, reason), cause)
        if written:
            _expect_usage(fields, answer.usage, chat, written)
    fields = chat.fields(temperature=1.0, seed=len(text))
    first, again = (_ask(client, fields).choices[0].message.content for _ in range(2))
    _expect(fields, "its second reply", again, first, unused)


def _stream(client: openai.OpenAI, chat: Chat) -> None:
    fields = chat.fields(stream=True, stream_options={"include_usage": True})
    chunks = list(_ask(client, fields))
    choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
    pieces = [choice.delta.content for choice in choices if choice.delta.content]
    cause = "Some text is sent twice or never. Keep count of the characters that you have sent."
    if len(pieces) > 1 and pieces[-1].startswith(pieces[-2]):
        cause = "Each chunk has all the text so far. It should have only what is new."
    elif text_of(chat.reply).startswith("".join(pieces)):
        cause = "The last step's text is never sent. A request finishes and gains text in one step."
    _expect(fields, "the chunks' joined text", "".join(pieces), text_of(chat.reply), cause)
    ending = (
        "A stream ends with one chunk that has the finish_reason, then usage if it was asked for."
    )
    reasons = [choice.finish_reason for choice in choices]
    _expect(fields, "the finish reasons", reasons, [None] * (len(reasons) - 1) + ["length"], ending)
    _expect(fields, "the last chunk's choices", chunks[-1].choices, [], ending)
    _expect_usage(fields, chunks[-1].usage, chat, LENGTH)

    fields = chat.fields(stream=True)
    create = client.chat.completions.with_streaming_response.create
    with create(messages=chat.messages, model="any", stream=True, extra_body=fields) as response:
        events = [line.removeprefix("data:").strip() for line in response.iter_lines() if line]
    _expect(fields, "the last event", events[-1:], ["[DONE]"], "The stream never sends DONE.")
    if not all(json.loads(event)["choices"] for event in events[:-1] if event.startswith("{")):
        raise Mistake(
            "A stream had a chunk with no choices, though the client did not ask for usage. A "
            "client that reads `choices[0]` would crash.",
            "The usage chunk is sent whether or not `include_usage` is set.",
        )


def _bad_requests(client: openai.OpenAI, chat: Chat) -> None:
    too_long = "The engine's ValueError has to get from its thread to the handler, and be raised "
    too_long += "there before any response is started."
    for what, body, cause in [
        ("is not JSON", "{not json", ""),
        ("has no messages", json.dumps({"model": "any"}), ""),
        ("is too long", json.dumps(chat.fields(max_tokens=CONTEXT)), too_long),
        (
            "streams and is too long",
            json.dumps(chat.fields(max_tokens=CONTEXT, stream=True)),
            too_long,
        ),
    ]:
        try:
            client.post("/chat/completions", cast_to=str, content=body.encode(), options=_BRIEFLY)
            got = "the status 200"
        except openai.APIStatusError as error:
            has_message = isinstance(error.body, dict) and error.body.get("message")
            if error.status_code == 400 and has_message:
                continue
            got = f"the status {error.status_code} and {str(error.body)[:100]!r}"
        except openai.APIConnectionError:
            got = "no whole answer"
        raise Mistake(
            f"A request that {what} got {got}. It should get a 400 with an error message, and the "
            "server should live on.",
            cause,
        )


def _together(client: openai.OpenAI, chats: list[Chat]) -> None:
    def streamed(chat: Chat) -> str:
        chunks = _ask(client, chat.fields(stream=True))
        return "".join(each.choices[0].delta.content or "" for each in chunks if each.choices)

    with ThreadPoolExecutor(len(chats)) as pool:
        texts = list(pool.map(streamed, chats))
    for chat, text in zip(chats, texts, strict=True):
        _expect(
            chat.fields(stream=True),
            f"one of {len(chats)} replies at the same time",
            text,
            text_of(chat.reply),
            "Clients share something that each needs for itself, such as a queue or the count of "
            "text sent. Or more than one thread steps the engine.",
        )


def _long_stream(client: openai.OpenAI, chat: Chat) -> tuple[float, float]:
    """Start a reply that would take 8,000 steps. Nothing else should have to wait for its end."""
    started = time.monotonic()
    _ask(client, chat.fields(max_tokens=100))
    patience = min(20, max(3, 25 * (time.monotonic() - started)))  # For 2,500 steps.
    client = client.with_options(timeout=patience)

    def timed(action: Callable[[], object], seen: str, cause: str) -> float:
        started = time.monotonic()
        try:
            action()
        except Exception as error:
            if "Timeout" not in type(error).__name__:
                raise
        if (seconds := time.monotonic() - started) < patience:
            return seconds
        raise Mistake(
            f"A client asked for a stream of 8,000 tokens. {seen} {patience:.0f} s.", cause
        )

    with ExitStack() as connection:

        def first_text() -> None:
            fields = chat.fields(stream=True, max_tokens=8000)
            chunks = connection.enter_context(_ask(client, fields))
            next(each for each in chunks if each.choices and each.choices[0].delta.content)

        blocked = "The event loop is blocked: the engine steps on it, or a handler waits without "
        blocked += "`await`. It can then send nothing and answer nobody."
        late = "The whole reply is made before any is sent, or the event loop is blocked meanwhile."
        first = timed(first_text, "No text came in", late)
        timed(client.models.list, "Meanwhile, /v1/models gave no answer in", blocked)
    return first, timed(
        lambda: _ask(client, chat.fields(max_tokens=2)),
        "It hung up after the first text. With max_batch_size=1, the next client got nothing in",
        "The request of a client that hangs up is not cancelled, so the engine writes on for "
        "nobody. The stream's generator is stopped at an `await` or `yield`: use `finally`.",
    )
