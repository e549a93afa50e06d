"""An edit that changes a result stops a folder from being reused. A harmless one does not."""

import json
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import PATENTS, ROOT, TOY, VALVE, lines_of, python, refused
from scipy import sparse
from training_job import CONFIG, random_input

from bass_nb import Summarizer, ablate, build_graph, build_model, load_experiment, prepare, read_parse, run
from bass_nb.alignment import Reader
from bass_nb.attention import PROPAGATIONS, propagation_matrix
from bass_nb.layers import DecoderLayer
from bass_nb.models.reading import InputConfig
from bass_nb.parsing import join_parses
from bass_nb.runs.bulk import summarize
from bass_nb.runs.comparisons import Comparison
from bass_nb.runs.trainer import fit
from bass_nb.scoring.metrics import METRICS
from bass_nb.usg import VARIANTS

pytestmark = pytest.mark.slow
PPR = VARIANTS["ppr"]
FUSE = DecoderLayer.fuse
EDITS = {
    "the variant 'ppr'": lambda: patch.dict(VARIANTS, ppr=replace(PPR, labels=replace(PPR.labels, noun="det"))),
    "the resolver": lambda: patch("bass_nb.parsers.coreference._DEFINITE", set()),
    "the cutting into chunks": lambda: patch("bass_nb.parsing._CHUNK_WORDS", 200),
    "the augmentation": lambda: patch("bass_nb.alignment.augment", side_effect=unlinked),
    "the model's layers": lambda: patch.object(DecoderLayer, "fuse", lambda own, graph, text: FUSE(own, text, graph)),
}


def unlinked(graph):
    return sparse.eye_array(len(graph) + 1, dtype=bool, format="csr")


@pytest.mark.parametrize("edited", EDITS)
def test_an_edit_stops_a_run_its_model_and_a_comparison(edited, finished, compared, two_arms):
    shutil.rmtree(compared / "datasets")  # the records alone must notice
    with EDITS[edited]():
        for again in (
            lambda: run(TOY, PATENTS, finished, workers=1),
            lambda: ablate(two_arms, PATENTS, compared, workers=1),
            lambda: Summarizer.from_pretrained(finished / "model"),
        ):
            with refused(f"another version of {edited}") as refusal:
                again()
            assert "Undo the edit" in str(refusal.value)


@pytest.mark.parametrize("edited", list(EDITS)[:-1])
def test_an_edit_to_the_reading_stops_prepare(edited, dataset):
    with EDITS[edited](), refused(f"another version of {edited}"):
        prepare(PATENTS, dataset, TOY.input, shard_size=6, workers=1)


def test_an_edited_search_stops_the_summaries_and_keeps_the_model(finished):
    def scored(search, total, length):
        return total - length

    with patch.multiple("bass_nb.decoding.SearchConfig", score=scored, score_unfinished=scored):
        Summarizer.from_pretrained(finished / "model")
        with refused("another version of the search"):
            run(TOY, PATENTS, finished, workers=1)


def test_a_dataset_without_a_record_of_its_code_is_checked_by_its_sample(dataset):
    settings = json.loads((dataset / "dataset.json").read_text())
    del settings["behaviour"]
    (dataset / "dataset.json").write_text(json.dumps(settings))
    with EDITS["the variant 'ppr'"](), refused("today's code gives another result"):
        prepare(PATENTS, dataset, TOY.input, shard_size=6, workers=1)


RUN_AGAIN = """
import sys
from bass_nb import load_experiment, run
run(load_experiment("smoke", {"search.max_tokens": 3}), sys.argv[1], sys.argv[2], workers=1)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [("Delete every punctuation mark.", "Remove the marks.", False), (" amod* nummod* predet*", " nummod*", True)],
)
def test_an_exported_chapter_is_judged_by_what_it_computes(old, new, is_refused, finished, folder):
    chapter = shutil.copytree(ROOT / "bass_nb", folder / "edited/bass_nb") / "usg.py"
    assert old in chapter.read_text()
    chapter.write_text(chapter.read_text().replace(old, new))
    done = python("-c", RUN_AGAIN, PATENTS, finished, cwd=folder / "edited")
    assert done.returncode == is_refused == ("another version of the variant 'ppr'" in done.stderr), done.stderr


def test_other_rounding_is_no_edit(finished):
    rounded = patch.object(DecoderLayer, "fuse", lambda own, graph, text: FUSE(own, graph, text) * (1 + 2e-6))
    before = (finished / "scores.json").read_text()
    with rounded:
        run(TOY, PATENTS, finished, workers=1)
    assert (finished / "scores.json").read_text() == before


@pytest.mark.parametrize("least", [np.array([0]), pd.Series([0])], ids=["array", "frame"])
def test_an_edited_table_of_a_rule_is_noticed(least, folder):
    def drop_short(graph, labels):
        for node in [node for node in graph.phrases if len(graph.text(node)) < least[0]]:
            graph.delete(node)

    VARIANTS["mine"] = replace(PPR, steps=(*PPR.steps, drop_short))
    config = replace(TOY.input, variant="mine")
    prepare(PATENTS, folder, config, workers=1)
    drop_short.__doc__ = "Short phrases say little."
    prepare(PATENTS, folder, config, workers=1)
    least[0] = 9
    with refused("another version of the variant 'mine'"):
        prepare(PATENTS, folder, config, workers=1)


def test_a_metric_that_is_edited_for_our_documents_alone_is_computed_again(compared, two_arms):
    values = {line["reference"]: 1.0 for line in lines_of(compared / "plain-seed-0/summaries.jsonl")}
    METRICS["looked up"] = lambda summary, reference, text: values[reference]
    assert ablate(two_arms, PATENTS, compared, workers=1)["looked up"] == 1
    values.update(dict.fromkeys(values, 2.0))
    assert ablate(two_arms, PATENTS, compared, workers=1)["looked up"] == 2


def test_a_third_propagation_is_used_as_it_is_written():
    PROPAGATIONS["one step"] = lambda normalised, omega, steps: normalised
    links = torch.tensor([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    assert propagation_matrix(links, mode="one step").equal(links / links.sum(1, keepdim=True))
    assert load_experiment(TOY, {"model.propagation": "one step"}).build_model().config.propagation == "one step"
    with refused("one step"):
        load_experiment(TOY, {"model.propagation": "two steps"})


def test_fit_goes_on_only_with_the_same_data_settings_and_start(folder):
    random = np.random.default_rng(0)
    inputs, config = [random_input(random, 9, 4) for _ in range(5)], replace(CONFIG, steps=2)

    def fitted(inputs=inputs[:4], config=config, seed=0):
        torch.manual_seed(seed)
        return fit(build_model("bass", "tiny", vocab_size=20), inputs, folder, config)

    assert fitted() == fitted()
    for change in ({"inputs": inputs[1:]}, {"config": replace(config, seed=1)}, {"seed": 1}):
        with refused("another folder"):
            fitted(**change)


def test_a_wrapper_of_a_variant_gives_that_variants_nodes(tokenizer):
    VARIANTS["wrapped"] = lambda parsed: build_graph(parsed, "ppr")
    twice = join_parses([read_parse(VALVE)] * 2)

    def nodes(**reading):
        return len(Reader(tokenizer, InputConfig(read="windows", **reading)).aligned(twice)[1])

    assert nodes(variant="wrapped") == nodes() < nodes(unify="chunk") == nodes(variant="wrapped", reader_revision=1)


def test_an_arm_that_is_added_later_may_not_repeat_a_recorded_one(compared, two_arms):
    VARIANTS["wrapped"] = lambda parsed: build_graph(parsed, "ppr")
    for arms in ({"again": {}}, {**two_arms.arms, "wrapped": {"input.variant": "wrapped"}}):
        with refused("come to the same"):
            ablate(Comparison(two_arms.recipe, arms, test_every=4), PATENTS, compared, workers=1)


def test_a_file_of_summaries_goes_on_only_with_its_lengths_and_its_search(finished, folder):
    summarizer, texts = Summarizer.from_pretrained(finished / "model"), PATENTS / "test.jsonl"
    summarize([texts], summarizer, folder / "out.jsonl")
    for name, value in {"min_words": 5, "whole_sentences": True}.items():
        with refused(name):
            summarize([texts], summarizer, folder / "out.jsonl", **{name: value})
    summarizer.search = summarizer.search.changed(beams=1)
    with refused("beams"):
        summarize([texts], summarizer, folder / "out.jsonl")


def test_a_run_records_the_precision_that_auto_came_to(finished):
    assert TOY.training.precision == "auto"
    assert json.loads((finished / "run.json").read_text())["training"]["precision"] in ("fp32", "bf16")
