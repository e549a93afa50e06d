"""The measuring code of the pages, and their comparisons, at toy size."""

import json
import os
import sys

import pytest
from helpers import ROOT, SUPPORT
from toy_pages import SMALL, toy_corpus

from bass_nb import ablate
from bass_nb.runs.comparisons import load_comparison
from bass_nb.support.storage import digest

pytestmark = pytest.mark.slow
# The others time whole models, or read annotated corpora or a whole comparison, and have no toy size.
WITH_A_TOY_SIZE = [
    "corpora",
    "shortfall",
    "graph-task",
    "comparison",
    "laptop",
    "reading",
    "blocking",
    "order",
]


def code_of(page):
    """A hash of all the code that a page runs."""
    notebook = ROOT / f"nbs/{page.notebook}.ipynb"
    cells = [cell["source"] for cell in json.loads(notebook.read_bytes())["cells"] if cell["cell_type"] == "code"]
    patterns = ["bass_nb/**/*.py", "nbs/*/*.py", "experiments/*.*", "tests/support/toy_pages.py", "pyproject.toml"]
    return digest(cells, [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))])


@pytest.mark.parametrize("name", WITH_A_TOY_SIZE)
def test_a_page_can_be_measured_again(name, folder, cache):
    sys.path.append(str(ROOT / "nbs/replication"))
    from reproduce import PAGES, run_notebook, side_by_side

    if cache.get(f"pages/{name}", None) == (code := code_of(PAGES[name])):
        pytest.skip("It has passed with this code.")
    os.environ["PYTHONPATH"] = str(SUPPORT)
    run_notebook(PAGES[name], folder, "import toy_pages; toy_pages.shrink()", python=SUPPORT / "warm.py")
    for own in PAGES[name].comparisons:
        comparison = load_comparison(ROOT / f"experiments/{own}.toml", SMALL)
        ablate(
            comparison, toy_corpus(folder), folder / "work" / own, folder / own, [comparison.runs()[-1].name], workers=1
        )
    assert side_by_side(PAGES[name], folder)
    cache.set(f"pages/{name}", code)
