import shutil
import zipfile

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_markdown_cell, new_notebook

from tools import ROOT, notebooks
from tools.book import builder

CONTENTS = """
format: jb-book
root: index
parts:
- caption: Exercises
  chapters:
  - file: exercises/09_sampling
    sections:
    - file: exercises/solutions/09_sampling
- caption: Solutions
  chapters:
  - glob: exercises/solutions/1*
  - file: exercises/solutions/project
- chapters:
  - file: chapters/09_sampling
"""


@pytest.mark.slow
def test_no_file_of_the_site_holds_a_solution(tmp_path):
    for folder in ("exercises", "exercises/solutions"):
        (tmp_path / folder).mkdir()
        shutil.copy(ROOT / folder / "09_sampling.ipynb", tmp_path / folder)
    (tmp_path / "chapters").mkdir()
    chapter = new_notebook(cells=[new_markdown_cell("# Sampling")])
    notebooks.write(chapter, tmp_path / "chapters/09_sampling.ipynb")
    shutil.copy(ROOT / "exercises/solutions/project.md", tmp_path / "exercises/solutions")
    shutil.copytree(ROOT / "exercises/solutions/engine", tmp_path / "exercises/solutions/engine")
    links = ["09_sampling.ipynb", "project.md", "engine/sampling.py"]
    (tmp_path / "index.md").write_text(
        "# Start\n\n" + " ".join(f"[Answers](exercises/solutions/{link})" for link in links)
    )
    (tmp_path / "_toc.yml").write_text(CONTENTS)
    (tmp_path / "run.py").touch()
    for folder in ("tests", "tools/planted_bugs"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "answers.py").write_text("total_before")

    assert builder.build(tmp_path, solutions=False, source=tmp_path)
    site = tmp_path / "_build/html"
    assert "keep_top_p" in (site / "exercises/09_sampling.html").read_text(encoding="utf-8")
    front = BeautifulSoup((site / "index.html").read_bytes(), "html.parser").article
    assert front.p.text == "Answers Answers Answers" and not front.p.select("a")
    assert not list(site.rglob("solutions"))
    for answer in ("09_sampling.ipynb", "engine/sampling.py"):
        assert b"total_before" in (tmp_path / "exercises/solutions" / answer).read_bytes()
    files = [path for path in site.rglob("*") if path.is_file()]
    assert [path for path in files if b"total_before" in path.read_bytes()] == []
    with zipfile.ZipFile(site / "course.zip") as archive:
        assert "life-of-a-prompt/exercises/09_sampling.ipynb" in archive.namelist()
        assert not any(b"total_before" in archive.read(name) for name in archive.namelist())
        assert b"solutions" not in archive.read("life-of-a-prompt/_toc.yml")
