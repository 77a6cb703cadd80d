"""Each stored figure becomes a file, with a copy for dark pages and a width that can be read."""

import base64
import hashlib
import re
import struct
from html import escape
from pathlib import Path

from bs4 import BeautifulSoup
from docutils import nodes
from sphinx.application import Sphinx

from tools.book.dark import dark_png

_FIGURE = re.compile(r'<img class="loap-figure"[^>]*>')
_READABLE = 11  # pixels: the size at which a label is still easily read
_USUAL_LABEL = 12.5  # pixels, which is 9 points; for a figure that does not give its own smallest
_DRAWING_LABEL = 16  # pixels; all of a `Drawing`'s labels have one size


def embed_drawings(app: Sphinx, tree: nodes.document) -> None:
    """Put a Markdown page's drawings in the form that a notebook stores, to be published alike."""
    for image in list(tree.findall(nodes.image)):
        if image["uri"].startswith("drawings/"):
            png = base64.b64encode(Path(app.env.relfn2path(image["uri"])[1]).read_bytes()).decode()
            markup = (
                f'<img class="loap-figure" alt="{escape(image["alt"])}" width="{image["width"]}" '
                f'data-smallest-label="{_DRAWING_LABEL}" src="data:image/png;base64,{png}">'
            )
            image.replace_self(nodes.raw("", markup, format="html"))


def publish_figures(body: str, site: Path, to_root: str) -> str:
    """Rewrite a page's figures. `to_root` leads from the page to the top of the site."""

    def save(png: bytes) -> str:
        name = f"_images/figure-{hashlib.sha256(png).hexdigest()[:16]}.png"
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(png)
        return to_root + name

    def rewrite(match: re.Match[str]) -> str:
        (image,) = BeautifulSoup(match[0], "html.parser").select("img")
        png = base64.b64decode(str(image["src"]).partition(",")[2])
        alt, width = str(image["alt"]), int(str(image["width"]))
        across, down = struct.unpack_from(">II", png, 16)
        smallest = float(str(image.get("data-smallest-label") or _USUAL_LABEL))
        readable = round(width * min(1, _READABLE / smallest))
        dark = None if image.has_attr("data-picture") else dark_png(png)
        # figures.js turns this on, since the site's theme need not be the system's.
        source = f'<source media="not all" srcset="{save(dark)}">' if dark else ""
        return (
            f'<div class="loap-plate" style="--readable:{readable}px"><div><picture>{source}'
            f'<img class="loap-figure" alt="{escape(alt)}" width="{width}" '
            f'height="{round(width * down / across)}" src="{save(png)}"></picture></div></div>'
        )

    return _FIGURE.sub(rewrite, body)
