"""`make reproduce`: measure a page's figures again, and set them beside the published ones."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from bass_nb.support.errors import BassError, check_name
from bass_nb.support.formats import read_versioned
from bass_nb.support.progress import show_progress

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = ROOT / "data/results"


class Page(NamedTuple):
    """A notebook, its data, its estimated cost, and the files in experiments/ that it reports."""

    notebook: str
    data: str
    core_hours: float
    comparisons: tuple[str, ...] = ()


PAGES = {
    "corpora": Page("guides/8_corpora", "uspto, families, pap2pat, bigpatent-1", 0.1),
    "shortfall": Page("replication/1_shortfall", "pap2pat, families, BigPatent's samples", 3, ("sections", "families")),
    "graphs": Page("replication/3_graphs", "the study's own graphs: see the page", 0.1),
    "parsers": Page("replication/4_parsers", "gum, dialogsum-outputs", 2),
    "comparison": Page("replication/5_comparison", "uspto", 13, ("miniature", "recipe")),
    "control": Page("replication/6_control", "uspto", 0.03),
    "long": Page("replication/7_long_inputs", "uspto-large", 5, ("long",)),
    "salience": Page("replication/8_salience", "gum-whole", 0.2),
    "pretrained": Page("replication/9_pretrained", "uspto, dialogsum, dialogsum-outputs", 10, ("adapt", "dialogues")),
    "graph-task": Page("quality/1_graph_task", "made up", 0.02),
    "laptop": Page("quality/2_laptop", "uspto", 4),
    "reading": Page("quality/3_reading", "uspto, bigpatent-1, billsum, cnndm, multinews", 1.5),
    "blocking": Page("quality/4_blocking", "uspto, gum, billsum, bigpatent-2, cnndm", 1),
    "faithfulness": Page("quality/5_faithfulness", "qags", 0.15),
    "patent": Page("15_patent", "the models of `make demo` and of the page shortfall", 0.02),
    "cost": Page("benchmarks/1_cost", "bigpatent-1", 0.5),
    "speed": Page("benchmarks/2_speed", "bigpatent-1, cnndm, uspto", 1),
    "scale": Page("benchmarks/3_scale", "uspto", 2),
    "full-size": Page("benchmarks/4_full_size", "bigpatent-1", 3),
    "windows": Page("benchmarks/5_windows", "bigpatent-2", 0.3),
    "start": Page("benchmarks/6_start", "cnndm", 0.1),
    "audit": Page("benchmarks/7_audit", "families", 0.05),
    "order": Page("benchmarks/8_order", "dialogsum-outputs, cnndm, uspto, families", 0.02),
    "documents": Page("benchmarks/9_documents", "the sample patents", 0.1),
}


def run_notebook(page: Page, out: Path, prelude: str = "", python: str | Path = sys.executable) -> None:
    """Run a page's code, apart from its slow tests, with its records going to `out`."""
    notebook = ROOT / f"nbs/{page.notebook}.ipynb"
    cells = [
        "".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"] if cell["cell_type"] == "code"
    ]
    out.mkdir(parents=True, exist_ok=True)
    (script := out / "page.py").write_text("\n".join([prelude, *(cell for cell in cells if "#| slow" not in cell)]))
    paths = os.pathsep.join(filter(None, [str(notebook.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"BASS_REPRODUCE": str(out), "PYTHONPATH": paths}
    if subprocess.run([python, script], cwd=notebook.parent, env=environment, stdout=subprocess.DEVNULL).returncode:
        raise BassError(f"The code of {notebook.name} failed, as shown above.")


class Figure(NamedTuple):
    value: float
    interval: Sequence[float] | None = None


_NO_FIGURES = {"format_version", "p", "p_holm", "settings", "finished_only", "intervals", "grid", "losses", "probes"}


def figures(record: object, name: str) -> Iterator[tuple[str, Figure]]:
    """The numbers of a record, under their paths."""
    if isinstance(record, int | float):
        yield name, Figure(record)
    elif isinstance(record, list):
        for place, own in enumerate(record):
            yield from figures(own, f"{name} / {own.get('name', place) if isinstance(own, dict) else place}")
    elif isinstance(record, dict) and {"mean", "interval"} <= record.keys():
        yield name, Figure(record["mean"], record["interval"])
    elif isinstance(record, dict):
        for key in (key for key in record if key not in _NO_FIGURES):
            if interval := record.get("intervals", {}).get(key):
                yield f"{name} / {key}", Figure(record[key], interval)
            else:
                yield from figures(record[key], f"{name} / {key}")


def run_figures(results: Path) -> Iterator[tuple[str, Figure]]:
    """The means of each run of a comparison, with its arm's interval over seeds and documents."""
    from bass_nb.runs.ablation_results import read_ablation

    found = read_ablation(results)
    for arm in (found, *found.get("others", ())):
        for seed, means in arm.get("seeds", {}).items():
            for key, mean in means.items():
                yield f"{results.name} / {arm['name']}-seed-{seed} / {key}", Figure(mean, arm["intervals"][key])


def verdict(published: Figure, again: Figure) -> str:
    if abs(again.value - published.value) <= 1e-4 * abs(published.value):
        return "the same"
    if not published.interval:
        return "no interval"
    return "agrees" if published.interval[0] <= again.value <= published.interval[1] else "DISAGREES"


def side_by_side(page: Page, out: Path) -> list[list[object]]:
    """A row for each figure that was both published and measured again."""
    published, again = dict[str, Figure](), dict[str, Figure]()
    for folder, found in ((PUBLISHED, published), (out, again)):
        for name in (path.name for path in sorted(out.glob("*.json")) if (folder / path.name).exists()):
            found.update(figures(read_versioned(folder / name, "results"), Path(name).stem))
        for name in (name for name in page.comparisons if (out / name / "recipe.json").exists()):
            found.update(run_figures(folder / name))
    return [
        [
            name,
            old.value,
            "{:.4g} to {:.4g}".format(*old.interval) if old.interval else "",
            new.value,
            verdict(old, new),
        ]
        for name, new in again.items()
        if (old := published.get(name))
    ]


def reproduce(name: str, only: Sequence[str]) -> bool:
    """Measure a page, or `only` some runs of its comparisons. Returns whether no figure disagrees."""
    from bass_nb import ablate
    from bass_nb.runs.comparisons import load_comparison

    check_name("page", name, PAGES)
    page, out = PAGES[name], ROOT / "runs/reproduced" / name
    for wanted in only:
        check_name("comparison of this page", wanted.partition("/")[0], page.comparisons)
    for own in page.comparisons:
        asked = [wanted.partition("/")[2] for wanted in only if wanted.partition("/")[0] == own]
        if asked or not only:
            comparison = load_comparison(ROOT / f"experiments/{own}.toml")
            ablate(comparison, out=out / "work" / own, results=out / own, only=asked if all(asked) else None)
    if not only:
        run_notebook(page, out)  # last, since it may read what the comparisons wrote
    if not (rows := side_by_side(page, out)):
        raise BassError(f"Nothing was measured: nbs/{page.notebook}.ipynb says what it needs.")
    print(tabulate(rows, ["figure", "published", "its 95% interval", "again", ""], floatfmt=".4g"))
    verdicts = [row[-1] for row in rows]
    print(f"\n{', '.join(f'{own}: {verdicts.count(own)}' for own in dict.fromkeys(verdicts))}")
    print(f"The new records are in {out.relative_to(ROOT)}.")
    return "DISAGREES" not in verdicts


if __name__ == "__main__":
    if not sys.argv[1:]:
        rows = [[name, page.data, page.core_hours, " ".join(page.comparisons)] for name, page in PAGES.items()]
        print(tabulate(rows, ["PAGE", "data", "core-hours, roughly", "comparisons"]))
        print("\nmake reproduce PAGE=NAME, or PAGE=comparison ONLY=miniature/rts2s-seed-0 for one run")
        sys.exit()
    show_progress()
    try:
        sys.exit(0 if reproduce(sys.argv[1], sys.argv[2:]) else 1)
    except BassError as error:
        sys.exit(f"Error: {error}")
