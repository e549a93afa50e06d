"""The notebooks as a reader meets them."""

import ast
import re
from unittest.mock import patch

import nbformat
import pytest
from helpers import DATA, ROOT

NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
NEWS = (
    "The city council closed the old harbour bridge on Monday after engineers found cracks in two of its pillars. "
    'Mayor Ana Ruiz said that she expects repairs to cost $4 million. "It is not safe," she told reporters. '
    "The bridge carries 20,000 cars a day, and they will now have to use the tunnel."
)


def cells_of(path):
    return nbformat.read(path, 4).cells


def test_no_exported_cell_of_a_chapter_is_hidden_or_folded():
    for path in (ROOT / "nbs").glob("[0-9]*.ipynb"):
        for cell in (cell for cell in cells_of(path) if re.search(r"(?m)^#\| export", cell.source)):
            assert not re.search(r"(?m)^#\| (hide|code-fold|echo|include)", cell.source), path.name


def test_a_first_cell_holds_only_a_title_and_a_subtitle():
    """nbdev drops whatever else is in it."""
    assert not [path.name for path in NOTEBOOKS if cells_of(path)[0].source.count("\n\n") > 1]


def test_every_figure_is_saved():
    for path in NOTEBOOKS:
        figures = (cell for cell in cells_of(path) if cell.source.startswith("#|") and "#| fig-alt" in cell.source)
        assert all(cell.outputs for cell in figures), f"run {path.name} again"


def test_every_module_has_its_notebook():
    for module in (ROOT / "bass_nb").rglob("*.py"):
        for notebook in re.findall(r"File to edit: (.*ipynb)", module.read_text()):
            assert (module.parent / notebook).exists(), f"delete {module}"


def test_the_readmes_links_lead_somewhere():
    addresses = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)', (ROOT / "README.md").read_text())
    assert not [address for address in addresses if not (ROOT / address).exists()]


def calls_in(address):
    """The names that the examples under a heading call or look into. Exported cells are no examples."""
    notebook, _, anchor = address.partition("#")
    names, is_inside = set(), not anchor
    for cell in cells_of(ROOT / "nbs/guides" / notebook):
        if cell.cell_type == "markdown" and (headings := re.findall(r"(?m)^##+ (.*)", cell.source)):
            is_inside = re.findall(r"[a-z\d]", headings[-1].lower()) == re.findall(r"[a-z\d]", anchor)
        elif is_inside and cell.cell_type == "code" and "#| export" not in cell.source:
            for node in ast.walk(ast.parse(cell.source)):
                if isinstance(node, ast.Call | ast.Subscript):
                    names.add(ast.unparse(node.func if isinstance(node, ast.Call) else node.value).split(".")[0])
    return names


def test_each_example_of_the_reference_uses_its_name():
    listing = cells_of(ROOT / "nbs/guides/7_reference.ipynb")[-1].outputs[0].data["text/markdown"]
    examples = dict(re.findall(r"\.(\w+)\}\*\*.*\[Example\]\((.*)\)", listing))
    assert not [name for name, address in examples.items() if name not in calls_in(address)]
    assert {"Summarizer", "build_graph", "build_model", "parse", "run", "ablate", "score"} <= examples.keys()


def test_the_published_results_are_small():
    assert sum(path.stat().st_size for path in (DATA / "results").rglob("*")) < 8e6


@pytest.mark.slow
@pytest.mark.parametrize("text", [NEWS, "Stop", "The 📷 costs $5 or $6."], ids=["news", "one word", "symbols"])
@pytest.mark.parametrize("chapter", ["00_overview", "03_usg", "05_alignment"])
def test_your_own_text_is_drawn_whatever_it_is(chapter, text):
    """The cell runs by itself, as it does for a reader who skips to it."""
    (cell,) = (cell for cell in cells_of(ROOT / f"nbs/{chapter}.ipynb") if "\nyour_text = " in cell.source)
    code, changes = re.subn(r"(?ms)^your_text = \(.*?^\)", lambda _: f"your_text = {text!r}", cell.source)
    with patch("IPython.display.display") as display:
        exec(code, {})
    figures = [call.args[0] for call in display.call_args_list if hasattr(call.args[0], "_repr_png_")]
    assert changes == 1 and figures and all(figure._repr_png_() for figure in figures)
