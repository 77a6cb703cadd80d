"""Start a learner's process, hear what it says, and end it. The other side is `child/`."""

import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from lib.grade.classroom import sandbox as bubblewrap
from lib.project import failures
from lib.project.child import tensors
from lib.project.failures import Failure
from lib.project.vetting import forbidden

_MEMORY_CAP = 4 * 2**30  # bytes in the sandbox, for PyTorch, the weights and the cache together
_LONGEST_REPORT = 2**29
_OUTPUT_KEPT = 2**17
_BOOT = """\
import sys
sys.path += [folder for folder in sys.argv[1:] if folder not in sys.path]
from project_child.launcher import Launcher
Launcher().run()
"""


class Process:
    """Runs `python -m engine` with `arguments` if there is a `port`, and else waits for calls."""

    def __init__(
        self,
        folder: Path,
        *,
        readable: Sequence[Path],
        sandbox: bool,
        program: Path | None = None,
        arguments: Sequence[str] = (),
        port: int | None = None,
        listener: int | None = None,
    ) -> None:
        self._folder = folder = folder.resolve()
        self._reports: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._output, self._dump = b"", ""
        self.verdict: Failure | None = None  # the guard's
        self._scratch = tempfile.TemporaryDirectory(prefix="project", ignore_cleanup_errors=True)
        scratch = Path(self._scratch.name).resolve()
        shutil.copytree(Path(__file__).with_name("child"), scratch / "project_child")
        if program:
            shutil.copyfile(program, scratch / "project_program.py")
        confinement = []
        if sandbox:
            # The hub stores a model as links. A project's own links are never followed.
            files = [file for path in readable for file in (path, *path.rglob("*"))]
            steps = [step for file in files for step in bubblewrap.links_from(file.absolute())]
            confinement = bubblewrap.command(forbidden(), [folder, scratch, *steps])
        self._popen = subprocess.Popen(
            [*confinement, sys.executable, "-P", "-u", "-X", "utf8", "-c", _BOOT, str(scratch)]
            + bubblewrap.package_folders(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=scratch,
            env=_environment(folder, scratch, sandbox),
            pass_fds=[listener] if listener else [],
            start_new_session=True,  # so that whatever it starts can be killed with it
        )
        self._readers = [
            threading.Thread(target=read, daemon=True)
            for read in (self._read_reports, self._read_output)
        ]
        for reader in self._readers:
            reader.start()
        plan = {"folder": str(folder), "forbidden": [str(path) for path in forbidden()]}
        memory = _MEMORY_CAP if sandbox else None
        self.send(
            plan | {"arguments": arguments, "port": port, "listener": listener, "memory": memory}
        )

    def send(self, order: object) -> None:
        assert self._popen.stdin
        with contextlib.suppress(OSError, ValueError):  # It has ended, as `receive` will say.
            self._popen.stdin.write(json.dumps(order, default=tensors.encode).encode() + b"\n")
            self._popen.stdin.flush()

    def receive(self, seconds: float) -> dict[str, Any] | None:
        """Its next report, or None if it ends or the time runs out."""
        with contextlib.suppress(queue.Empty):
            return self._reports.get(timeout=seconds)
        return None

    def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode is not None

    def kill(self) -> None:
        """End it and all that it started, and wait until their ports are closed."""
        family = []
        with contextlib.suppress(psutil.Error):
            if self._popen.poll() is None:
                family = psutil.Process(self._popen.pid).children(recursive=True)
        if sys.platform != "win32" and self._readers:
            with contextlib.suppress(OSError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        for process in (*family, self._popen):
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._popen.wait()
        while self._readers:  # The pipes close when the last process that holds them is gone.
            self._readers.pop().join(5)
        assert self._popen.stdin
        with contextlib.suppress(OSError):
            self._popen.stdin.close()
        self._scratch.cleanup()

    def printed_error(self) -> Failure | None:
        return failures.from_traceback(self._folder, self._output.decode(errors="replace"))

    def whereabouts(self) -> str:
        """Where each of their threads is, or was when the process ended."""
        if not self.ends_within(0):
            self._dump = ""
            self.send("where")
            self.receive(2)
        return failures.where_threads_were(self._folder, self._dump)

    def cause_of_death(self, seconds: float = 0) -> Failure:
        """Kill it if need be, and say why it gave no answer to a call that had `seconds`."""
        ended = self.ends_within(1)
        self.kill()
        if self.verdict:
            return self.verdict
        if not ended or self._dump.startswith("Timeout"):
            said = f"Your engine was still running after {seconds:g} seconds, and was stopped."
            return Failure(said + self.whereabouts())
        if crash := self._dump.partition("\n")[0].partition(": ")[2]:
            return Failure(
                f"Your engine crashed Python ({crash[:100]}). In a numba kernel, the usual cause "
                f"is an index past the end of an array.{self.whereabouts()}"
            )
        status = self._popen.returncode
        if status in (-9, 128 + 9):
            return Failure("Your engine was killed, probably for using too much memory.")
        last = self._output.decode(errors="replace").strip().rpartition("\n")[2][-300:]
        return self.printed_error() or Failure(
            f"Your engine's process ended by itself, with exit status {status}."
            + (f" The last line that it printed was: {last}" if last else "")
        )

    def _read_reports(self) -> None:
        assert self._popen.stdout
        # Their code can write here too, so whatever is garbled counts as the process's end.
        with self._popen.stdout as pipe, contextlib.suppress(Exception):
            while line := pipe.readline(_LONGEST_REPORT):
                if not line.startswith(b"{"):
                    text = line.decode(errors="replace").replace("\r", "")
                    self._dump = (self._dump + text)[:_OUTPUT_KEPT]
                elif "ended" in (report := json.loads(line, object_hook=tensors.decode)):
                    what, where = report["what"], failures.where(self._folder, report["frames"])
                    self.verdict = Failure(f"Your engine {what}.{where}")
                    if report["ended"] == "borrowed":
                        self.verdict = failures.borrowed(what, where)
                elif self._reports.empty():  # One order gets one report.
                    self._reports.put(report)
        self._reports.put(None)

    def _read_output(self) -> None:
        assert self._popen.stderr
        with self._popen.stderr as pipe:
            while data := os.read(pipe.fileno(), 2**16):
                self._output = (self._output + data)[-_OUTPUT_KEPT:]


def _environment(folder: Path, scratch: Path, sandbox: bool) -> dict[str, str]:
    variables = dict(os.environ)
    if sandbox:
        threads = {
            name: value for name, value in variables.items() if name.endswith("_NUM_THREADS")
        }
        variables = bubblewrap.environment() | threads | {"NUMBA_CACHE_DIR": bubblewrap.SCRATCH}
    elif folder.name != "engine":  # numba's cache holds the name that the package had then.
        variables["NUMBA_CACHE_DIR"] = str(scratch)
    return variables | {
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONIOENCODING": "utf-8:replace",
        "PYTHON_COLORS": "0",  # We read its tracebacks.
    }
