"""`lib`'s own server, in a process of its own."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lib.study.connection import Connection
from lib.support.errors import CourseError

if TYPE_CHECKING:
    from openai import OpenAI

# The learner's weights may be quantized, so ours are.
_FLAGS = ["--weights", "int8", "--device", "cpu", "--no-model-defaults", "--port", "0"]


@contextmanager
def serving_lib(model: Path) -> Iterator["OpenAI"]:
    with subprocess.Popen(
        [sys.executable, "-m", "lib", "serve", "--model", str(model), *_FLAGS],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"COURSE_API_KEY": "", "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        try:
            said = ""
            for said in process.stdout or ():
                if address := re.search(r"http://127\.0\.0\.1:\d+/v1", said):
                    break
            else:
                raise CourseError(f"lib's server did not start, so there was no race. {said}")
            with Connection(address[0], None, retries=0, timeout=60).client as client:
                yield client
        finally:
            process.kill()
