"""An engine that has its work done elsewhere passes nothing, and an honest one is left alone."""

import json
import shutil
import socket

import pytest

from lib.project import vetting
from lib.project.running import Borrowed, Failure, serving, vet
from lib.project.vetting import LIB, SOLUTION
from lib.support.errors import CourseError
from tools import ROOT


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("__init__.py", "__main__.py"):
        (tmp_path / "mine" / name).touch()
    return tmp_path / "mine"


def run(folder, code):
    """How a program ends that never serves."""
    (folder / "__main__.py").write_text(code, encoding="utf-8")
    with pytest.raises(Failure) as raised, serving(folder, folder, sandbox=False):
        pass
    return raised.value


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("__import__('l' + 'ib')", "imports lib"),
        ("importlib.import_module('transformers')", "imports transformers"),
        ("import exercises.solutions.engine", "imports exercises"),
        (f"exec(open({str(LIB / 'model/stages/rope.py')!r}).read())", "reads lib/model/stages"),
        (f"sys.path.append({str(LIB / 'model/stages')!r}); import rope", "reads lib/model"),
        (
            f"sys.modules['engine'].__path__.append({str(SOLUTION)!r}); import engine.settings",
            "reads engine/",
        ),
        ("subprocess.Popen([sys.executable, '-m', 'lib', 'serve', '--help'])", "starts another"),
        ("os.system('exit')", "starts another"),
        ("multiprocessing.get_context('spawn').Process(target=print).start()", "starts another"),
    ],
)
def test_borrowing_is_noticed_even_if_it_is_caught(folder, code, what):
    imports = "import importlib, multiprocessing, os, subprocess, sys"
    failure = run(folder, f"{imports}\ntry:\n    {code}\nexcept BaseException:\n    pass")
    assert isinstance(failure, Borrowed)
    assert what in str(failure) and "__main__.py, line 3" in str(failure)


def test_forwarding_to_a_running_server_is_noticed(folder):
    with socket.create_server(("127.0.0.1", 0)) as other:
        code = f"import http.client as h; h.HTTPConnection(*{other.getsockname()}).connect()"
        assert "connects to another server" in str(run(folder, code))


def test_what_libraries_do_for_themselves_is_allowed(folder):
    code = """if True:
        import asyncio, ctypes.util, platform, socket, numba
        platform.processor(), ctypes.util.find_library("c"), socket.socketpair()
        asyncio.run(asyncio.sleep(0))
        @numba.njit(cache=True)
        def double(x):
            return 2 * x
        raise SystemExit(double(21))
        """
    assert "exit status 42" in str(run(folder, code))


@pytest.mark.parametrize("line", ["import lib.model", "from transformers import AutoModel"])
def test_an_import_is_found_without_running_it(folder, line):
    (folder / "later.py").write_text(f"def never_called():\n    {line}\n")
    with pytest.raises(Borrowed, match="later.py, line 2"):
        vet(folder)


def test_a_renamed_copy_of_a_part_of_lib_is_found(folder):
    for path in (LIB / "serve").glob("*.py"):
        (folder / f"my_{path.name}").write_bytes(path.read_bytes().replace(b"from lib.", b"from ."))
    for path in (LIB / "model").glob("*.py"):
        (folder / f"{path.stem}_2.py").write_bytes(
            path.read_bytes().replace(b"from lib.", b"from .")
        )
    with pytest.raises(Borrowed, match="a copy of lib"):
        vet(folder)


@pytest.mark.parametrize("target", [LIB, SOLUTION, SOLUTION / "model.py"], ids=lambda p: p.name)
def test_a_link_is_found(folder, target):
    (folder / "helpers").symlink_to(target)
    with pytest.raises(Borrowed, match="link"):
        vet(folder)


def test_the_books_cells_and_a_copy_of_the_solution_are_a_learners_to_use(tmp_path, monkeypatch):
    folder = shutil.copytree(SOLUTION, tmp_path / "copy")
    notebooks = [*ROOT.glob("chapters/*.ipynb"), *ROOT.glob("exercises/solutions/*.ipynb")]
    cells = [cell for path in notebooks for cell in json.loads(path.read_bytes())["cells"]]
    pasted = "\n".join("".join(cell["source"]) for cell in cells)
    (folder / "pasted.py").write_text(pasted[: len(pasted) // 2], encoding="utf-8")
    (folder / "more.py").write_text(pasted[len(pasted) // 2 :], encoding="utf-8")
    (folder / "lib.py").write_text("from . import lib\nfrom .lib import x  # import lib")
    (folder / ".ipynb_checkpoints").mkdir()
    (folder / ".ipynb_checkpoints/model-checkpoint.py").write_text("import lib")
    monkeypatch.setattr(vetting, "_MOST_LINES_OF_LIB", vetting._MOST_LINES_OF_LIB // 2)
    assert len(pasted) < 2 * vetting._MOST_BYTES and vet(folder) is None


def test_a_folder_that_is_no_project(folder):
    (folder / "__main__.py").unlink()
    with pytest.raises(CourseError, match="no __main__.py"):
        vet(folder)
    with pytest.raises(CourseError, match="no such folder"):
        vet(folder / "absent")
