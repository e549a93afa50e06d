"""Read the built site in Chromium, on a phone and on a laptop. Its files are served from the disk, with no socket."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from checking import chromium
from playwright.sync_api import expect, sync_playwright

SITE = Path(__file__).resolve().parents[2] / "_docs"
ADDRESS = "http://localhost/"
PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1366, "height": 800}
LAYOUT_FAULTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((found) => found.clientWidth);
  const isCut = (found) => found.scrollWidth > found.clientWidth + 1;
  const isShrunk = (image) => image.clientWidth < 0.6 * image.getAttribute("width");
  return Object.entries({
    "the page scrolls sideways": isCut(document.documentElement),
    "an equation is cut off": all(".math.display").some(isCut),
    "a side list is cut off": all("#TOC, #TOC a, #quarto-sidebar").some(isCut),
    "a figure is too small to read": all("main img").some(isShrunk),
    "a figure cannot be opened": all("main img").some((image) => !image.closest("a.lightbox")),
  }).filter(([, found]) => found).map(([fault]) => fault);
}"""


def serve(route):
    file = SITE / unquote(urlsplit(route.request.url).path).lstrip("/")
    if route.request.url.startswith(ADDRESS) and file.is_file():
        route.fulfill(path=file)
    else:
        route.abort()


def layout_faults(page):
    for path in sorted(SITE.rglob("*.html")):
        page.goto(ADDRESS + (name := path.relative_to(SITE).as_posix()))
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            yield from (f"{name} at {size['width']} px: {fault}" for fault in page.evaluate(LAYOUT_FAULTS))


def search_leads_to_the_chapter(page):
    for name, chapter in {"build_graph": "usg", "build_model": "systems", "beam_search": "decoding"}.items():
        page.goto(ADDRESS + "index.html")
        page.locator("#quarto-search input").first.fill(name)
        first = page.locator(".aa-Item a.search-result-link").first
        assert f"/{chapter}.html" in "/" + first.get_attribute("href"), name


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
        faults = list(layout_faults(page))
        print("\n".join(faults) or "Every page fits a phone and a laptop.")
        for check in (search_leads_to_the_chapter, a_figure_opens_large, the_theme_follows_the_system):
            check(page)
    sys.exit(bool(faults))
