"""Downloads, against a stand-in for the hub on this machine."""

import errno
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants

from lib import CourseError, Pipeline, Tokenizer
from lib.support.hub import DEFAULT_MODEL, ModelFiles
from tests.model.gguf.writing import small_model, write, write_parts
from tests.model.saving import LLAMA, save
from tests.text.saving import save_tokenizer

NAME = "some/model"
SHOWS = "{{ messages[0].content }}"
STALE = 401, {"X-Error-Message": "Invalid credentials in Authorization header"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `hub.folder` as a mirror does. `hub.refuse(has_token, path)` may give an error."""
    state = SimpleNamespace(folder=tmp_path / "served", refuse=lambda has_token, path: None)
    state.folder.mkdir()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            revision, _, filename = self.path.partition("/resolve/")[2].partition("/")
            path = state.folder / filename
            body = path.read_bytes() if path.is_file() else b""
            commit = revision if len(revision) == 40 else "c" * 40
            found = 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}
            refusal = state.refuse("Authorization" in self.headers, filename)
            status, headers = refusal or (found if body else (404, {}))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body) * (status == 200)}).items():
                self.send_header(name, value)
            self.end_headers()
            return body if status == 200 else b""

        def do_GET(self):
            self.wfile.write(self.listing() if "/tree/" in self.path else self.do_HEAD())

        def listing(self):
            paths = (path for path in state.folder.rglob("*") if path.is_file())
            names = sorted(path.relative_to(state.folder).as_posix() for path in paths)
            files = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
            status, headers = state.refuse("Authorization" in self.headers, "") or (200, {})
            body = json.dumps(files).encode() if status == 200 else b""
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        yield state
        server.shutdown()


@pytest.mark.parametrize("shard_size", ["5KB", "1GB"])
def test_a_plain_404_is_a_missing_file_and_the_model_then_loads_offline(
    hub, monkeypatch, shard_size
):
    save(hub.folder, settings=LLAMA | {"vocab_size": 270}, max_shard_size=shard_size)
    save_tokenizer(hub.folder)
    (hub.folder / "generation_config.json").unlink()
    expected = Pipeline.load(hub.folder).generate("Hi", max_new_tokens=3)
    assert Pipeline.load(NAME).generate("Hi", max_new_tokens=3) == expected
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Pipeline.load(NAME).generate("Hi", max_new_tokens=3) == expected


def test_a_file_that_the_cache_knows_to_be_absent_is_not_asked_for_again(hub):
    (hub.folder / "config.json").write_text("{}")
    absent = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "c" * 40}
    hub.refuse = lambda has_token, path: absent if path == "notes.txt" else None
    files = ModelFiles(NAME)
    assert files.find("config.json") and files.find("notes.txt") is None
    hub.refuse = lambda has_token, path: (503, {})
    assert files.find("notes.txt") is None


@pytest.mark.parametrize("failing", ["chat_template.jinja", "generation_config.json"])
def test_a_file_that_failed_to_download_is_not_taken_for_missing(hub, failing):
    save(hub.folder)
    save_tokenizer(hub.folder)
    hub.refuse = lambda has_token, path: (503, {}) if path == failing else None
    for _ in range(2):
        with pytest.raises(CourseError, match=f"{failing}.*503"):
            Pipeline.load(NAME)


@pytest.mark.parametrize("name", [NAME, DEFAULT_MODEL])
@pytest.mark.parametrize("refusal", [STALE, (401, {}), (403, {})])
def test_a_stale_token_does_not_shut_out_a_public_model(hub, monkeypatch, name, refusal):
    (hub.folder / "config.json").write_text('{"a": 1}')
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    hub.refuse = lambda has_token, path: refusal if has_token else None
    assert ModelFiles(name).read_json("config.json") == {"a": 1}


@pytest.mark.parametrize(
    ("token", "refusal", "words"),
    [
        ("hf_secret", STALE, "rejected your token.*hf auth login"),
        ("hf_secret", (403, {"X-Error-Code": "GatedRepo"}), "gated. Ask for access"),
        ("", (401, {"X-Error-Code": "GatedRepo"}), "gated. Ask for access"),
        ("hf_secret", (404, {"X-Error-Code": "RepoNotFound"}), "Check the spelling"),
        ("", (401, {"X-Error-Code": "RepoNotFound"}), "Check the spelling"),
        ("", (404, {"X-Error-Code": "RevisionNotFound"}), "lacks the revision"),
        ("", (404, {}), "has no config.json. Check the name"),
        ("", (403, {}), r"refused access \(403\)"),
        ("", (429, {}), "rate limit.*Wait"),
        ("", (503, {}), "503. Try again later"),
    ],
)
def test_a_refusal_names_its_cause_and_its_remedy(hub, monkeypatch, token, refusal, words):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.refuse = lambda has_token, path: refusal
    with pytest.raises(CourseError, match=words) as caught:
        ModelFiles(NAME).require("config.json")
    assert "hf_secret" not in str(caught.value)


@pytest.mark.parametrize("name", [NAME, DEFAULT_MODEL])
def test_offline_mode_is_named(hub, monkeypatch, name):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(CourseError, match="offline mode is on. Unset HF_HUB_OFFLINE"):
        Pipeline.load(name)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (ConnectionError(), "of 'some/model'.*network"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left.*HF_HUB_CACHE"),
    ],
)
def test_a_failure_on_this_machine_is_named(hub, monkeypatch, error, words):
    def failing(*arguments, **options):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", failing)
    with pytest.raises(CourseError, match=words):
        Pipeline.load(NAME)


def publish(hub, *names):
    """Each file's chat template begins with its name, which shows which one was loaded."""
    for name in names:
        (hub.folder / name).parent.mkdir(exist_ok=True)
        values, tensors = small_model()
        write(hub.folder / name, values | {"tokenizer.chat_template": name + SHOWS}, tensors)


@pytest.mark.parametrize(
    ("tag", "filename"),
    [("q4_k_m", "m-Q4_K_M.gguf"), ("F16", "m.f16.gguf"), ("Q8_0", "Q8_0/m-Q8_0.gguf")],
)
def test_a_tag_chooses_one_gguf_file_which_then_loads_offline(hub, monkeypatch, tag, filename):
    publish(hub, "a-mmproj-F16.gguf", "m-BF16.gguf", "m-Q4_K_M_L.gguf", filename)
    expected = Pipeline.load(hub.folder / filename).generate("Hi", max_new_tokens=3)
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        pipe = Pipeline.load(f"{NAME}:{tag}")
        assert pipe.tokenizer.chat_template == filename + SHOWS
        assert pipe.generate("Hi", max_new_tokens=3) == expected
    assert len(list(hub.folder.parent.glob("cache/*/snapshots/**/*.gguf"))) == 1
    with pytest.raises(CourseError, match="offline mode is on"):
        Pipeline.load(f"{NAME}:BF16")


def test_a_repository_of_gguf_files_needs_a_tag_only_if_there_is_a_choice(hub, monkeypatch):
    publish(hub, "m-Q8_0.gguf", "mmproj-F16.gguf")
    (hub.folder / "config.json").write_text("{}")
    for offline in (False, True, False):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert Tokenizer.load(NAME).chat_template == "m-Q8_0.gguf" + SHOWS
    publish(hub, "m-IQ4_XS.gguf")
    for name in (NAME, f"{NAME}:Q4_0"):
        with pytest.raises(CourseError, match="some/model:IQ4_XS. It has IQ4_XS, Q8_0"):
            Pipeline.load(name)
    hub.refuse = lambda has_token, path: (503, {}) if path else None  # Nothing may be fetched.
    with pytest.raises(CourseError, match="number format IQ4_XS"):
        Pipeline.load(f"{NAME}:IQ4_XS")


def test_safetensors_come_before_a_gguf_file_beside_them(hub):
    save(hub.folder, settings=LLAMA | {"vocab_size": 270})
    save_tokenizer(hub.folder)
    publish(hub, "m-Q8_0.gguf")
    for name in (NAME, hub.folder):
        assert Pipeline.load(name).tokenizer.chat_template is None


def test_every_part_of_a_split_file_is_fetched_though_the_token_is_stale(hub, monkeypatch):
    paths = write_parts(hub.folder / "m-Q8_0", *small_model())
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    hub.refuse = lambda has_token, path: STALE if has_token else None
    last = paths[-1].rename(hub.folder / "aside")
    with pytest.raises(CourseError, match="lacks m-Q8_0-00003-of-00003.gguf"):
        Pipeline.load(f"{NAME}:Q8_0")
    last.rename(paths[-1])
    expected = Pipeline.load(paths[0]).generate("Hi", max_new_tokens=3)
    assert Pipeline.load(f"{NAME}:Q8_0").generate("Hi", max_new_tokens=3) == expected
