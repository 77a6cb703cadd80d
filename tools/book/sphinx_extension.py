"""What the book needs beyond Jupyter Book. _config.yml loads this."""

import argparse
import re
from contextlib import ExitStack
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert_to_element
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

from tools import ROOT
from tools.book import figures, maps, outline, progress, running, source_pages, stand_ins, terms
from tools.book.builder import SOLUTIONS, has_solutions
from tools.colab import publish

_LOGGER = logging.getLogger(__name__)
_FRONT_PAGE = "chapters/welcome"
_BARS = {"|", "&#x0007C;", "&#x02016;", "&#x02223;", "&#x02225;"}
_FUNCTIONS = {"cos", "exp", "ln", "log", "sin", "tanh"}


def mathml(latex: str, *, display: str) -> str:
    """Turn LaTeX into MathML, which browsers draw with no script. Raises ValueError."""
    # Three common things that the converter knows only by other names, or only outside \text.
    source = re.sub(r"\\arg(?![a-z])", r"\\operatorname{arg}", latex)
    source = source.replace("{aligned}", "{align*}")
    try:
        markup = _serialize(convert_to_element(source, display=display))
    except Exception as error:  # its errors share no base class
        raise ValueError(f"cannot read the formula {latex!r} ({type(error).__name__})") from error
    markup = re.sub(r"\\([_%#$])", r"\1", markup)
    if unknown := re.search(r"\\[a-zA-Z]+", markup):
        raise ValueError(f"cannot draw {unknown[0]} in the formula {latex!r}")
    return markup


def _serialize(element: Any) -> str:
    """The converter's own serializer lets a < in the formula's text through as markup."""

    def safe(text: str | None) -> str:
        return re.sub(r"&amp;(#\w+;)", r"&\1", escape(text or ""))  # it writes symbols as entities

    if element.tag == "mo" and element.text in _BARS and "stretchy" not in element.attrib:
        element.set("stretchy", "false")  # as in LaTeX, only \left and \right grow
    if element.tag == "mi" and element.text in _FUNCTIONS:
        element.set("class", "function")  # course.css leaves a gap in "log p"
    attributes = "".join(f' {name}="{safe(value)}"' for name, value in element.attrib.items())
    inside = safe(element.text) + "".join(map(_serialize, element))
    return f"<{element.tag}{attributes}>{inside}</{element.tag}>"


def _visit_math(translator: Any, node: nodes.Element) -> None:
    tag, display = ("div", "block") if isinstance(node, nodes.math_block) else ("span", "inline")
    try:
        markup = mathml(node.astext(), display=display)
    except ValueError as error:
        _LOGGER.warning("%s", error, location=node)
        markup = escape(node.astext())
    focus = {"tabindex": "0"} if display == "block" else {}  # so that keys can scroll a wide one
    opening = translator.starttag(node, tag, "", CLASS="math", **focus)
    translator.body.append(f"{opening}{markup}</{tag}>")
    raise nodes.SkipNode


class _CommandLine(SphinxDirective):
    """Each verb's `--help`, for the reference page."""

    def run(self) -> list[nodes.Node]:
        from lib.__main__ import VERBS  # Only now is there a stand-in for PyTorch.

        blocks: list[nodes.Node] = []
        layout = partial(argparse.HelpFormatter, width=80)  # Not that of the builder's terminal.
        for verb, (command, summary) in VERBS.items():
            parser = argparse.ArgumentParser(verb, description=summary, formatter_class=layout)
            command.add_arguments(parser)
            text = parser.format_help()
            blocks += [nodes.rubric(text=verb), nodes.literal_block(text, text, language="text")]
        return blocks


def _offer_downloads(app: Sphinx, tree: nodes.document) -> None:
    """A link to a notebook, or to a file in docs/, that is not a page of the book downloads it."""
    for link in list(tree.findall(addnodes.pending_xref)):
        target = link["reftarget"] + (".md" if link["reftarget"].startswith("docs/") else ".ipynb")
        if link["reftarget"] in app.env.found_docs:
            continue
        if target.startswith(SOLUTIONS):  # left out on purpose
            link.replace_self(link.children)
        elif Path(app.srcdir, target).is_file():
            link.replace_self(
                addnodes.download_reference("", "", *link.children, reftarget=f"/{target}")
            )


def _finish_page(
    address: publish.Address | None,
    app: Sphinx,
    page: str,
    template: str,
    context: dict[str, Any],
    _: Any,
) -> None:
    """Add the site's own parts to a page's HTML, where search will not read them."""
    if page not in app.env.found_docs:
        return
    to_root, chapters = "../" * page.count("/"), outline.chapters(app)
    body = figures.publish_figures(context["body"], Path(app.outdir), to_root)
    body = maps.link_maps(body, chapters, Path(app.srcdir), to_root)
    body = progress.fill(body, chapters, to_root)
    if page == _FRONT_PAGE:
        title = app.env.titles[page].astext()
        chips = " ".join(f"<span>{word}</span>" for word in title.split())
        body = body.replace(f"<h1>{title}", f"<h1>{chips}", 1)
    elif outline.is_notebook(app, page):
        additions = running.panel(page, to_root, address)
        exercises = page.replace(SOLUTIONS, "exercises/")
        if exercises != page and exercises in app.env.found_docs:
            link = f'<a href="{to_root}{exercises}.html">the exercises</a>'
            additions += f'<p class="loap-notice">These are the answers. Try {link} first.</p>'
        body = body.replace("</h1>", f"</h1>{additions}", 1)
    context["body"] = body


def _set_favicon(app: Sphinx, config: Any) -> None:
    config.html_favicon = str(ROOT / "_static" / "logo.svg")  # Not every source folder has it.


def _widen_front_page(app: Sphinx, environment: Any) -> None:
    environment.metadata[_FRONT_PAGE]["html_theme.sidebar_secondary.remove"] = ""


def _write_extras(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    source, site = Path(app.srcdir), Path(app.outdir)
    progress.write_keys(outline.chapters(app), site)
    if (source / "run.py").exists():  # A preview of one page has no course to pack.
        running.write_zip(
            source,
            site / running.ZIP,
            contents=source / app.config.external_toc_path,
            solutions=has_solutions(app.env.found_docs),
        )


def _publish_downloads(address: publish.Address, app: Sphinx, _error: Exception | None) -> None:
    """Sphinx copies each page's source, and each notebook that a page links to."""
    copies = {f"_sources/{page}.ipynb": f"{page}.ipynb" for page in app.env.found_docs}
    for path, (_, name) in app.env.dlfiles.items():
        copies[f"_downloads/{name}"] = Path(path).as_posix()
    for name, path in copies.items():
        if path.endswith(".ipynb") and (copy := Path(app.outdir, name)).exists():
            publish.publish(Path(app.srcdir), path, copy, address)


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Jupyter Book always adds Thebe's scripts, which we do not use, and one of them fails."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}".lower()
    ]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_html_math_renderer("mathml", (_visit_math, None), (_visit_math, None))
    app.add_directive("command-line", _CommandLine)
    app.connect("doctree-read", _offer_downloads, priority=100)  # before downloads are collected
    app.connect("doctree-read", figures.embed_drawings, priority=100)  # and images
    for module in (source_pages, outline, terms):
        module.connect(app)
    app.connect("config-inited", _set_favicon)
    address, stack = publish.find_address(), ExitStack()
    app.connect("builder-inited", lambda _: stack.enter_context(stand_ins.standing_in()))
    app.connect("env-updated", _widen_front_page)
    app.connect("html-page-context", partial(_finish_page, address))
    app.connect("html-page-context", _drop_thebe, priority=900)
    app.connect("build-finished", _write_extras, priority=100)
    app.connect("build-finished", lambda *_: stack.close(), priority=101)
    if address:
        app.connect("build-finished", partial(_publish_downloads, address))
    return {"parallel_read_safe": False}  # What `terms` and `source_pages` note must reach us.
