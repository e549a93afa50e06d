"""The warm start, node marks, the frozen encoder and the controls, in every way of training and decoding."""

import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from helpers import DATA, PATENTS, TOY, VALVE, refused, weights
from training_job import CONFIG, start

from bass_nb import Summarizer, ablate, build_model, explain, load_experiment, read_parse
from bass_nb.alignment import collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.models import frozen_encoder
from bass_nb.runs.ablation_results import ablation_tables, read_ablation
from bass_nb.runs.comparisons import Comparison
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.probes import probe
from bass_nb.runs.trainer import fit
from bass_nb.scoring.tables import format_scores

pytestmark = pytest.mark.slow
ARMS = {"text": {"model.system": "rts2s"}, "marks": {"model.node_marks": True}, "oracle": {"input.variant": "oracle"}}


@pytest.fixture(scope="module")
def bart(made_once, tokenizer):
    def make(folder):
        torch.manual_seed(0)
        sizes = {"layers": 1, "ffn_dim": 8, "attention_heads": 2}
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        config = transformers.BartConfig(d_model=16, init_std=0.2, **sizes)
        transformers.BartForConditionalGeneration(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    return str(made_once("toy bart", make))


@pytest.fixture
def out(made_once, bart):
    """A comparison under the preset `adapt`, with a toy for BART."""
    small = {"model.init": bart, "training.steps": 3, "training.batch_size": 2, "search.max_tokens": 4}
    recipe = replace(load_experiment("adapt", small | {"search.min_tokens": 0}), input=TOY.input)
    return made_once("adapted", lambda out: ablate(Comparison(recipe, ARMS), PATENTS, out, workers=1))


def test_the_encoder_keeps_its_weights_and_the_rest_learns(out, bart):
    before, after = build_model("bass", bart, node_marks=True).state_dict(), weights(out / "marks-seed-0")
    assert all(after[name].equal(weight) for name, weight in before.items() if name.startswith("text_encoder."))
    for part in ("marks.by_mentions", "marks.by_neighbours", "layers.0.attention.output.weight"):
        assert after[f"graph_encoder.{part}"].any() and not before[f"graph_encoder.{part}"].any()
    assert not frozen_encoder.CACHE.states


def test_marks_reach_both_searches_generate_the_probes_and_an_explanation(out):
    summarizer = Summarizer.from_pretrained(out / "marks-seed-0/model")
    model, item = summarizer.model, summarizer.reader.encode(read_parse(VALVE), "A valve.")
    torch.nn.init.normal_(model.graph_encoder.marks.by_mentions, std=0.01)
    other = replace(item, mentions=item.mentions + 2)
    for rules in ("study", "transformers"):
        ours, theirs = beam_search(model, [item, other], SearchConfig(2, 3, 4, rules=rules))
        assert ours.score != theirs.score
    greedy = beam_search(model, [item], SearchConfig(1, 4, 4, block_ngrams=0))[0]
    generated = model.generate(**collate([item]), min_new_tokens=4, max_new_tokens=4, num_beams=1)
    assert generated[0, 1:].tolist() == greedy.tokens
    assert probe(model, [item])[0]["loss"] == pytest.approx(model(**collate([item])).loss.item())
    assert probe(model, [item])[0]["loss"] != probe(model, [other])[0]["loss"]
    assert np.allclose(explain(summarizer, read_parse(VALVE), min_words=0, min_tokens=4).after.sum(1), 1, atol=1e-4)


def test_marks_are_stored_and_never_dropped(out, folder):
    saved = out / "marks-seed-0/model"
    assert json.loads((saved / "config.json").read_text())["format_version"] == 3
    with refused("node marks, which would be lost"):
        load_experiment("smoke", {"model.init": str(saved)}).build_model()
    with refused("would have no effect"):
        load_experiment("smoke", {"model.system": "rts2s", "model.node_marks": True})
    split = PreparedDataset(next(out.glob("datasets/ppr-*"))).split("train", with_edges=False)
    assert all(item.mentions[0] == 0 and item.mentions[1:].min() == 1 for item in split)
    assert max(item.mentions.max() for item in split) > 1
    with refused("a dataset before version 3 lacks"):
        Summarizer.from_pretrained(saved).model(**collate([replace(split[0], mentions=None)]))


def test_the_tables_name_the_marks_and_begin_with_a_control_that_failed(out):
    found = read_ablation(out / "results")
    tables = ablation_tables(found)
    assert found["control_passed"] is False
    for form in ("text", "markdown"):
        printed = format_scores(found, form, tables)
        assert printed.startswith("Warning: the positive control failed") and "marks (node marks)" in printed
    assert "positive control failed" in format_scores(found, "latex", tables)
    page = (out / "report.html").read_text()
    assert page.index("positive control failed") < page.index("<table")


def test_a_control_that_passes_gives_no_warning():
    found = read_ablation(DATA / "results/miniature")
    assert found["control_passed"] and not ablation_tables(found)["scores"].warning


def test_a_warm_start_attends_to_a_node_as_to_a_token(bart):
    """With each token a node, and no propagation, the two attentions of a layer find nearly the same."""
    model = build_model("bass", bart, propagation="none")
    ids = torch.arange(10, 20)[None]
    text, graph = model.encode(ids, None, torch.eye(10)[None].bool(), torch.eye(10)[None].bool())
    layer, states = model.layers()[0], torch.randn(1, 3, 16)
    of_text, of_graph = layer.project(text, graph)
    found = layer.text_attention(states, of_text), layer.graph_attention(states, of_graph)
    torch.testing.assert_close(*found, atol=1e-3, rtol=0)

    sharpened = build_model("bass", bart).layers()[0]
    ratio = sharpened.graph_attention.query.weight / sharpened.text_attention.query.weight
    assert ratio.min() > 2.7 and ratio.max() < 2.9


@pytest.mark.parametrize("window", [0, 6])
def test_the_cache_and_its_bound_change_nothing_that_is_learnt(window, folder):
    trained, calls = [], []
    for most_bytes in (2**31, 3000, 0):
        model, inputs = start(0.1)
        model.config.window = window
        calls.append(own := [])
        model.text_encoder.embeddings.register_forward_hook(lambda *_, own=own: own.append(frozen_encoder.CACHE.size))
        with patch.object(frozen_encoder.CACHE, "most_bytes", most_bytes):
            fit(model, inputs, folder / str(most_bytes), replace(CONFIG, steps=6, save_every=6, freeze_encoder=True))
        trained.append(model.state_dict())
        assert max(own) <= most_bytes and all(weight.requires_grad for weight in model.parameters())
    assert len(calls[0]) < len(calls[1]) < len(calls[2]) and (window or len(calls[0]) == len(inputs))
    for other in trained[1:]:
        torch.testing.assert_close(other, trained[0], atol=0, rtol=0)


def test_another_encoder_gets_none_of_the_cached_states():
    (first, inputs), other = start(0), build_model("bass", "tiny", vocab_size=20)
    with frozen_encoder.CACHE.shared():
        for model in (first, other):
            expected = model(**collate(inputs)).logits
            with frozen_encoder.frozen(model.text_encoder):
                torch.testing.assert_close(model(**collate(inputs)).logits, expected)
            assert len(frozen_encoder.CACHE.states) == len(inputs)
