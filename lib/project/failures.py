"""What went wrong in a learner's process, told with lines of their code and none of ours."""

import linecache
import os
import re
from collections.abc import Iterable
from pathlib import Path

Frame = tuple[str, int, str]  # file, line and function

_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9}),?(?: in (.+))?$', re.MULTILINE)
_HEADING = re.compile(r"^.*Traceback \(most recent call last\):\n", re.MULTILINE)
_ESCAPE = re.compile(r"\\x[89a-f][0-9a-f]|\\u[0-9a-c][0-9a-f]{3}")  # faulthandler writes only ASCII
_CHAINED = re.compile(r"\n\n(The above exception|During handling).*", re.DOTALL)


class Failure(Exception):
    """The learner's code did not do its job. The message is for them."""


class Unwritten(Failure):
    """Their code raised NotImplementedError."""


class Borrowed(Failure):
    """Their code reached for an engine that is not theirs, so it passes nothing."""


def borrowed(what: str, where: str = "") -> Borrowed:
    return Borrowed(
        f"Your engine {what}, so it passes nothing. It must do its own work: without lib, "
        f"transformers or the course's solution, and without another program or server.{where}"
    )


def from_traceback(folder: Path, output: str) -> Failure | None:
    """The last exception in `output` that passed through their code, or else the very last."""
    output = re.sub(r"(?m)^ +\| ?", "", output.replace("\r\n", "\n"))  # an exception group's margin
    found: list[tuple[list[Frame], str]] = []
    for block in _HEADING.split(output)[1:]:
        if said := re.search(r"^\S.*(\n.+){0,5}", _CHAINED.sub("", block), re.MULTILINE):
            error = re.split(r"\n *(?:\+-|[A-Z]+: |Exception in )", said[0])[0]
            found.append((_frames_in(block[: said.start()]), error[:600]))
    if not found:
        return None
    frames, error = ([each for each in found if _theirs(folder, each[0])] or found)[-1]
    if error.startswith("NotImplementedError") and _theirs(folder, frames[-1:]):
        path, line, function = _theirs(folder, frames)[-1]
        return Unwritten(f"{function} in {_name(folder, path)} (line {line}) is not written yet.")
    return Failure(f"Your engine raised {error}{where(folder, frames)}")


def where_threads_were(folder: Path, dump: str) -> str:
    """From faulthandler's dump, which lists each thread's calls with the innermost first."""
    dump = _ESCAPE.sub(lambda match: chr(int(match[0][2:], 16)), dump)
    places = (where(folder, _frames_in(thread)[::-1], most=3) for thread in dump.split("\n\n"))
    return "".join(list(dict.fromkeys(filter(None, places)))[:3])


def where(folder: Path, frames: Iterable[Frame], most: int = 4) -> str:
    """The last few frames that are theirs, each on new lines."""
    text = ""
    for path, line, function in list(dict.fromkeys(_theirs(folder, frames)))[-most:]:
        linecache.checkcache(path)  # They edit it between two checks in one notebook.
        text += f"\n  {_name(folder, path)}, line {line}" + (f", in {function}" if function else "")
        text += f"\n    {linecache.getline(path, line).strip()[:200]}"
    return text


def _frames_in(text: str) -> list[Frame]:
    return [(path, int(line), function) for path, line, function in _FRAME.findall(text)]


def _theirs(folder: Path, frames: Iterable[Frame]) -> list[Frame]:
    """Links are followed first: we quote these files, and their process chose the names."""
    theirs = []
    for path, line, function in frames:
        real = os.path.realpath(path.replace("\0", ""))
        if Path(real).is_relative_to(folder) and os.path.isfile(real):  # noqa: PTH113
            theirs.append((real, line, function))
    return theirs


def _name(folder: Path, path: str) -> str:
    return Path(path).relative_to(folder).as_posix()
