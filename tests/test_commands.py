"""The whole path as a user runs it, and what bad input gets."""

import json
import shutil

import pytest
import torch
from helpers import PATENTS, bass, lines_of, refused, write_lines

from bass_nb import Summarizer, load_experiment, run, train
from bass_nb.alignment import collate
from bass_nb.runs.bulk import summarize
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.presets import PRESETS
from bass_nb.support.pretrained import load_tokenizer

pytestmark = pytest.mark.slow


@pytest.fixture
def out(made_once, folder):
    """A run that the command made, with what it printed."""

    def make(out):
        done = bass("run", "smoke", "--data", PATENTS, "--out", out, "--set", "input.variant=src", "--as-released")
        assert done.returncode == 0, done.stderr
        (out / "printed.json").write_text(json.dumps([done.stdout, done.stderr]))

    return shutil.copytree(made_once("as released", make), folder / "run")


@pytest.fixture
def summarizer(out):
    return Summarizer.from_pretrained(out / "model", device="cpu")


def test_results_go_to_standard_output_and_progress_to_standard_error(out):
    stdout, stderr = json.loads((out / "printed.json").read_text())
    assert "first 110 words" in stdout and "step 6: loss" in stderr and "step 6" not in stdout
    assert "Leaving out" not in stderr
    assert "24 read = 24 prepared" in stderr and "Warning" not in stderr, stderr


def test_a_run_leaves_what_it_promises(out):
    rows = lines_of(out / "summaries.jsonl")
    assert len(rows) == 4 and {"id", "summary", "reference", "finished", "data"} <= set(rows[0])
    scores = json.loads((out / "scores.json").read_text())
    assert json.loads(bass("score", out / "summaries.jsonl", "--json").stdout)["rouge1"] == scores["rouge1"]
    assert len((out / "document_scores.jsonl").read_text().splitlines()) == 7 * 4
    assert (out / "report.html").read_text().count("<img") == 2
    assert {path.suffix for path in (out / "model").iterdir()} == {".json", ".safetensors", ".md"}


def test_the_saved_model_knows_how_it_reads_and_uses_its_graph(out, summarizer):
    assert (summarizer.config.variant, summarizer.config.phrases, summarizer.model.config.propagation) == (
        "src",
        "first",
        "diagonal",
    )
    batch = collate(PreparedDataset(out / "dataset").split("test")[:2])
    swapped = batch | {name: batch[name].flip(0) for name in ("alignment", "adjacency")}
    assert (summarizer.model(**batch).logits - summarizer.model(**swapped).logits).abs().max() > 1e-4


def test_every_parameter_has_had_a_gradient(out, summarizer):
    """Adam's second moment would be zero otherwise."""
    moments = torch.load(out / "checkpoints/checkpoint-6/optimizer.pt")["state"].values()
    assert len(moments) == len(list(summarizer.model.parameters())) and all(m["exp_avg_sq"].any() for m in moments)


def test_summarize_gives_the_runs_summaries_and_goes_on_past_a_bad_record(out, summarizer, folder):
    rows, first = lines_of(out / "summaries.jsonl"), lines_of(PATENTS / "test.jsonl")[0]
    mixed = write_lines(folder / "mixed.jsonl", [{"text": ""}, {"text": first["description"]}])
    done = bass("summarize", mixed, PATENTS / "test.jsonl", "--model", out / "model")
    printed = list(map(json.loads, done.stdout.splitlines()))
    assert [row["summary"] for row in printed] == [rows[0]["summary"], *(row["summary"] for row in rows)]
    assert (
        printed[0]["reference"] is None
        and done.returncode == 1
        and "mixed.jsonl, line 1: the text is empty" in done.stderr
    )
    assert summarizer([first["description"]]) == [rows[0]["summary"]]


def test_the_prepared_dataset_gives_the_same_summaries_unless_the_variant_differs(out, summarizer, folder):
    assert summarize([out / "dataset"], summarizer, folder / "again.jsonl", split="test") == []
    assert (folder / "again.jsonl").read_text() == (out / "summaries.jsonl").read_text()
    other = Summarizer.from_pretrained(out / "model", variant="ppr")
    with refused("input.variant = 'src', not 'ppr'"):
        summarize([out / "dataset"], other)


def test_a_prepared_dataset_is_never_taken_for_a_corpus(out, summarizer, folder):
    unfinished = shutil.copytree(out / "dataset", folder / "unfinished")
    (unfinished / "counts.json").unlink()
    with refused("is not finished"):
        summarize([unfinished], summarizer)
    for prepared in (out / "dataset", unfinished):
        with refused("is a prepared dataset"):
            run("smoke", prepared, folder / "never")


def test_a_corpus_may_hold_a_file_named_dataset_json(summarizer, folder):
    write_lines(folder / "named/dataset.json", lines_of(PATENTS / "test.jsonl")[:1])
    assert summarize([folder / "named"], summarizer, folder / "named.jsonl") == []


def test_explain_gives_the_same_summary_and_a_page(out, folder):
    rows = lines_of(out / "summaries.jsonl")
    done = bass(
        "summarize", PATENTS, "--id", rows[1]["id"], "--model", out / "model", "--explain", "-o", folder / "a.html"
    )
    assert json.loads(done.stdout)["summary"] == rows[1]["summary"] and '"before"' in (folder / "a.html").read_text()


def test_training_refuses_another_variant_and_a_system_without_graphs_takes_any(out, folder):
    with refused("input.variant = 'src', not 'ppr'"):
        train("smoke", out / "dataset", folder / "other")
    done = bass("train", "smoke", "--data", out / "dataset", "--out", folder / "text", "--set", "model.system=exrts2s")
    assert done.stdout.strip() == str(folder / "text/model")
    assert Summarizer.from_pretrained(folder / "text/model").config.special_tokens == "released"
    other = load_experiment("smoke", {"model.system": "rts2s", "model.init": "google-bert/bert-base-uncased"})
    with refused("another tokenizer"):
        train(other, out / "dataset", folder / "other")


def test_every_preset_is_valid():
    assert all(load_experiment(name) == preset for name, preset in PRESETS.items())


def test_bad_input_gets_one_line_and_writes_nothing(out, folder):
    (folder / "empty.txt").touch()
    (folder / "long.txt").write_text("word " * 500_000)
    textless = write_lines(folder / "textless.jsonl", [{"publication_number": "1", "abstract": "A valve."}])
    for arguments, cause in [
        (["graph", folder / "empty.txt"], "empty.txt: the text is empty"),
        (["graph", folder / "nothing.txt"], "no such file"),
        (["graph", textless], "line 1: no text"),
        (["graph", folder / "long.txt"], "at most 2,000,000"),
        (["graph", PATENTS, "--variant", "prr"], "Did you mean 'ppr'?"),
        (["graph", PATENTS, "-o", folder / "never.pdf"], ".graphml"),
        (["summarize", PATENTS, "--model", out / "model", "--explain", folder / "never.html"], "--out PAGE.html"),
        (["run", "demo", "--data", textless, "--out", folder / "never"], "line 1: no text"),
        (["summarize", folder / "empty.txt", "--model", out / "model"], "empty.txt: the text is empty"),
    ]:
        done = bass(*arguments)
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and cause in done.stderr, done.stderr
    for source, cause in [
        (folder / "empty.txt", "empty"),
        (folder / "nothing", "no such"),
        (PATENTS / "train.jsonl", "no test"),
    ]:
        with refused(cause):
            run("demo", source, folder / "never")
    assert not list(folder.glob("never*"))


def test_a_half_downloaded_model_is_no_tokenizer(folder):
    (folder / "half").mkdir()
    (folder / "half/config.json").write_text('{"model_type": "roberta"}')
    with refused("model.init=FOLDER"):
        load_tokenizer(str(folder / "half"))
