"""The rules that every stored notebook keeps. None of this runs one."""

import ast
import json
import re

import pytest
from bs4 import BeautifulSoup

from tools import ROOT, guards, notebooks
from tools.colab.setup_cell import setup_cell

LOCAL_PATH = re.compile(r"(?<![\w./])/(home|Users|root|tmp|work)/\w|[A-Z]:\\+Users|site-packages")
PROGRESS_BAR = re.compile(r"\d+%\|| it/s\]|Requirement already satisfied")
MYST = re.compile(r"^\s*(```+|:::+)\s*\{|\{[\w:-]+\}`[^`\s][^`]*`|^\([\w-]+\)=$", re.MULTILINE)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: p.relative_to(ROOT).as_posix())


def outputs(path):
    cells = notebooks.code_cells(notebooks.read(path))
    return [output for cell in cells for output in cell.outputs]


@each(notebooks.everything())
def test_it_is_small_and_holds_no_widget_state(path):
    assert path.stat().st_size < 1_000_000
    assert "application/vnd.jupyter.widget" not in path.read_text(encoding="utf-8")


@each(notebooks.everything())
def test_cells_have_ids_of_their_own(path):
    # Read as plain JSON, because nbformat makes up any id that is missing or repeated.
    ids = [cell.get("id") for cell in json.loads(path.read_bytes())["cells"]]
    assert all(ids) and len(set(ids)) == len(ids)


@each(notebooks.everything())
def test_it_opens_with_a_title_and_the_current_setup_cell(path):
    title, second = notebooks.read(path).cells[:2]
    assert title.cell_type == "markdown" and title.source.startswith("# ")
    expected = setup_cell()
    assert (second.id, second.source) == (expected.id, expected.source), (
        "run tools.colab.setup_cell"
    )
    assert "remove-cell" in second.metadata.tags


@each(notebooks.everything())
def test_outputs_hold_nothing_from_the_machine_that_ran_it(path):
    for output in outputs(path):
        assert output.output_type != "error" and output.get("name") != "stderr"
        for text in [output.get("text", ""), *output.get("data", {}).values()]:
            text = re.sub(r"[A-Za-z0-9+/=]{200,}", "", str(text))  # base64 can spell anything
            assert str(ROOT) not in text
            assert not LOCAL_PATH.search(text)
            assert not PROGRESS_BAR.search(text)


@each(notebooks.chapters())
def test_a_chapter_was_run_from_top_to_bottom(path):
    counts = [cell.execution_count for cell in notebooks.code_cells(notebooks.read(path))]
    assert counts == list(range(1, len(counts) + 1)), "run tools.authoring.refresh"
    assert outputs(path)


@each(notebooks.everything())
def test_pictures_have_alt_text(path):
    for data in (output.get("data", {}) for output in outputs(path)):
        assert not any(kind.startswith("image/") for kind in data), "use finish(figure, alt=...)"
        for image in BeautifulSoup(data.get("text/html", "<p>"), "html.parser").select("img"):
            assert image.get("alt", "").strip()
    assert not any("![](" in cell.source for cell in notebooks.read(path).cells)


@each(notebooks.everything())
def test_markdown_is_plain(path):
    for cell in notebooks.read(path).cells:
        if cell.cell_type == "markdown":
            assert not MYST.search(cell.source), "Colab shows MyST directives and roles raw"


@each(notebooks.everything())
def test_code_cells_are_short(path):
    for cell in notebooks.code_cells(notebooks.read(path)):
        assert len(cell.source.splitlines()) <= 32, cell.source


@each(notebooks.everything())
def test_it_imports_no_oracle_and_nothing_private(path):
    for cell in notebooks.code_cells(notebooks.read(path)):
        for node in ast.walk(notebooks.syntax_tree(cell.source)):
            for name in notebooks.imported_names(node):
                parts = name.split(".")
                assert parts[0] not in ("transformers", "tokenizers", "tools"), name
                assert parts[0] != "lib" or not any(part[0] == "_" for part in parts), name


@each(notebooks.numbered_chapters())
def test_it_has_two_drawings_of_a_mechanism(path):
    markup = "".join(output.get("data", {}).get("text/html", "") for output in outputs(path))
    assert markup.count("data-drawing=") >= 2


@each(notebooks.chapters())
def test_no_drawing_has_a_fault(path):
    markup = "".join(output.get("data", {}).get("text/html", "") for output in outputs(path))
    assert re.findall(r'data-drawing="([^"]+)"', markup) == []


@each(notebooks.chapters())
def test_guards_are_out_of_the_readers_way_and_each_has_its_cell(path):
    notebook = notebooks.read(path)
    guards.by_cell(notebook, path)
    for cell in notebooks.code_cells(notebook):
        if "remove-cell" in cell.metadata.get("tags", []):
            assert "assert" not in cell.source, "move it to tests/chapters/guards/"


@each(notebooks.chapters())
def test_an_assert_that_the_reader_sees_says_what_went_wrong(path):
    for cell in notebooks.code_cells(notebooks.read(path)):
        for node in ast.walk(notebooks.syntax_tree(cell.source)):
            assert not isinstance(node, ast.Assert) or node.msg, ast.unparse(node)


@each([*notebooks.everything(), *sorted([*ROOT.glob("chapters/**/*.md"), *ROOT.glob("docs/*.md")])])
def test_links_to_source_code_name_a_commit(path):
    moving = r"https://github\.com/[\w.-]+/[\w.-]+/(?:blob|tree)/(?![0-9a-f]{40})[^\s)]*"
    assert re.findall(moving, path.read_text(encoding="utf-8")) == []
