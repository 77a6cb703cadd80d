"""One thread steps the engine, while an event loop talks to all the clients."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from starlette.responses import Response, StreamingResponse

from .api import DONE, Chat, Progress, listen
from .engine import Engine
from .request import Request
from .settings import Options
from .tokenizer import Tokenizer

Listener = Callable[[Progress | Exception], object]


def progress_of(request: Request) -> Progress:
    tokens = len(request.token_ids)
    return Progress(request.text, request.finish_reason, tokens, request.cached_tokens)


class Server:
    """Only `work` touches the engine, so it needs no lock. Others leave jobs in its inbox."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.open: dict[Chat, tuple[Request, Listener]] = {}

    def work(self) -> None:
        while True:
            while not self.open or not self.inbox.empty():  # With nothing to do, `get` sleeps.
                self.inbox.get()()
            failure = None
            try:
                self.engine.step()
            except Exception as error:  # Tell the clients, who would otherwise wait for ever.
                failure = error
            for chat, (request, tell) in list(self.open.items()):
                tell(failure or progress_of(request))
                if failure or request.finish_reason:
                    self._close(chat)

    def _open(self, chat: Chat, tell: Listener) -> None:
        try:
            request = self.engine.add(chat.prompt_ids, chat.settings)
        except Exception as error:
            tell(error)
        else:
            self.open[chat] = request, tell
            tell(progress_of(request))

    def _close(self, chat: Chat) -> None:
        if chat in self.open:
            self.engine.cancel(self.open.pop(chat)[0])

    async def follow(self, chat: Chat) -> AsyncIterator[Progress]:
        """The request's progress when it is added, and after each step until it has finished."""
        news: asyncio.Queue[Progress | Exception] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def tell(update: Progress | Exception) -> None:  # The worker's thread calls this.
            loop.call_soon_threadsafe(news.put_nowait, update)

        self.inbox.put(lambda: self._open(chat, tell))
        try:
            while isinstance(update := await news.get(), Progress):
                yield update
                if update.finish_reason:
                    return
            raise update
        finally:  # Also when the client hangs up.
            self.inbox.put(lambda: self._close(chat))

    async def events(self, chat: Chat, updates: AsyncIterator[Progress]) -> AsyncIterator[str]:
        yield chat.event({"role": "assistant"})
        sent = 0
        async for progress in updates:
            if len(progress.text) > sent:
                yield chat.event({"content": progress.text[sent:]})
                sent = len(progress.text)
        yield chat.event({}, progress.finish_reason)
        if chat.include_usage:
            yield chat.usage_event(progress)
        yield DONE

    async def answer(self, chat: Chat) -> Response:
        updates = self.follow(chat)
        progress = await anext(updates)  # A refusal must come before a stream's status is sent.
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
