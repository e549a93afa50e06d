"""Toys in the place of the corpora and the models that the pages measure."""

import json
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "data"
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
        path.name: [*map(json.loads, path.open())] for path in (DATA / "patents").iterdir() if path.suffix == ".jsonl"
    }
    rows["train.jsonl"][0]["description"] = rows["test.jsonl"][0]["description"] + " It is new."
    rows["validation.jsonl"][1]["description"] = (DATA / "hive.story").read_text()
    for name, own in rows.items():
        more = (row | {"detailed_description": row["description"][200:], "output": row["abstract"][:99]} for row in own)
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
