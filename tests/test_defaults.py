"""Right by default: no test on training documents, input as it was meant, and settings that fit."""

import json
import random
import shutil

import numpy as np
import pytest
from helpers import DATA, TEXT_ONLY, VALVE, bass, refused, warnings_of, write_lines

from bass_nb import (
    Summarizer,
    ablate,
    audit,
    evaluate,
    load_experiment,
    prepare,
    read_corpus,
    read_parse,
    run,
    score,
    train,
)
from bass_nb.alignment import Reader
from bass_nb.data.corpus import CorpusConfig
from bass_nb.models.reading import InputConfig
from bass_nb.parsing import join_parses
from bass_nb.runs.bulk import summarize
from bass_nb.runs.comparisons import Comparison
from bass_nb.runs.dataset import PreparedDataset

pytestmark = pytest.mark.slow
WORDS = [word for word in (DATA / "hive.story").read_text().split() if word.isalpha()]
BRIEF = load_experiment(TEXT_ONLY, {"training.steps": 2})
chance = random.Random(0)


def words(count):
    return " ".join(chance.choices(WORDS, k=count))


ROWS = [{"id": number, "text": words(45), "summary": words(8)} for number in range(30)]


@pytest.fixture(autouse=True)
def seeded():
    chance.seed(1)


@pytest.fixture
def corpus(folder):
    return write_lines(folder / "corpus.jsonl", ROWS)


@pytest.fixture
def model(made_once, corpus, folder):
    shutil.copytree(made_once("on words", lambda out: run(BRIEF, corpus, out, workers=1)), folder / "run")
    return Summarizer.from_pretrained(folder / "run/model")


def test_a_score_on_training_documents_must_be_asked_for(model, corpus, folder):
    everything = folder / "all.jsonl"
    summarize([corpus], model, everything)
    trained = PreparedDataset(folder / "run/dataset").counts["splits"]["train"]
    with refused(f"trained on {trained} of these 30"):
        score(everything, data=corpus)
    assert score(everything, with_training=True)["documents"] == 30
    summarize([write_lines(folder / "edited.jsonl", ROWS[::-1])], model, folder / "test.jsonl", split="test")
    assert score(folder / "test.jsonl")["documents"] == len(list(read_corpus(corpus, split="test")))


def test_a_test_split_that_holds_training_documents_is_refused(model, corpus, folder):
    redrawn = CorpusConfig(split_seed=1)
    with refused("a dataset of 'corpus.jsonl'"):
        summarize([corpus], model, None, redrawn, "test")
    prepare(corpus, folder / "redrawn", BRIEF.reading, corpus=redrawn, workers=1)
    with refused("was trained on"):
        evaluate(BRIEF, folder / "redrawn", folder / "e", folder / "run/model")
    further = load_experiment(BRIEF, {"model.init": str(folder / "run/model")})
    with refused("was trained on"):
        train(further, folder / "redrawn", folder / "further")


def test_a_model_without_its_hashes_and_its_dataset_trusts_no_drawn_split(model, corpus, folder):
    bare = shutil.copytree(folder / "run/model", folder / "far/away/model", ignore=shutil.ignore_patterns("training_*"))
    with refused("may have"):
        summarize([corpus], Summarizer.from_pretrained(bare), split="test")


def test_copies_of_held_out_documents_stay_out_of_training(folder):
    given = [row | {"split": "train"} for row in ROWS[:4]] + [
        {"id": "v", "text": ROWS[0]["text"].upper(), "summary": "A.", "split": "dev"},
        {"id": "t", "text": "", "summary": "B.", "split": "test"},
    ]
    path, out = write_lines(folder / "given.jsonl", given), folder / "given"
    assert prepare(path, out, BRIEF.reading, workers=1, shard_size=2).copies == 1
    given[-1]["text"] = ROWS[2]["text"]
    counts = prepare(write_lines(path, given), out, BRIEF.reading, workers=1, shard_size=2, retry=True)
    assert (counts.read, counts.prepared, counts.copies) == (6, 4, 2) and PreparedDataset(out).split("train").ids() == [
        "1",
        "3",
    ]
    assert (
        prepare(path, folder / "kept", BRIEF.reading, corpus=load_experiment("study-ppr").corpus, workers=1).prepared
        == 6
    )
    with refused("line 7 has no split"):
        list(read_corpus(write_lines(path, [*given, ROWS[9]])))


def test_a_limit_takes_from_every_file(folder):
    for name in "abc":
        (folder / "classes").mkdir(exist_ok=True)
        write_lines(
            folder / f"classes/test-{ord(name)}.jsonl", [{"id": f"{name}{n}", "text": words(5)} for n in range(9)]
        )
    assert [own.id for own in read_corpus(folder / "classes", CorpusConfig(test_documents=3))] == ["a0", "b0", "c0"]


def test_ids_are_not_cleaned(folder):
    path = folder / "ids.jsonl"
    ids = ["R&amp;D", "R&D"]
    assert [own.id for own in read_corpus(write_lines(path, [{"id": name, "text": "A."} for name in ids]))] == ids


def test_one_column_is_the_text_of_the_whole_corpus(folder):
    path = folder / "rows.jsonl"
    write_lines(folder / "columns/train.jsonl", [{"text": words(50), "description": "Short."}])
    write_lines(folder / "columns/test.jsonl", [{"text": "Short.", "description": words(50)}])
    with refused("--text-column"):
        list(read_corpus(folder / "columns"))
    both = [{"text": words(50), "description": words(5)}, {"description": words(5)}]
    with refused("text"):
        list(read_corpus(write_lines(path, both)))
    two = [{"text": words(50), "summary": words(8), "abstract": words(8)}]
    with refused("--summary-column"):
        list(read_corpus(write_lines(path, two)))


def test_alternative_references_go_through_a_whole_run(folder):
    listed = write_lines(folder / "listed.jsonl", [row | {"summary": [row["summary"], words(9)]} for row in ROWS])
    with refused("--lists"):
        run(BRIEF, listed, folder / "listed")
    run(load_experiment(BRIEF, {"corpus.lists": "alternatives"}), listed, folder / "listed", workers=1)
    written = [json.loads(line) for line in (folder / "listed/summaries.jsonl").read_text().splitlines()]
    second = [row | {"summary": row["references"][1]} for row in written]
    assert score(write_lines(folder / "second.jsonl", second))["rouge1"] == 100
    sentences = write_lines(folder / "sentences.jsonl", [{"summary": ["A b.", "C d."], "reference": ["A b.", "C d."]}])
    assert score(sentences)["rouge2"] == 100


def test_special_tokens_are_no_words_and_lines_in_another_order_are_refused(folder):
    references = write_lines(folder / "test.target", [row["summary"] for row in ROWS])
    padded = write_lines(folder / "padded.hypo", [f"<pad> {row['summary']} [PAD] [unused0]" for row in ROWS])
    assert score(padded, references=references)["rouge1"] == 100
    last = write_lines(folder / "last.hypo", [*(row["summary"] for row in ROWS[:-1]), ""])
    assert np.isclose(score(last, references=references)["rouge1"], 100 * 29 / 30)
    turned = write_lines(folder / "turned.hypo", [row["summary"] for row in ROWS[::-1]])
    with refused("--in-order"):
        score(turned, references=references)
    assert score(turned, references=references, in_order=True)["rouge1"] < 50


def test_the_audit_finds_short_copies_and_is_not_misled_by_a_shared_prompt(folder):
    def audited(train, test, validation=()):
        splits = {"train": train, "test": test, "validation": validation}
        records = [{"text": text, "summary": "A.", "split": split} for split, texts in splits.items() for text in texts]
        return audit(write_lines(folder / "a|b*.jsonl", records), workers=1)

    prompt = words(200)
    assert audited(["It leaks.", "It runs."], ["it leaks", "It stops."])["near_copies"]["documents"] == 1
    assert audited([words(30)], texts := [words(30), "&nbsp;"], texts)["validation_copies"]["documents"] == 1
    assert audited(*([f"{prompt} {words(30)}" for _ in range(9)] for _ in "ab"))["near_copies"]["documents"] == 0
    assert "a\\|b\\*" in bass("audit", folder / "a|b*.jsonl", "--format", "markdown").stdout


def test_no_command_writes_into_its_corpus(corpus, folder):
    summaries = write_lines(folder / "summaries.jsonl", [{"id": 0, "summary": "A."}])
    with refused("is an input"):
        score(summaries, data=corpus, per_document=corpus)


def test_lengths_are_fitted_to_the_training_summaries_unless_one_is_given(corpus, folder):
    fitting = load_experiment(BRIEF, {"search.max_tokens": 1024, "training.fit_lengths": "both"})
    search = run(fitting, corpus, folder / "fitted", workers=1)["settings"]["search"]
    lengths = PreparedDataset(folder / "fitted/dataset").split("train").summary_lengths()[0]
    assert lengths.min() - 1 <= search["min_tokens"] < lengths.max() < search["max_tokens"] < 25
    assert Summarizer.from_pretrained(folder / "fitted/model").search.max_tokens == search["max_tokens"]
    assert load_experiment("laptop", {"search.min_tokens": 0}).training.fit_lengths == "max"


def test_only_the_summaries_that_are_learnt_count_for_the_lengths(dataset):
    split = PreparedDataset(dataset).split("train")
    split.leave_out(split.ids()[::2])
    assert split.summary_lengths()[0].tolist() == [len(item.labels) for item in split]


def test_a_cut_summary_gets_no_end_and_is_counted(corpus, folder):
    trained = len(list(read_corpus(corpus, split="train")))
    short = load_experiment(BRIEF, {"input.max_summary_tokens": 5})
    assert f"{trained} of {trained} training summaries" in warnings_of(run, short, corpus, folder / "cut", workers=1)
    assert not any(2 in item.labels for item in PreparedDataset(folder / "cut/dataset").split("train"))


def test_unify_is_honoured_in_windows(tokenizer):
    twice = join_parses([read_parse(VALVE)] * 2)
    nodes = {
        unify: len(Reader(tokenizer, InputConfig(read="windows", unify=unify)).encode(twice).adjacency)
        for unify in ("auto", "all", "chunk")
    }
    assert nodes["auto"] == nodes["all"] < nodes["chunk"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"model.omega": 0.5}, "no setting that acts"), ({"input.max_tokens": 200}, "inputs are the same")],
)
def test_duplicate_arms_are_refused(change, reason, corpus, folder):
    with refused(reason):
        ablate(Comparison(BRIEF, {"a": {}, "b": change}), corpus, folder / reason)
