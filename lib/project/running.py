"""Run a learner's engine in a guarded process: call into it, or talk to its server."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from lib.project import failures
from lib.project.child.relay import relay
from lib.project.failures import Borrowed, Failure, Unwritten
from lib.project.process import Process
from lib.project.vetting import vet
from lib.support.errors import CourseError

__all__ = ["Borrowed", "Failure", "Probe", "Server", "Unwritten", "serving", "vet"]

_SECONDS_FOR_PYTORCH = 300


class Probe:
    """Calls the functions of the file `program`, where `import engine` gives the learner's package.

    The process starts at the first call and is kept, unless it crashes or hangs.
    """

    def __init__(
        self, folder: Path, program: Path, *, readable: Sequence[Path], sandbox: bool
    ) -> None:
        self._folder, self._program = folder.resolve(), program
        self._readable, self._sandbox = readable, sandbox
        self._process: Process | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, function: str, *, seconds: float, **arguments: Any) -> Any:
        """Arguments and the result are JSON data and tensors. May raise `Failure`."""
        process = self._process or self._start()
        process.send({"function": function, "seconds": seconds, "arguments": arguments})
        report = process.receive(seconds + 5)  # By then it has stopped itself, and said where.
        if report is None:
            failure = process.cause_of_death(seconds)
            self.close()
            raise failure
        if "error" in report:
            raised = failures.from_traceback(self._folder, str(report["error"]))
            raise raised or Failure("Your engine raised an exception.")
        return report.get("result")

    def close(self) -> None:
        """End the process. The next call starts a new one."""
        if self._process:
            self._process.kill()
        self._process = None

    def _start(self) -> Process:
        self._process = process = Process(
            self._folder, program=self._program, readable=self._readable, sandbox=self._sandbox
        )
        if process.receive(_SECONDS_FOR_PYTORCH) is None:  # None of their code has run yet.
            failure = process.cause_of_death(_SECONDS_FOR_PYTORCH)
            self.close()
            raise CourseError(f"Python would not start with PyTorch. {failure}")
        return process


class Server:
    """A learner's running server. `url` ends in /v1, and leads into the sandbox if there is one."""

    def __init__(self, process: Process, port: int) -> None:
        import openai  # It takes a second to import.

        self._process = process
        self.url = f"http://127.0.0.1:{port}/v1"
        self.client = openai.OpenAI(
            base_url=self.url,
            api_key="unused",
            max_retries=0,
            timeout=60,
            # A redirect would lead out of the sandbox, and a proxy cannot reach this machine.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
        )

    def explain(self, error: BaseException) -> Failure:
        """Why a request raised `error`, from what the server did and printed."""
        if self._process.ends_within(0.3):  # Also the time that it needs to print a traceback.
            return self._process.cause_of_death()
        if printed := self._process.printed_error():
            return printed
        if "Timeout" in type(error).__name__:
            return Failure(f"Your server did not answer in time.{self._process.whereabouts()}")
        return Failure(f"A request to your server failed: {str(error)[:300] or repr(error)}")

    def stop(self, seconds: float = 10) -> None:
        """Press Ctrl+C, and raise `Failure` unless that ends the server."""
        self.client.close()
        self._process.send("interrupt")
        if not self._process.ends_within(seconds):
            raise Failure(
                f"Your server was still running {seconds:g} seconds after Ctrl+C, and was killed. "
                "A thread keeps Python alive unless it has daemon=True, and a handler that never "
                f"returns keeps the server waiting.{self._process.whereabouts()}"
            )

    def _wait_until_ready(self, seconds: float) -> None:
        import openai

        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            try:
                # Only the status is read, since a body might never end.
                with self.client.models.with_streaming_response.list(timeout=left):
                    return
            except openai.APIStatusError as error:
                raise self.explain(error) from None
            except openai.APIConnectionError:
                if self._process.ends_within(0.1):
                    raise self._process.cause_of_death() from None
        raise self._process.printed_error() or Failure(
            f"Your server did not answer GET /v1/models within {seconds:g} seconds of its start."
            + self._process.whereabouts()
        )


@contextlib.contextmanager
def serving(
    folder: Path, model: Path, flags: Sequence[str] = (), *, sandbox: bool, seconds: float = 60
) -> Iterator[Server]:
    """Run their `python -m engine serve`, which has `seconds` to start, and kill it afterwards."""
    with contextlib.ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as door:
            port = door.getsockname()[1]
            listener = stack.enter_context(_way_in(door)) if sandbox else None
        model = model.absolute()
        arguments = ["serve", "--model", str(model), "--port", str(port), *flags]
        process = Process(
            folder,
            readable=[model],
            sandbox=sandbox,
            arguments=arguments,
            port=port,
            listener=listener.fileno() if listener else None,
        )
        stack.callback(process.kill)
        if listener:
            listener.close()  # Now it dies with the sandbox, and leaves no client waiting.
        server = Server(process, port)
        stack.enter_context(server.client)
        server._wait_until_ready(seconds)
        try:
            yield server
        finally:
            process.kill()
            if isinstance(process.verdict, Borrowed):  # even if no request noticed
                raise process.verdict


@contextlib.contextmanager
def _way_in(door: socket.socket) -> Iterator[socket.socket]:
    """Relay `door` to a listening Unix socket, for the sandbox to inherit.

    A TCP socket would not do: its holder could connect it to anything on this network.
    """
    with door.dup() as outer, socket.socket(socket.AF_UNIX) as inner:
        inner.bind("")  # Linux picks a name, which is not a file.
        inner.listen(socket.SOMAXCONN)
        target = (outer, socket.AF_UNIX, inner.getsockname())
        threading.Thread(target=relay, args=target, daemon=True).start()
        try:
            yield inner
        finally:
            outer.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake the relay.
