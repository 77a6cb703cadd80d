"""From reading to running: the panel under each notebook's title, and the course as a zip."""

import posixpath
import subprocess
import zipfile
from html import escape
from pathlib import Path

from tools.book.builder import SOLUTIONS
from tools.book.inputs import course_files
from tools.colab.publish import Address

ZIP = "course.zip"

_PANEL = """<div class="loap-run">{button}<details><summary>Run this chapter{suffix}</summary>
<div class="loap-ways"><div>
<p><b>On your computer.</b> Unpack <a href="{zip}" download>the course's zip</a>, open a terminal in
its folder, and type:</p>
<div class="highlight"><pre>python run.py lab {local}</pre></div>
<p>You need Python 3.11 or newer, and no graphics card. The first run installs the rest.</p>
</div><div>
<p><b>On Google Colab.</b> {colab}</p>
<p><a href="{notebook}" download>Download this notebook</a> ·
<a href="{root}chapters/setup.html">Help with set-up</a></p>
</div></div></details></div>"""
_PUBLISHED = """Press <a href="{link}">Open in Colab</a>, and run the cells from the top. Choose
<b>File &gt; Save a copy in Drive</b> to keep your changes."""
_UNPUBLISHED = """Choose <b>File &gt; Upload notebook</b> in
<a href="https://colab.research.google.com/">Colab</a> and give it this notebook. Drag the zip into
its <b>Files</b> panel, write <code>COURSE_ADDRESS = "course.zip"</code> in the first code cell, and
run the cells from the top."""


def panel(page: str, to_root: str, address: Address | None) -> str:
    """How to run the notebook that `page` was made from."""
    local, suffix = f"{page}.ipynb", ""
    if page.startswith(SOLUTIONS):
        suffix = "'s solutions"
    elif page.startswith("exercises/"):  # `run.py lab` makes the learner a copy to work in.
        local, suffix = f"my-work/{posixpath.basename(local)}", "'s exercises"
    link = escape(address.link(f"{page}.ipynb")) if address else ""
    return _PANEL.format(
        button=f'<a class="loap-colab" href="{link}">Open in Colab</a>' if address else "",
        colab=_PUBLISHED.format(link=link) if address else _UNPUBLISHED,
        suffix=suffix,
        local=escape(local),
        notebook=escape(f"{to_root}_sources/{page}.ipynb"),
        zip=to_root + ZIP,
        root=to_root,
    )


def write_zip(source: Path, target: Path, *, contents: Path, solutions: bool) -> None:
    """The course in one folder, which `run.py` can start from and pip can install.

    `contents` is the table of contents that the site was built with.
    """
    # The tests hold right answers too, and the planted bugs quote our engine.
    left_out = () if solutions else (SOLUTIONS, "tests/", "tools/planted_bugs/")
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in _tracked(source) or course_files(source):
            path = contents if name == "_toc.yml" else source / name
            if path.is_file() and not name.startswith(left_out):
                archive.write(path, f"life-of-a-prompt/{name}")


def _tracked(source: Path) -> list[str]:
    """In a clone, git says what belongs to the course, so no file of the reader's is published."""
    if not (source / ".git").exists():
        return []
    try:
        listing = subprocess.run(["git", "ls-files", "-z"], cwd=source, capture_output=True).stdout
    except OSError:  # git is not installed
        return []
    return [name for name in listing.decode().split("\0") if name]
