"""Confine a submission's process with bubblewrap. It sees only what Python and `lib` need."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lib.support.errors import CourseError

SCRATCH = "/tmp"  # inside the sandbox: held in memory, and gone when the process ends
_SCRATCH_BYTES = 256 * 2**20
_LIB = Path(__file__).parents[2]
# Not all of /usr, where containers often keep their user's files (/usr/src/app).
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/etc/alternatives", "/usr/share/zoneinfo")
_SIGNS_OF_A_CONTAINER = (Path("/.dockerenv"), Path("/run/.containerenv"))  # Docker's and Podman's
_APPARMOR_RULE = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# All that a notebook gets of the teacher's variables: what Python may need in order to start.
_PASSED_ON = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"]
_PASSED_ON += ["PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC"] if sys.platform == "win32" else []


def require(work: str = "notebooks") -> None:
    """Refuse, with the cause and its remedy, unless a sandbox really starts on this computer."""
    if problem := obstacle():
        raise CourseError(
            f"Nothing was graded, since there is no sandbox here. {problem} If you trust these "
            f"{work} with everything that your account can reach, add --no-sandbox."
        )


def obstacle() -> str:
    """What keeps a sandbox from starting here and what to do about it, or else nothing."""
    recipe = '"In a container" in chapters/teaching.md'
    if sys.platform == "win32":
        return f"It needs Linux, so on Windows grade in WSL 2, or follow {recipe}."
    if sys.platform != "linux":
        return f"It needs Linux, so on macOS follow {recipe}."
    if not shutil.which("bwrap"):
        return "Install bubblewrap (on Debian or Ubuntu: sudo apt install bubblewrap)."
    if not (failure := _try_it()):
        return ""
    if any(path.exists() for path in _SIGNS_OF_A_CONTAINER):
        return (
            f"This container stops bubblewrap ({failure}). Start it with the options of {recipe}."
        )
    if _APPARMOR_RULE.exists() and _APPARMOR_RULE.read_text(encoding="ascii").strip() == "1":
        return (
            f"Ubuntu's AppArmor stops bubblewrap ({failure}). To allow it, run once: `sudo apt "
            "install apparmor-profiles && sudo cp /usr/share/apparmor/extra-profiles/"
            "bwrap-userns-restrict /etc/apparmor.d/ && sudo systemctl reload apparmor`."
        )
    return (
        f"Bubblewrap cannot run Python ({failure}). Ask your administrator to allow unprivileged "
        f"user namespaces, or follow {recipe}."
    )


def _try_it() -> str:
    try:
        done = subprocess.run(
            [*command(), sys.executable, "-c", ""],
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
    return (said or f"exit status {done.returncode}") if done.returncode else ""


def command(hidden: Iterable[Path] = (), readable: Sequence[Path] = ()) -> list[str]:
    """What to put before a command, so that it sees Python and `readable`, by default `lib`.

    `hidden` stays unseen even inside a folder that is shown.
    """
    program = shutil.which("bwrap") or "bwrap"
    size = ["--size", str(_SCRATCH_BYTES)] if _can_limit_size(program) else []
    shown = _shown(readable or [_LIB])
    return [
        *(program, "--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"),
        *("--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
        *(*size, "--tmpfs", "/dev/shm", *size, "--tmpfs", SCRATCH),
        *(word for path in shown for word in ("--ro-bind", str(path), str(path))),
        *_covers(hidden, shown),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH, "--"),
    ]


def environment(home: str = SCRATCH) -> dict[str, str]:
    """A notebook's variables. Bubblewrap gets no more, since its child could read them."""
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), home),
        **dict.fromkeys(("USER", "USERNAME"), "student"),
        **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
    }


def package_folders() -> list[str]:
    """Where this Python's packages are installed."""
    return [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]


def links_from(path: Path) -> Iterator[Path]:
    """A path, and each place that it leads to in turn. All must be shown for it to open."""
    yield path
    if path.is_symlink() and path.exists():
        for folder in {path.parent, path.parent.resolve()}:
            yield from links_from(Path(os.path.normpath(folder / path.readlink())))


@functools.cache
def _can_limit_size(program: str) -> bool:
    return b"--size" in subprocess.run([program, "--help"], capture_output=True).stdout


def _shown(readable: Iterable[Path]) -> list[Path]:
    """Parts of each prefix, never the whole: it may be the teacher's own folder."""
    prefixes = ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix)
    wanted = {Path(prefix, name) for prefix in prefixes for name in _PROGRAMS}
    wanted |= {*readable, Path(sys.prefix, "pyvenv.cfg"), *map(Path, _SYSTEM_FILES)}
    wanted |= {Path(folder).absolute() for folder in package_folders()}
    wanted |= set(links_from(Path(sys.executable)))  # an environment's may be a link to a link
    wanted = {form for path in wanted if path.exists() for form in (path, path.resolve())}
    return sorted(path for path in wanted if wanted.isdisjoint(path.parents))


def _covers(hidden: Iterable[Path], shown: Sequence[Path]) -> list[str]:
    """Lay an empty folder or an unreadable file over each hidden path that would be in view."""
    private = {Path(os.path.realpath(path)) for path in hidden if os.path.exists(path)}  # noqa: PTH110
    words = []
    for place in shown:
        real = place.resolve()
        inside = {path for path in private if real in path.parents}
        for path in sorted(path for path in inside if inside.isdisjoint(path.parents)):
            target = str(place / path.relative_to(real))
            if path.is_dir():
                words += ["--tmpfs", target, "--remount-ro", target]
            else:
                words += ["--ro-bind", os.devnull, target]
    return words
