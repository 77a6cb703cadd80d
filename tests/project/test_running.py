"""Whatever a learner's process does, they get a clear message and nothing is left behind."""

import socket
import subprocess
import sys
import textwrap
import time
from urllib.parse import urlsplit

import openai
import psutil
import pytest
import torch

from lib.grade.classroom import sandbox as bubblewrap
from lib.project.running import Failure, Probe, Unwritten, serving
from lib.project.vetting import LIB

needs_sandbox = pytest.mark.skipif(bool(bubblewrap.obstacle()), reason="needs bubblewrap")
either_way = pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])

PROGRAM = """
def call(name, arguments):
    import engine
    return getattr(engine, name)(*arguments)
"""
SERVER = """
import sys, threading, time, uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

hung_up = []

async def models(request):
    return JSONResponse({"data": [{"id": f"{len(hung_up)} hung up"}]})

async def endless():
    try:
        while True:
            yield 'data: {"id": "piece"}\\n\\n'
            await __import__("asyncio").sleep(0.01)
    finally:
        hung_up.append(True)

def chat(request):
    match request.headers["do"]:
        case "stream":
            return StreamingResponse(endless())
        case "wait":
            time.sleep(600)
        case "unwritten":
            raise NotImplementedError

routes = [Route("/v1/models", models), Route("/v1/chat/completions", chat, methods=["POST"])]
uvicorn.run(Starlette(routes=routes), port=int(sys.argv[sys.argv.index("--port") + 1]))
"""


@pytest.fixture(autouse=True)
def leaves_no_process():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture
def project(tmp_path):
    def write(init="", main=""):
        folder = tmp_path / "José's motor"
        folder.mkdir()
        (folder / "__init__.py").write_text(textwrap.dedent(init), encoding="utf-8")
        (folder / "__main__.py").write_text(textwrap.dedent(main), encoding="utf-8")
        (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
        return folder

    return write


def chat(server, do, **options):
    create = server.client.chat.completions.create
    return create(model="any", messages=[], extra_headers={"do": do}, **options)


def test_a_probe_outlives_errors_and_is_replaced_after_a_hang(project, tmp_path):
    folder = project("""
        import ctypes, os
        def double(tensor):
            print("{not a report}")
            open("litter.txt", "w").close()
            return {"twice": 2 * tensor, "process": os.getpid()}
        def divide():
            return 1 / 0
        def unwritten():
            raise NotImplementedError
        def chatter():
            while True: print("again" * 100)
        def crash():
            ctypes.string_at(0)
        """)
    with Probe(folder, tmp_path / "program.py", readable=[], sandbox=False) as probe:

        def call(name, *arguments, seconds=60):
            return probe.call("call", seconds=seconds, name=name, arguments=arguments)

        first = call("double", torch.eye(2))
        assert torch.equal(first["twice"], 2 * torch.eye(2))
        with pytest.raises(Failure) as raised:
            call("divide")
        assert str(raised.value) == (
            "Your engine raised ZeroDivisionError: division by zero\n"
            "  __init__.py, line 8, in divide\n    return 1 / 0"
        )
        with pytest.raises(Unwritten, match="unwritten in __init__.py"):
            call("unwritten")
        assert call("double", 1) == {"twice": 2, "process": first["process"]}
        with pytest.raises(Failure, match=r"still running after 0.3 seconds.*\n.*in chatter"):
            call("chatter", seconds=0.3)
        assert not psutil.pid_exists(first["process"])
        if sys.platform != "win32":  # There, ctypes turns the fault into an exception.
            with pytest.raises(Failure, match=r"crashed Python \(Segm.*\n.*in crash"):
                call("crash")
    assert {path.name for path in folder.iterdir()} <= {"__init__.py", "__main__.py", "__pycache__"}


@pytest.mark.parametrize(
    ("main", "message"),
    [
        ("import os; print('bye'); os._exit(3)", "exit status 3. The last line .* was: bye"),
        ("def broken(:", r"SyntaxError.*\n  __main__.py, line 1\n    def broken"),
        ("import socket; socket.socket().bind(('127.0.0.1', 8))", "on 127.0.0.1:8. It should"),
        ("import socket, sys; socket.socket().bind(('', int(sys.argv[5])))", "It should listen"),
        ("import time\ntime.sleep(600)", r"did not answer GET /v1/models.*\n.*line 2"),
    ],
)
def test_a_server_that_does_not_start(project, main, message):
    folder, seconds = project(main=main), 1.5 if "sleep" in main else 60
    with (
        pytest.raises(Failure, match=message),
        serving(folder, folder, sandbox=False, seconds=seconds),
    ):
        pass


@either_way
def test_a_server_streams_hears_a_hang_up_and_is_explained(project, sandbox):
    folder = project(main=SERVER)
    with serving(folder, folder, sandbox=sandbox) as server:
        with chat(server, "stream", stream=True) as stream:
            assert next(stream).id == "piece"
        deadline = time.monotonic() + 30
        while server.client.models.list().data[0].id != "1 hung up":
            assert time.monotonic() < deadline
        with pytest.raises(openai.APITimeoutError) as raised:
            chat(server, "wait", timeout=0.2)
        assert "time.sleep(600)" in str(server.explain(raised.value))
        with pytest.raises(openai.InternalServerError) as raised:
            chat(server, "unwritten")
        assert isinstance(server.explain(raised.value), Unwritten)
        with pytest.raises(Failure, match=r"after Ctrl\+C(.|\n)*in chat"):
            server.stop(0.3)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(server.url).port))


def test_ctrl_c_stops_their_server_and_ours(project):
    folder = project(main=SERVER)
    with serving(folder, folder, sandbox=False) as server:
        server.stop()
    with pytest.raises(KeyboardInterrupt), serving(folder, folder, sandbox=False):
        raise KeyboardInterrupt


def test_their_process_ends_when_ours_is_killed(project):
    code = f"""if True:
        import os, pathlib, time
        from lib.project.process import Process
        process = Process(pathlib.Path({str(project(main="while True: pass"))!r}),
                          readable=[], sandbox=False, port=1)
        process.send("where")
        process.receive(60)
        print(process._popen.pid, process._scratch.cleanup(), flush=True)
        os._exit(0)
        """
    pid = int(subprocess.check_output([sys.executable, "-c", code]).split()[0])
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
        raise psutil.NoSuchProcess(pid)


@needs_sandbox
def test_the_sandbox_shows_the_model_and_nothing_else(project, tmp_path, monkeypatch):
    snapshot, private = tmp_path / "hub/snapshots/one", tmp_path / "grades.csv"
    snapshot.mkdir(parents=True)
    (tmp_path / "hub/blob").write_text("weights")
    (snapshot / "model").symlink_to("../../blob")
    private.write_text("the teacher's own")
    monkeypatch.setenv("TEACHERS_KEY", "secret")
    folder = project(
        main=f"""
        import os, resource, socket, sys
        here, model = os.path.dirname(__file__), sys.argv[3] + "/model"
        seen = [
            open(model).read(),
            [os.access(path, os.W_OK) for path in (here, model, os.environ["NUMBA_CACHE_DIR"])],
            [os.path.exists(path) for path in (here + "/link.py", {str(LIB / "pipeline.py")!r})],
            [name for _, name in socket.if_nameindex()],
            os.environ.get("TEACHERS_KEY"),
            resource.getrlimit(resource.RLIMIT_DATA)[1] // 2**30,
        ]
        exec(compile("raise ValueError(seen)", here + "/link.py", "exec"))
        """
    )
    (folder / "link.py").symlink_to(private)
    with pytest.raises(Failure) as raised, serving(folder, snapshot, sandbox=True):
        pass
    assert "['weights', [False, False, True], [False, False], ['lo'], None, 4]" in str(raised.value)
    assert "teacher's own" not in str(raised.value)
