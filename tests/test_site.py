"""The built site: its links, outputs and reference, and its pages in Chromium on a phone and on a laptop."""

import importlib
import pkgutil
import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from helpers import ROOT, program
from playwright.sync_api import expect, sync_playwright

import bass_nb

SITE = ROOT / "_docs"
ADDRESS = "http://localhost/"
PHONE, LAPTOP = {"width": 360, "height": 800}, {"width": 1366, "height": 800}
LAYOUT_FAULTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((found) => found.clientWidth);
  const isCut = (found) => found.scrollWidth > found.clientWidth + 1;
  const isShrunk = (image) => image.clientWidth < 0.6 * image.getAttribute("width");
  return Object.entries({
    "the page scrolls sideways": isCut(document.documentElement),
    "an equation is cut off": all(".math.display").some(isCut),
    "a side list is cut off": all("#TOC, #TOC a, #quarto-sidebar").some(isCut),
    "a figure is too small to read": all("main img").some(isShrunk),
    "code is too small": all("main pre code").some((code) => parseFloat(getComputedStyle(code).fontSize) < 13),
    "a figure cannot be opened": all("main img").some((image) => !image.closest("a.lightbox")),
  }).filter(([, found]) => found).map(([fault]) => fault);
}"""


pytestmark = pytest.mark.site


@pytest.fixture(scope="module")
def pages():
    assert SITE.is_dir(), "run `make docs` first"
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in SITE.rglob("*.html")}


def test_every_link_leads_somewhere(pages):
    faults, anchors = [], {path: {tag["id"] for tag in page.select("[id]")} for path, page in pages.items()}
    for path, page in pages.items():
        for tag in page.select("[href], [src]"):
            url = urlsplit(address := tag.get("href") or tag.get("src") or "")
            if url.netloc and tag.name != "a":
                faults.append(f"{path.name}: it fetches {address}")
            if url.scheme or url.netloc:
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            if not target.exists() or target.suffix == ".ipynb":
                faults.append(f"{path.name}: {address} leads nowhere")
            elif url.fragment and target in pages and unquote(url.fragment) not in anchors[target]:
                faults.append(f"{path.name}: {address} names no heading")
    assert not faults, "\n".join(faults)


def test_no_output_shows_a_warning_an_error_or_a_progress_bar(pages):
    for path, page in pages.items():
        assert not page.select(".cell-output-stderr, .cell-output-error, merror, script[type*=widget]"), path
        assert not any(re.search(r"Warning|\d+%\|", output.text) for output in page.select(".cell-output")), path


def test_figures_have_alt_texts_and_equations_are_rendered(pages):
    for path, page in pages.items():
        assert all(image.get("alt") for image in page.select("main img")), f"{path}: add `#| fig-alt:`"
        assert all(formula.find("math") for formula in page.select("span.math")), path


def test_every_page_is_in_one_of_the_two_sidebars(pages):
    fronts = (SITE / "index.html", SITE / "toolkit/package.html")
    links = [(path, link) for path in fronts for link in pages[path].select("a.sidebar-link[href]")]
    listed = {(path.parent / urlsplit(link["href"]).path).resolve() for path, link in links}
    assert not [path for path, page in pages.items() if path not in listed and page.select("#quarto-sidebar")]


def test_no_two_pages_share_a_title(pages):
    titles = Counter(title.text for page in pages.values() for title in page.select("h1.title"))
    assert not [title for title, count in titles.items() if count > 1]


def test_the_reference_has_every_public_name(pages):
    described = {name.text for name in pages[SITE / "guides/reference.html"].select("li > strong")}
    for module in pkgutil.walk_packages(bass_nb.__path__, "bass_nb."):
        assert set(getattr(importlib.import_module(module.name), "__all__", ())) <= described, "run the reference again"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture
def page(browser):
    """The site's files are served from the disk, with no socket. A page may ask for no other."""
    page, missed = browser.new_page(viewport=LAPTOP), set()

    def serve(route):
        file = SITE / unquote(urlsplit(route.request.url).path).lstrip("/")
        if route.request.url.startswith(ADDRESS) and file.is_file():
            route.fulfill(path=file)
        else:
            missed.add(route.request.url)
            route.abort()

    page.route("**/*", serve)
    yield page
    page.close()
    assert not missed


def test_every_page_fits_a_phone_and_a_laptop(page):
    faults = []
    for path in sorted(SITE.rglob("*.html")):
        page.goto(ADDRESS + (name := path.relative_to(SITE).as_posix()))
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            faults += [f"{name} at {size['width']} px: {fault}" for fault in page.evaluate(LAYOUT_FAULTS)]
    assert not faults, "\n".join(faults)


def test_search_leads_to_the_name(page):
    for name in ("build_graph", "Summarizer", "beam_search"):
        page.goto(ADDRESS + "index.html")
        page.locator("#quarto-search input").first.fill(name)
        first = page.locator(".aa-Item a.search-result-link").first
        assert re.search(rf"reference.html.*#bass_nb[\w.]*\.{name}$", first.get_attribute("href")), name


def test_the_first_tab_skips_to_the_text(page):
    page.goto(ADDRESS + "index.html")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Skip to the text")


def test_the_attention_figure_answers(page):
    page.goto(ADDRESS + "attention.html")
    before = page.locator("#spreading svg").all_text_contents()
    page.locator("#spreading [name=steps]").fill("0")
    after = page.locator("#spreading svg").all_text_contents()
    assert before != after and after[0] == after[1]
    assert page.evaluate("document.fonts.load('16px \"STIX Two Math\"').then(fonts => fonts.length)")


def test_the_sliders_and_their_effect_share_a_phones_screen(page):
    page.goto(ADDRESS + "attention.html")
    page.set_viewport_size(PHONE)
    assert page.locator("#spreading").bounding_box()["height"] < 600


def test_a_name_leads_to_its_example(page):
    page.goto(ADDRESS + "guides/reference.html")
    page.locator("li", has=page.locator("[id='bass_nb.usg.build_graph']")).get_by_role("link", name="Example").click()
    expect(page.locator("main")).to_contain_text("build_graph(")
    expect(page.locator(":target")).to_be_in_viewport()


def test_a_figure_opens_large(page):
    page.goto(ADDRESS + "overview.html")
    page.locator("a.lightbox").first.click()
    expect(page.locator(".gslide.current img")).to_be_visible()


def test_the_theme_follows_the_system(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.goto(ADDRESS + "index.html")
        expect(page.locator(f"body.quarto-{scheme}")).to_be_attached()


def test_the_first_sidebar_fits_one_screen(page):
    page.goto(ADDRESS + "index.html")
    shown = [text.strip() for text in page.locator("#quarto-sidebar .menu-text:visible").all_text_contents()]
    assert shown == ["Start here", "Guides", "The method", "Findings", "Benchmarks and toolkit"]


def test_the_chapters_code_fits_a_small_laptop(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    for notebook in sorted((ROOT / "nbs").glob("[0-9]*.ipynb")):
        page.goto(f"{ADDRESS}{notebook.stem.partition('_')[2]}.html")
        boxes = page.locator("main :is(div.sourceCode, pre.sourceCode)")
        assert not boxes.evaluate_all("boxes => boxes.some(box => box.scrollWidth > box.clientWidth + 1)"), notebook


def test_no_link_in_a_table_breaks_inside_a_word_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.goto(ADDRESS + "index.html")
    links = page.locator("main td a")
    lines = links.evaluate_all("links => links.map(a => [a.textContent, a.getClientRects().length])")
    assert lines and not [text for text, count in lines if count > len(re.split("[ -]", text))]


def test_the_patents_viewer_follows_the_toggle(page):
    page.emulate_media(color_scheme="null")
    page.goto(ADDRESS + "patent.html")
    viewer = page.frame_locator("iframe.explorer").locator("body")
    expect(viewer).to_have_css("background-color", "rgb(255, 255, 255)")
    page.locator(".quarto-color-scheme-toggle").first.click()
    expect(viewer).to_have_css("background-color", "rgb(21, 27, 33)")
