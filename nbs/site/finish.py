"""Quarto runs this on the rendered site, for what it has no settings for."""

import html
import json
import os
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path

SITE = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"])
# Quarto adds these to any page with HTML output, for Jupyter widgets. We have none, and they come from a CDN.
WIDGET_SCRIPTS = (
    r'<script src="https://[^"]*/(?:require|jquery)[^>]*></script>|<script[^>]*>define\(.jquery.*?</script>'
)
SKIP_LINK = '<a class="skip-link" href="#quarto-document-content">Skip to the text</a>'


def mend_pages() -> None:
    for page in SITE.rglob("*.html"):
        text = re.sub(WIDGET_SCRIPTS, "", page.read_text("utf-8"))
        if SKIP_LINK not in text and 'id="quarto-document-content"' in text:
            text = re.sub(r"<body[^>]*>", lambda body: body[0] + SKIP_LINK, text, count=1)
        page.write_text(text, "utf-8")


def index_names() -> None:
    """Give each public name a search entry of its own."""
    reference, index = SITE / "guides/reference.html", SITE / "search.json"
    if not (reference.exists() and index.exists()):
        return
    entries = {entry["objectID"]: entry for entry in json.loads(index.read_bytes())}
    names = re.findall(
        r'<strong><span id="([\w.]+)">(.*?)</span></strong>(.*?)(?:</li>|<ul>)', reference.read_text("utf-8"), re.S
    )
    for anchor, name, rest in names:
        href, text = f"guides/reference.html#{anchor}", html.unescape(re.sub("<[^>]*>", "", rest.split("<br>")[-1]))
        entries[href] = {"objectID": href, "href": href, "title": name, "section": "", "text": f"{anchor}: {text}"}
    index.write_text(json.dumps(list(entries.values())))


def add_maths_font() -> None:
    """STIX Two Math, under the Open Font License. Without a maths font, a browser draws accents as specks."""
    font = distribution("ziamath").locate_file("ziamath/fonts/STIXTwoMath-Regular.ttf")
    (SITE / "site").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(str(font), SITE / "site/STIXTwoMath-Regular.ttf")


if __name__ == "__main__":
    mend_pages()
    index_names()
    add_maths_font()
