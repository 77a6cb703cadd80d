"""Save the drawings that the project's Markdown pages show, and copy their alt text into the pages.

A page asks for `lib.show.project.draw_NAME` with the line `<img src="drawings/NAME.png">`.
"""

import base64
import re
from html import escape
from pathlib import Path

from bs4 import BeautifulSoup, Tag

from lib.show import project
from lib.support.files import write_whole
from tools import ROOT

FOLDER = ROOT / "chapters" / "project"
IMAGE = re.compile(r'^<img src="drawings/(?P<name>\w+)\.png".*>$', re.MULTILINE)


def drawn(name: str) -> Tag:
    """The image as a notebook would store it."""
    (image,) = BeautifulSoup(getattr(project, f"draw_{name}")().markup, "html.parser").select("img")
    return image


def png_of(image: Tag) -> bytes:
    return base64.b64decode(str(image["src"]).partition(",")[2])


def line_for(name: str, image: Tag) -> str:
    alt = escape(str(image["alt"]), quote=False).replace('"', "&quot;")
    return f'<img src="drawings/{name}.png" width="{image["width"]}" alt="{alt}">'


def _redraw(match: re.Match[str]) -> str:
    name, image = match["name"], drawn(match["name"])
    write_whole(FOLDER / "drawings" / f"{name}.png", png_of(image))
    return line_for(name, image)


def pages() -> list[Path]:
    return sorted(FOLDER.glob("*.md"))


if __name__ == "__main__":
    for page in pages():
        write_whole(page, IMAGE.sub(_redraw, page.read_text(encoding="utf-8")).encode())
