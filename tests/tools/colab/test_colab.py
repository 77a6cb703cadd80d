"""The course's address, the notebooks that install from it, and the rehearsal's bookkeeping."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook, new_output
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lib import CourseError
from tools import ROOT, notebooks
from tools.book import builder
from tools.colab import publish, rehearse
from tools.colab.setup_cell import setup_cell

COMMIT = "0123456789" * 4
REMOTE = "https://github.com/owner/name"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    return subprocess.check_output([*command, *arguments], cwd=folder, text=True).strip()


def set_address(folder, setting):
    (folder / "pyproject.toml").write_text(f'[tool.life-of-a-prompt]\naddress = "{setting}"')


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    set_address(tmp_path, "")
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "-q", "--allow-empty", "-m", "first")
    return tmp_path


@pytest.mark.parametrize(
    "remote",
    [
        REMOTE,
        f"{REMOTE}.git/",
        "git@github.com:owner/name.git",
        "ssh://git@github.com/owner/name.git",
        "https://someone:secret@github.com/owner/name.git",
    ],
)
def test_a_remote_gives_a_pinned_address_without_its_password(clone, remote):
    git(clone, "remote", "add", "origin", remote)
    expected = f"git+{REMOTE}@{git(clone, 'rev-parse', 'HEAD')}"
    assert publish.find_address(clone).requirement == expected


@pytest.mark.parametrize("remote", ["", "../course", "https://example.com/github.com/owner/name"])
def test_there_is_no_address_without_a_remote_on_github(clone, remote):
    if remote:
        git(clone, "remote", "add", "origin", remote)
    assert publish.find_address(clone) is None


def test_an_enclosing_repository_is_not_the_course(clone):
    git(clone, "remote", "add", "origin", REMOTE)
    (clone / "unzipped").mkdir()
    set_address(clone / "unzipped", "")
    assert publish.find_address(clone / "unzipped") is None


def test_the_pin_is_the_last_commit_that_was_pushed(clone):
    git(clone, "remote", "add", "origin", REMOTE)
    git(clone, "update-ref", "refs/remotes/origin/main", "HEAD")
    git(clone, "commit", "-q", "--allow-empty", "-m", "not pushed")
    assert publish.find_address(clone).commit == git(clone, "rev-parse", "HEAD~")


def test_the_setting_beats_the_workflow_which_beats_the_remote(clone, monkeypatch):
    git(clone, "remote", "add", "origin", REMOTE)
    monkeypatch.setenv("GITHUB_REPOSITORY", "fork/name")
    monkeypatch.setenv("GITHUB_SHA", "f" * 40)
    assert publish.find_address(clone) == publish.Address("fork/name", "f" * 40)
    set_address(clone, f"@{COMMIT}")
    assert publish.find_address(clone) == publish.Address("fork/name", COMMIT)
    set_address(clone, f"https://github.com/other/name@{COMMIT}")
    assert publish.find_address(clone) == publish.Address("other/name", COMMIT)


@pytest.mark.parametrize("setting", [REMOTE, f"{REMOTE}@main", "@0123456", f"a-name@{COMMIT}"])
def test_a_setting_that_is_not_pinned_to_a_commit_is_refused(clone, setting):
    set_address(clone, setting)
    with pytest.raises(CourseError, match="git rev-parse HEAD"):
        publish.find_address(clone)


def test_a_stamped_copy_differs_only_in_installing_the_commit(tmp_path, monkeypatch):
    source = ROOT / "exercises" / "09_sampling.ipynb"
    publish.stamp(
        source, tmp_path / "copy.ipynb", publish.Address("owner/name", COMMIT).requirement
    )
    original, copy = notebooks.read(source), notebooks.read(tmp_path / "copy.ipynb")
    commands = []
    monkeypatch.setattr(subprocess, "check_call", commands.append)
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    exec(copy.cells[1].source, {})
    assert [command[-1] for command in commands] == [f"git+{REMOTE}@{COMMIT}"]
    copy.cells[1].source = original.cells[1].source
    assert copy == original


def test_a_published_copy_links_to_the_rest_of_the_course_from_anywhere(tmp_path):
    address, links = publish.Address("owner/name", COMMIT), set()
    for path in notebooks.everything():
        publish.publish(ROOT, path.relative_to(ROOT).as_posix(), tmp_path / "copy.ipynb", address)
        for cell in notebooks.read(tmp_path / "copy.ipynb").cells:
            if cell.cell_type == "markdown":
                links.update(re.findall(r"\]\((\S+?)\)", cell.source))
    assert all(link.startswith("https://") for link in links)
    assert f"{REMOTE}/blob/{COMMIT}/chapters/setup.md" in links
    assert address.link("exercises/09_sampling.ipynb") in links
    for link in links:
        if ours := re.search(r"owner/name/blob/[^/]+/([^#]+)", link):
            assert (ROOT / ours[1]).is_file()


@pytest.mark.slow
def test_a_published_site_has_buttons_and_downloads_that_install(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/name")
    monkeypatch.setenv("GITHUB_SHA", COMMIT)
    address = publish.find_address()
    (tmp_path / "chapters").mkdir()
    notebook = notebooks.read(ROOT / "chapters" / "primer.ipynb")
    notebook.cells = notebook.cells[:2]
    notebook.cells[0].source = "# A chapter\n\nSome text."
    notebooks.write(notebook, tmp_path / "chapters" / "page.ipynb")
    shutil.copy(tmp_path / "chapters" / "page.ipynb", tmp_path / "extra.ipynb")
    (tmp_path / "index.md").write_text("# Start\n\n[Not a page](extra.ipynb)")
    (tmp_path / "_toc.yml").write_text(
        "format: jb-book\nroot: index\nchapters:\n- file: chapters/page"
    )
    assert builder.build(tmp_path, source=tmp_path)

    site = tmp_path / "_build" / "html"
    page = BeautifulSoup((site / "chapters/page.html").read_bytes(), "html.parser")
    (button,) = page.select("h1 + .loap-run > a.loap-colab")
    assert button["href"].endswith(f"{address.repository}/blob/colab-notebooks/chapters/page.ipynb")
    assert b"loap-colab" not in (site / "index.html").read_bytes()
    cells = [notebooks.read(path).cells[1].source for path in site.rglob("*.ipynb")]
    assert cells == [setup_cell(address.requirement).source] * 2
    assert notebooks.read(tmp_path / "chapters" / "page.ipynb") == notebook


def test_the_workflow_publishes_tested_notebooks_where_the_buttons_point():
    workflow = yaml.safe_load((ROOT / ".github/workflows/publish.yml").read_bytes())
    job = workflow["jobs"]["publish"]
    assert job["needs"] == "test"
    assert any(f"refs/heads/{publish.BRANCH}\n" in step.get("run", "") for step in job["steps"])


def test_colab_has_every_dependency_but_two_in_a_version_that_we_admit():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = {canonicalize_name(name): version for name, version in rehearse.pins().items()}
    needs = {canonicalize_name(r.name): r for r in map(Requirement, project["dependencies"])}
    added = {"genai-prices", "tokenizers"}  # By the set-up cell, which must replace nothing.
    assert needs.keys() - pins.keys() == added
    theirs = [Requirement(each) for name in added for each in importlib.metadata.requires(name)]
    for requirement in [*needs.values(), *theirs]:
        if (name := canonicalize_name(requirement.name)) in pins and not requirement.marker:
            assert pins[name] in requirement.specifier


def test_the_rehearsal_notices_a_changed_package(monkeypatch):
    pins = {"nbformat": importlib.metadata.version("nbformat"), "pytest": "0.1"}
    monkeypatch.setattr(rehearse, "pins", lambda: pins)
    assert rehearse.changed_pins(sys.executable) == [
        f"pytest is {pytest.__version__}, and Colab has 0.1"
    ]


def test_the_rehearsal_complains_of_errors_and_warnings_but_not_of_pips_notices():
    warning = new_output("stream", name="stderr", text="careful")
    error = new_output("error", ename="E", evalue="", traceback=["broken"])
    setup = setup_cell()
    setup.outputs = [warning]
    cells = [setup, new_code_cell("a()", outputs=[warning]), new_code_cell("b()", outputs=[error])]
    assert rehearse.complaints(new_notebook(cells=cells)) == ["a()\ncareful", "b()\nbroken"]


def test_the_rehearsal_starts_with_the_longest_and_the_untimed():
    names = ["chapters/short", "exercises/new", "chapters/long", "chapters/new"]
    ordered = rehearse.longest_first(names, {"chapters/short": 1, "chapters/long": 9})
    assert ordered == ["chapters/new", "exercises/new", "chapters/long", "chapters/short"]
