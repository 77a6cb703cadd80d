"""Notice an engine that has its work done elsewhere. The sandbox, not this, is for safety."""

import importlib.util
import inspect
import os
import socket
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

COURSE = {"lib", "exercises"}
ENGINES = {"transformers", "vllm", "sglang", "llama_cpp", "ctransformers", "mlx_lm", "ollama"}

_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork"}
# These import a module or start a program only because their caller asked them to.
_GO_BETWEENS = {"importlib", "runpy", "pkgutil", "os", "subprocess", "multiprocessing"}
_GO_BETWEENS |= {"asyncio", "anyio", "concurrent", "threading", "psutil", __package__}


class Guard:
    """Gives `folder` the name `engine`, and calls `end(kind, what)` when it breaks a rule.

    `end` does not return, so no `except` of theirs can hide what happened.
    """

    def __init__(
        self,
        folder: Path,
        forbidden: Sequence[Path],
        port: int | None,
        end: Callable[[str, str], NoReturn],
    ) -> None:
        self._folder, self._forbidden, self._port, self._end = folder, forbidden, port, end
        packages = [entry for entry in sys.path if entry.endswith("-packages")]
        self._libraries = ("<frozen", sysconfig.get_path("stdlib"), *packages)

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._hear)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name == "engine":
            return importlib.util.spec_from_file_location(name, self._folder / "__init__.py")
        # PyTorch looks whether transformers is installed, without importing it.
        if name in COURSE or (name in ENGINES and not self._a_library_asks()):
            self._end("borrowed", f"imports {name}")
        # Most of its ways to start a process raise no event, but each imports such a module first.
        if name.startswith("multiprocessing.popen_") and not self._a_library_asks():
            self._end("borrowed", "starts another program")
        return None

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path = Path(os.path.realpath(os.fsdecode(arguments[0])))
            for root in self._forbidden:
                if path.is_relative_to(root) and not path.is_relative_to(self._folder):
                    self._end("borrowed", f"reads {path.relative_to(root.parent).as_posix()}")
        elif event in _STARTS and not self._a_library_asks():
            self._end("borrowed", "starts another program")
        elif event == "socket.connect" and arguments[0].type == socket.SOCK_STREAM:
            # On Windows, asyncio wakes itself through a pair of sockets joined in this way.
            if not any(frame.f_code.co_name.endswith("socketpair") for frame in _frames()):
                self._end("borrowed", "connects to another server")
        elif event == "socket.bind" and isinstance(arguments[1], tuple):
            self._check_address(*arguments[1][:2])

    def _check_address(self, host: str, port: int) -> None:
        if port == 0 or (port == self._port and host in ("127.0.0.1", "::1", "localhost")):
            return
        wanted = f"127.0.0.1:{self._port}, the port of --port" if self._port else "no port yet"
        self._end("failed", f"listens on {host}:{port}. It should listen on {wanted}")

    def _a_library_asks(self) -> bool:
        for frame in _frames():
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _GO_BETWEENS:
                return frame.f_code.co_filename.startswith(self._libraries)
        return False


def _frames() -> list[FrameType]:
    """This thread's calls, the innermost first."""
    frames, frame = [], inspect.currentframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames
