"""Run the kernels' tests on two emulated Arm processors. This shows their results, not their speed.

It needs Debian or Ubuntu, with the package qemu-user. The first run downloads Python and the
course's libraries for Arm into ~/.cache/life-of-a-prompt/arm, and installs nothing anywhere else.
Other arguments, such as a test's file or -k, go to pytest.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

from tools import ROOT

CACHE = Path.home() / ".cache" / "life-of-a-prompt" / "arm"
SYSTEM, LIBRARIES, PYTHON = CACHE / "system", CACHE / "libraries", CACHE / "python"
# With the instructions that each should get. The first has no i8mm, like an M1.
PROCESSORS = {"neoverse-n1": "Arm", "cortex-a53": "plain"}
PROGRAMS = {
    "qemu-aarch64": "qemu-user",
    "apt-get": "apt",
    "dpkg-deb": "dpkg",
}  # And their packages.
DEBIAN_PACKAGES = ["python3", "libstdc++6", "libgomp1"]
TORCH = "torch==2.9.1"  # A build for the CPU alone. The version that we pin brings CUDA.
TORCH_NEEDS = ["filelock", "fsspec", "networkx", "sympy", "typing-extensions"]


def _run(*command: object) -> None:
    if subprocess.call(list(map(str, command))):
        sys.exit("Set-up failed; the reason is above.")


def unpack_system() -> None:
    """This distribution's Python for Arm. apt gets a state of its own, so it needs no root."""
    with tempfile.TemporaryDirectory() as folder:
        for each in ("lists", "archives"):
            Path(folder, each, "partial").mkdir(parents=True)
        Path(folder, "status").touch()
        settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::Cache={folder}"]
        settings += [f"Dir::State::{each}={folder}/{each}" for each in ("lists", "status")]
        apt = ["apt-get", "-qq", *(f"-o{each}" for each in [*settings, "Debug::NoLocking=1"])]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--no-install-recommends", *DEBIAN_PACKAGES)
        for package in Path(folder, "archives").glob("*.deb"):
            _run("dpkg-deb", "--extract", package, SYSTEM)
    if not (SYSTEM / "lib").exists():  # Newer releases keep even the loader under /usr.
        (SYSTEM / "lib").symlink_to("usr/lib")


def install_libraries(requirements: list[str]) -> None:
    version = (SYSTEM / "usr/bin/python3").resolve().name.removeprefix("python")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", LIBRARIES]
    pip += ["--python-version", version, "--only-binary", ":all:"]
    pip += [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", "_2_27", "_2_28")]
    _run(*pip, "--constraint", ROOT / "requirements.txt", *requirements)
    _run(*pip, "--no-deps", TORCH)  # pip would choose its dependencies for the real processor.


def _fill(folder: Path, made_from: object, make: Callable[[], None]) -> None:
    """Make `folder` afresh, unless it was finished before, and from the same things."""
    stamp = folder / "made-from.txt"
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != repr(made_from):
        print(f"Downloading into {folder}, once.", file=sys.stderr, flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make()
        stamp.write_text(repr(made_from), encoding="utf-8")


def prepare() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [each for each in project["dependencies"] if not each.startswith("torch")]
    requirements += [*TORCH_NEEDS, "gguf", "hypothesis", "pytest"]
    pins = (ROOT / "requirements.txt").read_text(encoding="utf-8")
    _fill(SYSTEM, DEBIAN_PACKAGES, unpack_system)
    _fill(LIBRARIES, (TORCH, requirements, pins), lambda: install_libraries(requirements))
    # With -0 this script is `sys.executable`, so a test can start another Python.
    script = '#!/bin/sh\nexec qemu-aarch64 -0 "$0" "$PYTHONHOME/bin/python3" "$@"\n'
    PYTHON.write_text(script, encoding="utf-8")
    PYTHON.chmod(0o755)


def passes_on(processor: str, arguments: list[str]) -> bool:
    settings = {
        "QEMU_CPU": processor,
        "QEMU_LD_PREFIX": str(SYSTEM),
        "PYTHONHOME": str(SYSTEM / "usr"),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(LIBRARIES)]),
        "PYTHONNOUSERSITE": "1",
        # Under qemu, /proc/cpuinfo describes the real processor. So LLVM is given only a name.
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": "",
        "EXPECTED_INSTRUCTIONS": PROCESSORS[processor],
        "NUMBA_CACHE_DIR": str(CACHE / "kernels" / processor),
    }
    # The tests in `testpaths` run unless an argument names others.
    command = [str(PYTHON), "-m", "pytest", "-q", "-o", "testpaths=tests/model/kernels", *arguments]
    return not subprocess.call(command, cwd=ROOT, env=os.environ | settings)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python run.py arm", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--processor", choices=PROCESSORS, help="only this one")
    options, for_pytest = parser.parse_known_args()
    if missing := [package for name, package in PROGRAMS.items() if not shutil.which(name)]:
        sys.exit(f"This needs Debian or Ubuntu, with: sudo apt-get install {' '.join(missing)}")
    prepare()
    results = {}
    for processor in [options.processor] if options.processor else PROCESSORS:
        print(f"\n== {processor}", flush=True)
        started = time.perf_counter()
        results[processor] = passes_on(processor, for_pytest), time.perf_counter() - started
    print()
    for processor, (passed, seconds) in results.items():
        print(f"{processor:<12} {seconds:6.0f} s  {'passed' if passed else 'FAILED'}")
    sys.exit(not all(passed for passed, _ in results.values()))


if __name__ == "__main__":
    main()
