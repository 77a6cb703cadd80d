"""Milestone 4: one thread steps the engine, while an event loop talks to all the clients.

api.py reads the requests and writes the JSON. What is left for you is the way between the two.
"""

import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from starlette.responses import Response, StreamingResponse

from .api import Chat, Progress, listen
from .engine import Engine
from .settings import Options
from .tokenizer import Tokenizer


class Server:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def work(self) -> None:
        """For ever: add new requests, cancel abandoned ones, step, and pass on what was written.

        This has a thread of its own, and no other thread touches the engine. With nothing to do,
        it should sleep until there is something.
        """
        raise NotImplementedError

    async def follow(self, chat: Chat) -> AsyncIterator[Progress]:
        """Hand a request to `work`, and yield its progress after each step until it has finished.

        If the engine refuses it, raise that ValueError before the first yield. If whoever is
        reading stops early, have the request cancelled.
        """
        raise NotImplementedError
        yield

    async def events(self, chat: Chat, updates: AsyncIterator[Progress]) -> AsyncIterator[str]:
        """The role, each piece of new text, the finish reason, the usage if wanted, and DONE."""
        raise NotImplementedError
        yield

    async def answer(self, chat: Chat) -> Response:
        updates = self.follow(chat)
        # A stream's status is sent before its text, so wait to hear that the request was accepted.
        # `follow` should therefore first yield the progress of a request that has just been added.
        progress = await anext(updates)
        if chat.stream:
            return StreamingResponse(self.events(chat, updates), media_type="text/event-stream")
        while progress.finish_reason is None:
            progress = await anext(updates)
        return chat.whole(progress)


def serve(folder: Path, options: Options, port: int) -> None:
    # A thread that computes gets helper threads of its own, and idle ones slow down the others.
    with ThreadPoolExecutor(1) as loader:  # So load in one that ends, and takes its helpers along.
        server = Server(loader.submit(Engine, folder, options).result())
    threading.Thread(target=server.work, daemon=True).start()
    listen(server.answer, Tokenizer(folder), port)
