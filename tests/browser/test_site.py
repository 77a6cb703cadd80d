"""Every page of the built site, as a reader meets it."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect
from sphinx_external_toc.parsing import parse_toc_yaml

import lib
from lib.show.map import STAGE_CHAPTERS
from tests.browser.accessibility import accessibility_faults
from tools import ROOT, notebooks
from tools.book import browser

PAGES = [
    f"{name.removesuffix('.md').removesuffix('.ipynb')}.html"
    for name in parse_toc_yaml(ROOT / "_toc.yml")
]
PAGES.append("_modules/lib/model/transformer.html")  # The pages of source are all made alike.


@cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@cache
def anchors(path):
    return {node["id"] for node in parsed(path).select("[id]")}


@pytest.mark.parametrize("name", PAGES)
def test_page_draws_cleanly_on_a_light_desktop_and_a_dark_phone(warm_page, site, name):
    page = warm_page
    page.goto(f"{site}/{name}")
    browser.wait_for_widgets(page)
    expect(page.locator(".search-button-field:visible")).to_have_count(1)
    assert browser.page_faults(page) + accessibility_faults(page) == []
    browser.set_theme(page, "dark")
    page.set_viewport_size(browser.PHONE)
    browser.wait_for_widgets(page)
    assert browser.page_faults(page) + accessibility_faults(page) == []


def test_a_request_for_another_address_is_stopped_and_reported(chromium, site):
    other = site.replace("127.0.0.1", "localhost")  # Our own server, under a name that is shut out.
    with chromium.new_context() as context:
        page = context.new_page()
        problems = browser.watch(page)
        page.goto(f"{site}/{PAGES[-1]}")
        fetch = "(url) => fetch(url, { mode: 'no-cors' }).then(() => 'reached', () => 'stopped')"
        assert [page.evaluate(fetch, each) for each in (site, other)] == ["reached", "stopped"]
    assert problems == [f"outside request: {other}/"]


def test_axe_sees_faults_in_the_article_and_in_a_widget(page, site):
    page.goto(f"{site}/{PAGES[0]}")
    browser.wait_for_widgets(page)
    browser.set_theme(page, "dark")
    add = "(node, markup) => node.insertAdjacentHTML('afterbegin', markup)"
    page.locator("article.bd-article").evaluate(add, "<button></button>")
    page.frames[1].locator(".widget").evaluate(add, "<p style='color:#333'>Dark on dark</p>")
    rules = [fault.split()[0] for fault in accessibility_faults(page)]
    assert rules == ["button-name", "color-contrast"]


def test_axe_sees_one_faint_paragraph_or_dark_ground_among_many(page, site):
    page.goto(f"{site}/chapters/setup.html")
    last_two = page.locator("article.bd-article section > p").all()[-2:]
    last_two[0].evaluate("(node) => { node.innerHTML = 'Faint'; node.style.color = '#eee'; }")
    last_two[1].evaluate("(node) => { node.innerHTML = '<div style=background:#222><p>Dark'; }")
    faults = accessibility_faults(page)
    assert [re.search("Faint|Dark", fault)[0] for fault in faults] == ["Faint", "Dark"]


@pytest.mark.parametrize("screen", [browser.DESKTOP, browser.PHONE], ids=["desktop", "phone"])
def test_the_first_screen_has_something_to_move(page, site, screen):
    page.set_viewport_size(screen)
    page.goto(f"{site}/{PAGES[0]}")
    browser.wait_for_widgets(page)
    slider, bar = page.frames[1].get_by_role("slider").first, page.frames[1].locator(".bar").first
    for part in (slider, bar):
        box = part.bounding_box()
        assert box["y"] + box["height"] < screen["height"]
    before = bar.text_content()
    slider.press("End")
    expect(bar).not_to_have_text(before)


@pytest.mark.parametrize("screen", [browser.DESKTOP, browser.PHONE], ids=["desktop", "phone"])
def test_the_first_screen_leads_to_the_playground(page, site, screen):
    page.set_viewport_size(screen)
    page.goto(f"{site}/{PAGES[0]}")
    expect(page.locator("article a[href='playground.html']").first).to_be_in_viewport(ratio=1)


def test_the_front_page_shows_every_stage_and_every_chapter(site_folder):
    front = parsed(site_folder / PAGES[0])
    first_links = [stage.a["href"] for stage in front.select(".loap-stages li")]
    assert first_links == [f"../chapters/{name}.html" for name in STAGE_CHAPTERS.values()]
    listed = [link["href"] for link in front.select(".loap-contents a")]
    assert listed == [f"../{name}" for name in PAGES if re.match(r"chapters/\d", name)]


def test_every_notebook_is_a_page_that_says_how_to_run_it(site_folder):
    for path in notebooks.everything():
        place = path.relative_to(ROOT).as_posix()
        if place == "chapters/welcome.ipynb":
            continue
        page = parsed(site_folder / place.replace(".ipynb", ".html"))
        (panel,) = page.select("h1 + .loap-run")
        assert panel.summary.text.startswith("Run this chapter")
        downloads = [link["href"].lstrip("./") for link in panel.select("a[download]")]
        assert downloads == ["course.zip", f"_sources/{place}"]
        own_copy = f"my-work/{path.name}" if path.parent.name == "exercises" else place
        assert panel.pre.text == f"python run.py lab {own_copy}"
        assert not page.select("[role=img][aria-label^='The pipeline']"), "its map has no links"


def test_no_two_pages_have_one_name(site_folder):
    titles = [parsed(site_folder / name).title.text for name in PAGES]
    assert len(set(titles)) == len(titles)
    menu = [link.text for link in parsed(site_folder / PAGES[0]).select(".bd-docs-nav a")]
    assert len(set(menu)) == len(menu) and "9. Sampling: solutions" in menu


def test_next_and_previous_step_over_the_solutions(site_folder):
    following = parsed(site_folder / "exercises/09_sampling.html").select_one("a.right-next")
    earlier = parsed(site_folder / "chapters/10_generation.html").select_one("a.left-prev")
    assert following["href"] == "../chapters/10_generation.html"
    assert earlier["href"] == "../exercises/09_sampling.html"


def test_search_finds_the_exercises_and_not_their_solutions(page, site):
    page.goto(f"{site}/search.html?q=keep_top_p")
    expect(page.locator("#search-results")).to_contain_text("Search finished", timeout=30_000)
    expect(page.locator("#search-results a[href*='exercises/09']").first).to_be_visible()
    expect(page.locator("#search-results a[href*='solutions']")).to_have_count(0)


def test_every_glossary_entry_has_an_anchor_and_leads_into_its_chapter(site_folder):
    entries = parsed(site_folder / "chapters/glossary.html").select("article p:has(> strong)")
    assert len(entries) > 250
    for entry in entries:
        assert entry.get("id", "").startswith("term-"), entry.text
        assert "#" in entry.select("a")[-1]["href"], entry.text


@pytest.mark.parametrize("name", PAGES)
def test_page_is_light_and_its_links_lead_somewhere(site_folder, name):
    path = site_folder / name
    assert path.stat().st_size < 1_500_000
    for link in parsed(path).select("a[href]"):
        address = urlsplit(link["href"])
        if not address.scheme:
            target = (path.parent / unquote(address.path)).resolve() if address.path else path
            assert target.is_file(), link
            assert not address.fragment or unquote(address.fragment) in anchors(target), link
    ids = Counter(node["id"] for node in parsed(path).select("article [id]"))
    assert [id for id, count in ids.items() if count > 1] == []
    assert "COURSE_ADDRESS = " not in "".join(cell.text for cell in parsed(path).select(".cell"))


def test_the_phone_menu_opens(page, site):
    page.set_viewport_size(browser.PHONE)
    page.goto(f"{site}/{PAGES[0]}")
    page.locator(".primary-toggle:visible").click()
    expect(page.locator(".bd-docs-nav a").first).to_be_in_viewport()


def test_on_a_phone_choosing_a_section_closes_the_drawer(page, site):
    page.set_viewport_size(browser.PHONE)
    page.goto(f"{site}/chapters/09_sampling.html")
    browser.wait_for_widgets(page)
    page.locator(".secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="Summary").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#summary > h2")).to_be_in_viewport()


def test_search_finds_the_reference(page, site):
    page.goto(f"{site}/search.html?q=CourseError")
    expect(page.locator("#search-results a[href*='reference.html']").first).to_be_visible()


def test_the_reference_covers_the_public_names_and_links_to_their_source(site_folder):
    reference = parsed(site_folder / "chapters/reference.html")
    entries = [entry["id"] for entry in reference.select("dt.sig[id]")]
    others = ["attention", "sampling", "PagePool", "VisionPipeline", "Experiment", "inspect_prompt"]
    for name in [*lib.__all__, "Pipeline.generate", *others]:
        (id,) = (id for id in entries if id.endswith(f".{name}"))
        assert reference.find(id=id).select(".viewcode-link"), name
    # PyTorch's stand-in must not hide what it decorates, or change what inherits from it.
    assert reference.find(id="lib.serve.Hardware.measure").select(".viewcode-link")
    assert "Transformer(config)" in reference.find(id="lib.model.Transformer").text
    assert " at 0x" not in reference.text


@pytest.mark.parametrize("name", [name for name in PAGES if re.match(r"chapters/\d", name)])
def test_a_chapter_leads_to_the_source_that_it_builds(site_folder, name):
    links = parsed(site_folder / name).select("article a[href*='_modules/']")
    assert links
    for link in links:
        source = ROOT / link["href"].partition("_modules/")[2].replace(".html", ".py")
        shown = parsed(site_folder / "chapters" / link["href"]).select_one("article pre").text
        assert shown.replace("[docs]", "").split() == source.read_text(encoding="utf-8").split()


def test_the_guide_to_our_engine_leads_to_its_source(site_folder):
    links = parsed(site_folder / "exercises/solutions/project.html").select("td:first-child a")
    assert links
    for link in links:
        source = ROOT / "exercises/solutions/engine" / link.text
        shown = parsed(site_folder / "exercises/solutions" / link["href"]).select_one("article pre")
        assert shown.text.split() == source.read_text(encoding="utf-8").split()


def test_a_markdown_pages_drawing_has_a_dark_copy(site_folder):
    (picture,) = parsed(site_folder / "chapters/project/06_pages.html").select("article picture")
    assert picture.img["alt"].startswith("A pool of six pages.")
    files = [
        site_folder / "chapters/project" / name
        for name in (picture.img["src"], picture.source["srcset"])
    ]
    assert files[0].read_bytes() != files[1].read_bytes()
