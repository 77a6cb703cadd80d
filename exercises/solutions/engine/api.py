"""OpenAI's interface: what a client may send, the JSON that it expects back, and the routes."""

import json
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request as Connection
from starlette.responses import JSONResponse, Response

from .settings import Settings
from .tokenizer import Tokenizer

DONE = "data: [DONE]\n\n"  # The last event of a stream.


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class Body(BaseModel, extra="forbid"):  # Better to refuse a field than to ignore it.
    messages: list[Message] = Field(min_length=1)
    model: str = "engine"
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    ignore_eos: bool | None = None
    response_format: dict[str, Any] | None = None
    stream: bool | None = None
    stream_options: dict[str, bool] | None = None

    def settings(self) -> Settings:
        given = self.model_dump(include={"temperature", "top_k", "top_p", "seed", "ignore_eos"})
        given["stop"] = [self.stop] if isinstance(self.stop, str) else self.stop
        newer = self.max_completion_tokens
        given["max_new_tokens"] = self.max_tokens if newer is None else newer
        match self.response_format:
            case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
                given["schema"] = schema
            case other if other not in (None, {"type": "text"}):
                raise ValueError("response_format must be text or a json_schema.")
        return Settings(**{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class Progress:
    """A copy of what a request has written so far, which is safe to hand to another thread."""

    text: str
    finish_reason: str | None
    tokens: int
    cached_tokens: int


class Chat:
    """One client's request, and the JSON of the reply to it."""

    def __init__(self, body: Body, tokenizer: Tokenizer) -> None:
        self.prompt_ids = tokenizer.encode_chat([each.model_dump() for each in body.messages])
        self.settings = body.settings()
        self.stream = bool(body.stream)
        self.include_usage = (body.stream_options or {}).get("include_usage", False)
        name = f"chatcmpl-{uuid.uuid4().hex}"
        self._head = {"id": name, "created": int(time.time()), "model": body.model}

    def whole(self, last: Progress) -> Response:
        """The answer to a client that does not want a stream."""
        message = {"role": "assistant", "content": last.text}
        choice = {"index": 0, "message": message, "finish_reason": last.finish_reason}
        fields = {"object": "chat.completion", "choices": [choice], "usage": self._usage(last)}
        return JSONResponse(self._head | fields)

    def event(self, delta: dict[str, str], finish_reason: str | None = None) -> str:
        """One event of a stream. `delta` is {"role": "assistant"}, {"content": new_text} or {}."""
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def usage_event(self, last: Progress) -> str:
        return self._event(choices=[], usage=self._usage(last))

    def _event(self, **fields: Any) -> str:
        return f"data: {json.dumps(self._head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def _usage(self, last: Progress) -> dict[str, Any]:
        return {
            "prompt_tokens": len(self.prompt_ids),
            "completion_tokens": last.tokens,
            "total_tokens": len(self.prompt_ids) + last.tokens,
            "prompt_tokens_details": {"cached_tokens": last.cached_tokens},
        }


def listen(answer: Callable[[Chat], Awaitable[Response]], tokenizer: Tokenizer, port: int) -> None:
    """Serve until Ctrl+C. If `answer` raises ValueError, the client gets a 400 with its message."""

    async def models(_: Connection) -> Response:
        model = {"id": "engine", "object": "model", "created": 0, "owned_by": "me"}
        return JSONResponse({"object": "list", "data": [model]})

    async def completions(connection: Connection) -> Response:
        try:
            if "origin" in connection.headers:  # Or any page that you visit could use the engine.
                raise ValueError("Web pages may not use this server.")
            if len(sent := await connection.body()) > 2**20:
                raise ValueError("A request may have 1 MB at most.")
            return await answer(Chat(Body.model_validate_json(sent), tokenizer))
        except ValidationError as error:
            first = error.errors()[0]
            message = f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}."
        except ValueError as error:
            message = str(error)
        return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, 400)

    app = Starlette()
    app.add_route("/v1/models", models)
    app.add_route("/v1/chat/completions", completions, methods=["POST"])
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=1)
