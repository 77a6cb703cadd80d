"""The learner's process. Orders come on standard input, and reports leave on standard output.

Each is a line of JSON. Any other line among the reports is faulthandler's, after a crash or a hang.
"""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import queue
import runpy
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from . import tensors
from .guard import Guard
from .relay import relay


class Launcher:
    def __init__(self) -> None:
        self._orders, self._reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Their input() and print() miss the pipes.
        os.dup2(2, 1)
        self._calls: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        faulthandler.enable(self._reports)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have turned it off.

    def run(self) -> None:
        plan = json.loads(self._orders.readline())
        if sys.platform == "linux" and plan["memory"]:
            import resource

            with contextlib.suppress(ValueError):  # The limit is lower already.
                resource.setrlimit(resource.RLIMIT_DATA, (plan["memory"], plan["memory"]))
        if sys.platform == "linux" and plan["listener"] and os.fork() == 0:
            self._reports.close()  # In a process of its own, it takes no time from their threads.
            relay(
                socket.socket(fileno=plan["listener"]), socket.AF_INET, ("127.0.0.1", plan["port"])
            )
            os._exit(0)
        threading.Thread(target=self._listen, daemon=True).start()
        forbidden = [Path(path) for path in plan["forbidden"]]
        guard = Guard(Path(plan["folder"]), forbidden, plan["port"], self._end)
        if plan["port"]:
            guard.install()
            sys.argv[1:] = plan["arguments"]
            runpy.run_module("engine", run_name="__main__", alter_sys=True)
            return
        gc.disable()  # Collecting while PyTorch loads finds nothing, and slows the start.
        importlib.import_module("torch")  # Now, so that no call's time limit pays for it.
        gc.freeze()
        gc.enable()
        guard.install()
        self._report(result=None)
        while True:
            self._call(**self._calls.get())

    def _call(self, function: str, seconds: float, arguments: dict[str, Any]) -> None:
        # faulthandler has a thread in C, which runs even while a kernel holds Python's lock.
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._reports)
        try:
            result = getattr(importlib.import_module("project_program"), function)(**arguments)
            faulthandler.cancel_dump_traceback_later()
            self._report(result=result)
        except BaseException as error:
            faulthandler.cancel_dump_traceback_later()
            self._report(error="".join(traceback.format_exception(error)))

    def _listen(self) -> None:
        for line in self._orders:
            order = json.loads(line, object_hook=tensors.decode)
            if order == "where":
                faulthandler.dump_traceback(self._reports)
                self._report(result=None)
            elif order == "interrupt" and sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            elif order == "interrupt":
                os.kill(os.getpid(), signal.SIGINT)
            else:
                self._calls.put(order)
        os._exit(1)  # Whoever started this process was killed.

    def _report(self, **fields: Any) -> None:
        self._reports.write(json.dumps(fields, default=tensors.encode).encode() + b"\n")
        self._reports.flush()

    def _end(self, kind: str, what: str) -> NoReturn:
        calls = traceback.walk_stack(sys._getframe())
        frames = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in calls]
        self._report(ended=kind, what=what, frames=frames[::-1])
        os._exit(1)
