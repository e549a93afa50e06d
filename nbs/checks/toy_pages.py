"""Run the pages' measuring code and their comparisons at toy size: two pages in turn, or those that are named."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "replication"))

# The others time whole models, or read annotated corpora or a whole comparison, and have no toy size.
IN_TURN = ["corpora", "shortfall", "graph-task", "comparison", "laptop", "salience", "reading", "blocking", "order"]
SMALL = {
    "model": {"init": "tiny"},
    "input": {"max_tokens": 64, "vocabulary": None},
    "training": {"steps": 2, "batch_size": 2, "copy_steps": None, "precision": "fp32"},
    "search": {"max_tokens": 5, "min_tokens": 1},
}


def toy_corpus(folder):
    """The sample patents, with every column that a page reads, and one family."""
    (folder := Path(folder, "toy")).mkdir(exist_ok=True)
    rows = {
        path.name: [*map(json.loads, path.open())]
        for path in (HERE.parents[1] / "data/patents").iterdir()
        if path.suffix == ".jsonl"
    }
    rows["train.jsonl"][0]["description"] = rows["test.jsonl"][0]["description"] + " It is new."
    rows["validation.jsonl"][1]["description"] = (HERE.parents[1] / "data/hive.story").read_text()
    parts = ("detailed_description", "opening")
    for name, own in rows.items():
        more = (row | dict.fromkeys(parts, row["description"][200:]) | {"output": row["abstract"][:99]} for row in own)
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in more))
    return folder


def shrink():
    """In a page's process: put toys in the place of every corpus, preset and pretrained summarizer."""
    import measuring

    import bass_nb
    from bass_nb.decoding import SearchConfig
    from bass_nb.runs.presets import load_experiment
    from bass_nb.support.pretrained import load_tokenizer

    def summarizer(folder=None, *more, load=bass_nb.Summarizer.from_pretrained, **options):
        if folder:
            return load(folder, *more, **options)
        model, tokenizer = bass_nb.build_model("rts2s", "tiny"), load_tokenizer("facebook/bart-base")
        return bass_nb.Summarizer(model, tokenizer, search=SearchConfig(1, 0, 3), **options)

    corpus = toy_corpus(measuring.OUT)
    measuring.corpus = lambda name: corpus
    bass_nb.Summarizer.from_pretrained = summarizer
    bass_nb.load_experiment = lambda *given: (
        load_experiment(load_experiment(*given), SMALL) if ".toml" in str(given[0]) else load_experiment(*given)
    )


def check(name):
    from reproduce import PAGES, ROOT, run_notebook, side_by_side

    from bass_nb import ablate
    from bass_nb.runs.comparisons import load_comparison

    with TemporaryDirectory() as folder:
        run_notebook(PAGES[name], out := Path(folder), prelude="import toy_pages; toy_pages.shrink()")
        for own in PAGES[name].comparisons:
            comparison = load_comparison(ROOT / f"experiments/{own}.toml", SMALL)
            ablate(comparison, toy_corpus(out), out / "work" / own, out / own, [comparison.runs()[-1].name], workers=1)
        assert (rows := side_by_side(PAGES[name], out)), name
    print(f"{name}: {len(rows)} figures measured at toy size", flush=True)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(HERE)
    commits = subprocess.run(["git", "log", "-1", "--format=%h"], cwd=HERE, capture_output=True, text=True).stdout
    turn = int(commits or "0", 16)
    for name in sys.argv[1:] or [IN_TURN[(turn + step) % len(IN_TURN)] for step in (0, 3)]:
        check(name)
