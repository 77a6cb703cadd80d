"""The course as _toc.yml lays it out: its parts, their chapters, and each chapter's own pages."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from tools.book.builder import SOLUTIONS


@dataclass(frozen=True)
class Chapter:
    page: str  # "chapters/09_sampling"
    title: str  # "9. Sampling"
    part: str

    @property
    def name(self) -> str:
        return self.page.removeprefix("chapters/")

    @property
    def number(self) -> str:
        return self.title.partition(".")[0]


def chapters(app: Sphinx) -> list[Chapter]:
    """The numbered chapters, in order. Call it once the pages have been read."""
    return [
        Chapter(page, app.env.titles[page].astext(), part.caption or "")
        for part in app.config.external_site_map.root.subtrees
        for page in part.files()
        if re.match(r"chapters/\d\d_", page) and page in app.env.titles
    ]


def is_notebook(app: Sphinx, page: str) -> bool:
    return page in app.env.found_docs and Path(app.env.doc2path(page)).suffix == ".ipynb"


def connect(app: Sphinx) -> None:
    """Give each page of solutions its own name, and keep it out of a learner's way."""

    def rename(app: Sphinx, tree: nodes.document) -> None:
        # The notebook is the source of the exercises too, and has their title.
        title = tree.next_node(nodes.title)
        if app.env.docname.startswith(SOLUTIONS) and is_notebook(app, app.env.docname) and title:
            title[:] = [nodes.Text(title.astext().removesuffix(": exercises") + ": solutions")]

    def hide_from_search(app: Sphinx, environment: Any) -> None:
        for page in environment.found_docs:
            if page.startswith(SOLUTIONS):
                environment.metadata[page]["nosearch"] = ""

    def step_over(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
        relations = app.env.collect_relations()  # Each page's parent, previous and next.
        for direction, column in (("prev", 1), ("next", 2)):
            other = relations.get(page, [None] * 3)[column]
            if not other or not other.startswith(SOLUTIONS):
                continue
            while other and other.startswith(SOLUTIONS):
                other = relations[other][column]
            context[direction] = other and {
                "link": app.builder.get_relative_uri(page, other),
                "title": app.env.titles[other].astext(),
            }

    app.connect("doctree-read", rename, priority=100)  # before titles are collected
    app.connect("env-updated", hide_from_search)
    app.connect("html-page-context", step_over)
