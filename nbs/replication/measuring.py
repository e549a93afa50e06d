"""What the pages with measurements share: the corpora, the results folder and the machine."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from samples import SAMPLES, sample

from bass_nb.data.corpus import Document
from bass_nb.data.named import named_corpus
from bass_nb.data.sources import input_fingerprint
from bass_nb.parsers.annotation import Parse
from bass_nb.parsers.universal import from_conllu
from bass_nb.parsing import parse, read_parse
from bass_nb.scoring.metrics import rouge, style
from bass_nb.support.formats import read_versioned, versioned
from bass_nb.support.provenance import own_commit

RESULTS = Path(__file__).resolve().parents[2] / "data" / "results"
RERUN = "BASS_REPRODUCE" in os.environ  # as `make reproduce` sets it
OUT = Path(os.environ.get("BASS_REPRODUCE", ""))  # where a rerun's records go, with its other files under work/
_FINGERPRINTS: dict[str, str] = {}


def corpus(name: str) -> Path:
    """The folder of one of our corpora, or of a sample of another's."""
    folder = sample(name) if name in SAMPLES else named_corpus(name)
    _FINGERPRINTS[name] = input_fingerprint(folder)
    return folder


def study_reference() -> Path | None:
    """The parses and the graphs that the study's released code made, if BASS_CORPORA holds them."""
    folder = Path(os.environ.get("BASS_CORPORA", ""), "reference")
    return folder if folder.is_dir() else None


def save(name: str, **figures: object) -> None:
    """Record figures, with the data, the commit, the machine and the libraries behind them."""
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores"
    libraries = {library: version(library) for library in ("torch", "transformers", "rouge-score", "numpy")}
    origin = {"data": _FINGERPRINTS, "commit": own_commit(), "machine": machine, "libraries": libraries}
    (OUT / f"{name}.json").write_text(json.dumps(versioned("results", origin | figures), indent=1) + "\n")


def load(name: str) -> dict[str, Any]:
    """A published record."""
    plain = RESULTS / f"{name}.json"
    return read_versioned(plain if plain.exists() else RESULTS / f"{name}.json.gz", "results")


def scored(documents: Sequence[Document], summaries: Sequence[Any]) -> list[dict[str, Any]]:
    """One system's scores on each document, as `evaluation.compare` takes them."""
    return [
        {"id": document.id, "finished": finished, **rouge(text, document.summary), **style(text, document.text)}
        for document, (text, finished) in zip(documents, summaries, strict=True)
    ]


def arm_gain(experiment: str, arm: str, reference: str) -> dict[str, Any]:
    """One recorded arm minus another, as a test for each metric. No other arm is compared."""
    from bass_nb.evaluation import compare  # here, so that the benchmarks' memory leaves them out
    from bass_nb.runs.ablation_results import Records, trainings_of

    trainings = trainings_of(Records(RESULTS / experiment))
    first_seeds = {name: next(iter(trainings[name].values())) for name in (reference, arm)}
    return compare(first_seeds, 0, trainings, own_metrics=())["others"][0]["differences"]


def with_interval(test: dict[str, Any], digits: int = 1) -> str:
    """A difference and its 95% interval."""
    mean, low, high = (f"{value:+.{digits}f}" for value in (test["mean"], *test["interval"]))
    return f"{mean} ({low} to {high})"


def gum_documents() -> list[Path]:
    """The half of GUM that no rule was tuned on."""
    return sorted(corpus("gum").glob("*.conllu"))[1::2]


def gum_parses() -> dict[str, list[Parse]]:
    """Those documents by each parser, and as people annotated them, in revision 2. Parses are kept."""
    parses = {"gold": [from_conllu(path.read_text("utf-8"), revision=2) for path in gum_documents()]}
    for parser in ("fast", "paper", *(f"spacy:en_core_web_{size}" for size in ("sm", "md", "lg", "trf"))):
        (folder := OUT / "work" / parser.replace(":", "-")).mkdir(parents=True, exist_ok=True)
        kept = [folder / f"{path.stem}.json" for path in gum_documents()]
        for file, gold in zip(kept, parses["gold"], strict=True):
            if not file.exists():
                parse(gold.text, parser, revision=2).save(file)
        parses[parser] = [read_parse(file) for file in kept]
    return parses


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


@contextmanager
def one_core() -> Iterator[None]:
    """Pin every thread of this process, and so each child that it starts, to one core."""
    allowed = os.sched_getaffinity(0)

    def pin(cores: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), cores)

    pin({min(allowed)})
    try:
        yield
    finally:
        pin(allowed)


def peak_megabytes(process: int) -> float:
    """The most memory that a running process has held."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(peak[1]) * 1024 / 1e6 if peak else 0.0


def graph_parts(nodes: dict, edges: Any) -> dict[str, set]:
    """A graph's phrases, nodes and undirected links, in a form that does not depend on how nodes are numbered."""
    phrases = {key: frozenset(frozenset(map(tuple, phrase)) for phrase in node) for key, node in nodes.items()}
    name = {key: min(span for phrase in node for span in phrase) for key, node in phrases.items()}
    links = {frozenset((name[edge[0]], name[edge[1]])) for edge in edges if edge[0] != edge[1]}
    return {"phrases": set().union(*phrases.values()), "nodes": set(phrases.values()), "links": links}
