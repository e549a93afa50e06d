"""Check the built site's links, alt texts, outputs, sidebar and reference."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
from bs4 import BeautifulSoup

import bass_nb

ROOT = Path(__file__).resolve().parents[2]
pages = {path: BeautifulSoup(path.read_text(), "html.parser") for path in (ROOT / "_docs").rglob("*.html")}
faults, links = [], 0
for path, page in pages.items():
    for tag in page.select("[href], [src]"):
        url = urlsplit(address := tag.get("href") or tag.get("src") or "")
        if url.netloc and tag.name != "a":
            faults.append(f"{path.name}: it fetches {address}")
        if url.scheme or url.netloc:
            continue
        target, links = (path.parent / unquote(url.path)).resolve() if url.path else path, links + 1
        if not target.exists() or target.suffix == ".ipynb":
            faults.append(f"{path.name}: {address} leads nowhere")
        elif url.fragment and target in pages and not pages[target].find(id=unquote(url.fragment)):
            faults.append(f"{path.name}: {address} names no heading")
    if page.select(".cell-output-stderr, .cell-output-error, merror, script[type*=widget]") or any(
        re.search(r"Warning|\d+%\|", output.text) for output in page.select(".cell-output")
    ):
        faults.append(f"{path.name}: an output shows a warning, an error or a progress bar")
    if any(not image.get("alt") for image in page.select("main img")):
        faults.append(f"{path.name}: a figure has no `#| fig-alt:`")
    if any(not formula.find("math") for formula in page.select("span.math")):
        faults.append(f"{path.name}: an equation was not rendered")

listed = {
    (ROOT / "_docs" / link["href"]).resolve()
    for link in pages[ROOT / "_docs/index.html"].select("a.sidebar-link[href]")
}
faults += [
    f"{path.name} is not in the sidebar"
    for path, page in pages.items()
    if path not in listed and page.select("#quarto-sidebar")
]

# nbdev takes a page's title and subtitle from its first cell, and drops whatever else is in it.
for path in (ROOT / "nbs").rglob("*.ipynb"):
    cells = nbformat.read(path, 4).cells
    if cells[0].source.count("\n\n") > 1:
        faults.append(f"{path.name}: the first cell holds more than a title and a subtitle")
    if any(cell.source.startswith("#|") and "#| fig-alt" in cell.source and not cell.outputs for cell in cells):
        faults.append(f"{path.name}: a figure is missing: run the notebook again")

for address in re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)', (ROOT / "README.md").read_text()):
    if not (ROOT / address).exists():
        faults.append(f"README.md: {address} leads nowhere")

reference = pages[ROOT / "_docs/guides/reference.html"]
described = {name.text for name in reference.select("li > strong")}
for module in pkgutil.walk_packages(bass_nb.__path__, "bass_nb."):
    public = getattr(importlib.import_module(module.name), "__all__", ())
    faults += [f"The reference lacks {name}: run it again" for name in public if name not in described]

print(f"{len(pages)} pages, {links:,} links, {len(faults)} faults")
sys.exit("\n".join(faults) or 0)
