"""The learner's copies: links stay among them, and an update never costs a cell."""

import asyncio
import json
import re
import shutil

import nbformat
import pytest
from tornado.web import HTTPError

from tools import ROOT, lab, my_work, notebooks

NAMES = ["chapters/08_logits", "chapters/09_sampling", "exercises/09_sampling"]


@pytest.fixture
def course(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / f"{name}.ipynb", tmp_path / f"{name}.ipynb")
    assert my_work.update(tmp_path) == []
    return tmp_path


def add(path, text):
    notebook = notebooks.read(path)
    notebook.cells[0].source += text
    notebooks.write(notebook, path)


def test_links_lead_to_the_copies_and_to_the_courses_other_files(course):
    def targets(name):
        path = course / "my-work" / name
        text = "".join(cell.source for cell in notebooks.read(path).cells)
        found = [(path.parent / link).resolve() for link in re.findall(r"\]\(([\w./-]+)", text)]
        return {each.relative_to(course).as_posix() for each in found}

    chapter = targets("chapters/09_sampling.ipynb")
    assert {"my-work/09_sampling.ipynb", "lib/decode/sampler.py"} <= chapter
    assert "exercises/09_sampling.ipynb" not in chapter
    assert "my-work/chapters/09_sampling.ipynb" in targets("09_sampling.ipynb")
    assert targets("start.ipynb") == set(my_work.copies(course).values())


def test_an_update_refreshes_untouched_copies_and_keeps_and_names_changed_ones(course):
    mine = course / "my-work/chapters/09_sampling.ipynb"
    add(mine, "my note")
    before = mine.read_bytes()
    assert my_work.update(course) == []  # Changed, but there is nothing newer.
    for name in NAMES:
        add(course / f"{name}.ipynb", "a correction")
    for _ in range(2):
        assert my_work.update(course)[1:] == ["  my-work/chapters/09_sampling.ipynb"]
    assert mine.read_bytes() == before
    assert b"a correction" in (course / "my-work/chapters/08_logits.ipynb").read_bytes()
    assert b"they were kept" in (course / "my-work/start.ipynb").read_bytes()

    mine.rename(mine.with_name("old.ipynb"))
    assert my_work.update(course) == []
    assert b"a correction" in mine.read_bytes()


def test_a_copy_that_was_only_run_keeps_its_outputs_until_there_is_an_update(course):
    mine = course / "my-work/09_sampling.ipynb"
    notebook = notebooks.read(mine)
    notebook.metadata.language_info.version = "3.11.7"
    notebook.cells[1].outputs = [nbformat.v4.new_output("stream", text="my run")]
    notebook.cells.append(nbformat.v4.new_code_cell())
    nbformat.write(notebook, mine)
    assert my_work.update(course) == [] and b"my run" in mine.read_bytes()
    add(course / "exercises/09_sampling.ipynb", "a correction")
    assert my_work.update(course) == [] and b"a correction" in mine.read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: cells.append({"cell_type": "raw", "source": "mine"}),
        lambda cells: cells.reverse(),
        lambda cells: cells.pop(),
        lambda cells: cells[1]["source"].append(" "),
        lambda cells: cells[1].update(source=None),
    ],
)
def test_any_change_to_the_cells_is_the_learners(course, change):
    mine = course / "my-work/09_sampling.ipynb"
    notebook = json.loads(mine.read_bytes())
    change(notebook["cells"])
    mine.write_text(json.dumps(notebook))
    add(course / "exercises/09_sampling.ipynb", "a correction")
    assert my_work.update(course)[1:] == ["  my-work/09_sampling.ipynb"]
    assert json.loads(mine.read_bytes()) == notebook


def test_no_page_of_the_course_links_to_a_tracked_notebook_in_jupyterlab():
    files, copies = lab.OwnCopies(root_dir=str(ROOT)), my_work.copies(ROOT)
    reached = set()
    for path in [*ROOT.glob("*.md"), *ROOT.glob("chapters/**/*.md"), *ROOT.glob("docs/*.md")]:
        model = asyncio.run(files.get(path.relative_to(ROOT).as_posix(), type="file"))
        prose = re.sub("`.*?`", "", model["content"])
        links = re.findall(r"""(?:\]\(|\]: |href=")([\w./-]+\.ipynb)""", prose)
        assert not (links and model["writable"]), "saving would put the new links in the course"
        reached |= {(path.parent / link).resolve().relative_to(ROOT).as_posix() for link in links}
    assert "my-work/chapters/09_sampling.ipynb" in reached
    assert reached <= set(copies.values())


def test_a_tracked_notebook_opens_as_a_link_to_the_copy(course):
    files = lab.OwnCopies(root_dir=str(course))

    def opened(path):
        return asyncio.run(files.get(path, type="notebook"))

    tracked, own = opened("exercises/09_sampling.ipynb"), opened("my-work/09_sampling.ipynb")
    (cell,) = tracked["content"].cells
    assert "](../my-work/09_sampling.ipynb)" in cell.source and not tracked["writable"]
    assert len(own["content"].cells) > 1 and own["writable"]
    with pytest.raises(HTTPError, match="read-only"):
        asyncio.run(files.save(tracked, tracked["path"]))
    assert len(notebooks.read(course / tracked["path"]).cells) > 1


@pytest.mark.parametrize("record", [b"", b"[1]", b"\xff", b"{}"])
def test_without_a_record_nothing_is_overwritten(course, record):
    for name in ("09_sampling.ipynb", "start.ipynb"):
        (course / "my-work" / name).write_text("my work")
    (course / "my-work/.copies.json").write_bytes(record)
    assert my_work.update(course)[1:] == ["  my-work/09_sampling.ipynb"]
    for name in ("09_sampling.ipynb", "start.ipynb"):
        assert (course / "my-work" / name).read_text() == "my work"


def test_lab_opens_the_start_page_or_the_copy_of_a_named_notebook(course, monkeypatch):
    monkeypatch.chdir(course)
    assert "--LabApp.default_url=/lab/tree/my-work/start.ipynb" in lab.lab_arguments([], course)
    opened = lab.lab_arguments(["chapters/09_sampling.ipynb", "--port=1"], course)
    assert opened[2:] == [str(course / "my-work/chapters/09_sampling.ipynb"), "--port=1"]


OLD_CODE = """from lib.show.drawings.sampling import draw_cuts, draw_race  # mine
if True:
    from lib.model.paths import run_pass
from lib.model.paths import run_passes
print("from lib.show.drawings.sampling import draw_cuts")"""
NEW_CODE = """from lib.show.sampling import draw_cuts, draw_race  # mine
if True:
    from lib.model import run_pass
from lib.model.paths import run_passes
print("from lib.show.drawings.sampling import draw_cuts")"""


def typed_in(code):
    """A notebook as Jupyter saves it, with the old imports in its text and its output too."""
    output = nbformat.v4.new_output("stream", text=OLD_CODE)
    cells = [
        nbformat.v4.new_markdown_cell(f"Zoë's note\n{OLD_CODE}", id="note"),
        nbformat.v4.new_code_cell(code, id="code", outputs=[output]),
    ]
    return (nbformat.writes(nbformat.v4.new_notebook(cells=cells)) + "\n").encode()


@pytest.mark.parametrize("name", ["chapters/09_sampling", "chapters/renamed", "09_sampling"])
def test_moved_imports_are_rewritten_in_a_typed_copy_and_nothing_else_is(course, name):
    mine = course / f"my-work/{name}.ipynb"
    mine.write_bytes(typed_in(OLD_CODE))
    assert my_work.update(course) == []
    assert mine.read_bytes() == typed_in(NEW_CODE)
    written = mine.stat().st_mtime_ns
    my_work.update(course)
    assert mine.stat().st_mtime_ns == written


def test_a_copy_whose_imports_cannot_be_rewritten_stays_whole_and_is_named(course, monkeypatch):
    stuck, other, broken = (course / f"my-work/{name}.ipynb" for name in "abc")
    stuck.write_bytes(typed_in(OLD_CODE))
    other.write_bytes(typed_in(OLD_CODE))
    broken.write_bytes(typed_in(OLD_CODE)[:-9])
    replace = type(stuck).replace

    def refuse(path, target):
        if target.name == stuck.name:
            raise PermissionError(13, "Permission denied")
        return replace(path, target)

    monkeypatch.setattr(type(stuck), "replace", refuse)
    (news,) = my_work.update(course)
    assert "out of date" in news and str(stuck) in news
    assert stuck.read_bytes() == typed_in(OLD_CODE)
    assert other.read_bytes() == typed_in(NEW_CODE)
    assert broken.read_bytes() == typed_in(OLD_CODE)[:-9]
