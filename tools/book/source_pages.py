"""A page's link to a file of `lib`, or of our engine, opens that file as viewcode shows it.

The link is written as a plain relative one, so that it works in JupyterLab and on GitHub too.
"""

from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.ext.viewcode import OUTPUT_DIRNAME

from tools import ROOT
from tools.book.builder import SOLUTIONS, has_solutions


def connect(app: Sphinx) -> None:
    linked: dict[str, Path] = {}

    def redirect_links(app: Sphinx, tree: nodes.document) -> None:
        # MyST takes a link to any file that is not a page for a download.
        for link in list(tree.findall(addnodes.download_reference)):
            path = Path(app.env.relfn2path(link["reftarget"])[0])
            is_solution = path.as_posix().startswith(SOLUTIONS)
            is_source = path.suffix == ".py" and (ROOT / path).is_file()
            if is_solution and not has_solutions(app.env.found_docs):
                link.replace_self(link.children)
            elif is_source and (is_solution or path.parts[0] == "lib"):
                parts = path.parent.parts if path.stem == "__init__" else path.with_suffix("").parts
                linked[".".join(parts)] = ROOT / path
                page = "/".join([OUTPUT_DIRNAME, *parts])
                address = app.builder.get_relative_uri(app.env.docname, page)
                link.replace_self(nodes.reference("", "", *link.children, refuri=address))

    def ask_for_pages(app: Sphinx, environment: Any) -> None:
        # By itself viewcode shows only modules that the reference page mentions. It has no public
        # way to add one, so we write to its list.
        for module, path in linked.items():
            code = path.read_text(encoding="utf-8")
            environment._viewcode_modules.setdefault(module, (code, {}, {}, module))

    app.connect("doctree-read", redirect_links, priority=100)  # before downloads are collected
    app.connect("env-updated", ask_for_pages)
