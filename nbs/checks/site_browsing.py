"""Read the built site in Chromium, on a phone and on a laptop. Its files are served from the disk, with no socket."""

import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from checking import chromium
from playwright.sync_api import expect, sync_playwright

SITE = Path(__file__).resolve().parents[2] / "_docs"
ADDRESS = "http://localhost/"
MISSED = set()  # what a page asked for, and the site does not hold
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


def serve(route):
    file = SITE / unquote(urlsplit(route.request.url).path).lstrip("/")
    if route.request.url.startswith(ADDRESS) and file.is_file():
        route.fulfill(path=file)
    else:
        MISSED.add(route.request.url)
        route.abort()


def layout_faults(page):
    for path in sorted(SITE.rglob("*.html")):
        page.goto(ADDRESS + (name := path.relative_to(SITE).as_posix()))
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            yield from (f"{name} at {size['width']} px: {fault}" for fault in page.evaluate(LAYOUT_FAULTS))


def search_leads_to_the_name(page):
    for name in ("build_graph", "Summarizer", "beam_search"):
        page.goto(ADDRESS + "index.html")
        page.locator("#quarto-search input").first.fill(name)
        first = page.locator(".aa-Item a.search-result-link").first
        assert re.search(rf"reference.html.*#bass_nb[\w.]*\.{name}$", first.get_attribute("href")), name


def the_first_tab_skips_to_the_text(page):
    page.goto(ADDRESS + "index.html")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Skip to the text")


def the_attention_figure_answers(page):
    page.goto(ADDRESS + "attention.html")
    before = page.locator("#spreading svg").all_text_contents()
    page.locator("#spreading [name=steps]").fill("0")
    after = page.locator("#spreading svg").all_text_contents()
    assert before != after and after[0] == after[1]
    assert page.evaluate("document.fonts.load('16px \"STIX Two Math\"').then(fonts => fonts.length)")


def the_sliders_and_their_effect_share_a_phones_screen(page):
    page.goto(ADDRESS + "attention.html")
    page.set_viewport_size(PHONE)
    assert page.locator("#spreading").bounding_box()["height"] < 600
    page.set_viewport_size(LAPTOP)


def a_name_leads_to_its_example(page):
    page.goto(ADDRESS + "guides/reference.html")
    page.locator("li", has=page.locator("[id='bass_nb.usg.build_graph']")).get_by_role("link", name="Example").click()
    expect(page.locator(":target h2")).to_contain_text("build_graph")


def a_figure_opens_large(page):
    page.goto(ADDRESS + "overview.html")
    page.locator("a.lightbox").first.click()
    expect(page.locator(".gslide.current img")).to_be_visible()


def the_theme_follows_the_system(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.goto(ADDRESS + "index.html")
        expect(page.locator(f"body.quarto-{scheme}")).to_be_attached()


if __name__ == "__main__" and (program := chromium("reading the site")):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(viewport=LAPTOP)
        page.route("**/*", serve)
        faults = [*layout_faults(page), *(f"a page fetches {address}" for address in MISSED)]
        print("\n".join(faults) or "Every page fits a phone and a laptop.")
        for check in (
            search_leads_to_the_name,
            the_first_tab_skips_to_the_text,
            the_attention_figure_answers,
            the_sliders_and_their_effect_share_a_phones_screen,
            a_name_leads_to_its_example,
            a_figure_opens_large,
            the_theme_follows_the_system,
        ):
            check(page)
    sys.exit(bool(faults))
