"""Starting weights, padding, positions, saving and loading."""

from contextlib import nullcontext
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
import transformers
from helpers import VALVE, real, refused
from training_job import random_input

from bass_nb import build_model, read_parse
from bass_nb.alignment import ModelInput, Reader, collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.model import Bass
from bass_nb.models.seq2seq import for_transformers
from bass_nb.support.pretrained import quietly
from bass_nb.systems import SYSTEMS

pytestmark = pytest.mark.slow
random = np.random.default_rng(0)
FULL, SHORT = random_input(random, 1024, 30), random_input(random, 7, 4)
EMPTY = ModelInput(SHORT.input_ids, np.zeros((1, 7), dtype=bool), np.ones((1, 1), dtype=bool), SHORT.labels)
STARTS = [(system, "tiny", {"vocab_size": 20}) for system in SYSTEMS]
STARTS += [(system, "roberta", {}) for system in SYSTEMS if system != "transs2s"]
STARTS += [(system, "bart", {}) for system in ("bass", "exrts2s", "rts2s")]
STARTS += [("bass", "roberta", {"propagation": mode, "omega": 0.5}) for mode in ("diagonal", "none")]


@torch.no_grad()
def logits(model, *items):
    return model(**collate(items)).logits


def close(ours, theirs, tolerance=1e-5):
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Small ones of both kinds stand in for the real ones wherever size is not the point."""
    folder = tmp_path_factory.mktemp("checkpoints")
    torch.manual_seed(0)
    shape = {
        "vocab_size": 20,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
    }
    roberta = transformers.RobertaConfig(**shape, max_position_embeddings=514, type_vocab_size=1, initializer_range=0.2)
    bart = transformers.BartConfig(vocab_size=20, d_model=32, encoder_layers=1, decoder_layers=2, init_std=0.2)
    with quietly():
        transformers.RobertaForMaskedLM(roberta).save_pretrained(folder / "roberta")
        transformers.BartForConditionalGeneration(bart).save_pretrained(folder / "bart")
    return {"tiny": "tiny", "roberta": str(folder / "roberta"), "bart": str(folder / "bart")}


@pytest.fixture
def item(tokenizer):
    return Reader(tokenizer).encode(read_parse(VALVE), "A valve.")


@pytest.mark.parametrize(("system", "start", "settings"), STARTS)
def test_a_result_depends_neither_on_the_batch_nor_on_saving(system, start, settings, checkpoints):
    """With exactly 1,024 tokens, and with a document that has no node."""
    torch.manual_seed(0)
    model = build_model(system, checkpoints[start], **settings)
    together = logits(model, FULL, SHORT, EMPTY)
    for row, item in zip(together, (FULL, SHORT, EMPTY), strict=True):
        close(row[: len(item.labels)], logits(model, item)[0], 1e-4)
    with quietly(), TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        close(logits(Bass.from_pretrained(folder), FULL, SHORT, EMPTY), together, 0)

    search = SearchConfig(3, 4, 8)
    alone = [beam_search(model, [item], search, nullcontext())[0].score for item in (SHORT, EMPTY)]
    assert np.allclose([h.score for h in beam_search(model, [FULL, SHORT, EMPTY], search)[1:]], alone, atol=1e-4)
    model.train()(**collate([SHORT, EMPTY])).loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(("start", "original"), [("roberta", "roberta"), ("bart", "model.encoder")])
def test_further_positions_leave_a_short_input_as_it_was(start, original, checkpoints):
    init = checkpoints[start]
    model = build_model("bass", init, max_tokens=3072)
    assert logits(model, random_input(random, 3072, 9)).isfinite().all()
    with quietly():
        loader = transformers.AutoModelForMaskedLM if start == "roberta" else transformers.AutoModelForSeq2SeqLM
        encoder = loader.from_pretrained(init).get_submodule(original)
    ids = torch.tensor(SHORT.input_ids)[None]
    close(model.text_encoder(ids).last_hidden_state, encoder(ids).last_hidden_state)


def test_too_long_an_input_is_refused(checkpoints):
    with refused("reads 1024 tokens"):
        logits(build_model("bass", checkpoints["roberta"]), random_input(random, 1025, 3))
    with refused("3,072"):
        build_model("bass", checkpoints["roberta"], max_tokens=3073)


def test_each_propagation_gives_another_model(checkpoints):
    model, found = build_model("bass", checkpoints["roberta"]), []
    for mode in ("pagerank", "diagonal", "none"):
        model.config.propagation = mode
        found.append(logits(model, FULL))
    assert not any(found[i].equal(found[i - 1]) for i in range(3))


def test_robertas2s_equals_transformers_own_roberta_decoder(item):
    batch, ours = collate([item]), build_model("robertas2s")
    with quietly():
        theirs = transformers.RobertaForCausalLM.from_pretrained(
            "FacebookAI/roberta-base", is_decoder=True, add_cross_attention=True
        )
    for mine, other in zip(ours.decoder_layers, theirs.roberta.encoder.layer, strict=True):
        other.crossattention.self.load_state_dict(mine.text_attention.state_dict(), strict=False)
        other.crossattention.output.dense.load_state_dict(mine.text_attention.output.state_dict())
    summary, _ = batch.pop("labels"), batch.pop("summary_ids")
    with torch.no_grad():
        expected = theirs(summary, encoder_hidden_states=ours.encode(**batch)[0].states).logits
        close(ours(**batch, decoder_input_ids=summary).logits, expected, 1e-3)


@pytest.mark.parametrize("name", ["facebook/bart-base", "facebook/bart-large-cnn"])
def test_from_bart_bass_gives_transformers_logits_and_greedy_tokens(name, item):
    if "large" in name:
        real("")  # a download of 1.6 GB goes with the tests on real data
    greedy = {"num_beams": 1, "do_sample": False, "max_new_tokens": 60, "no_repeat_ngram_size": 3}
    marks = {"decoder_start_token_id": 2, "forced_bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 1}
    batch = collate([item])
    summary = batch["labels"]
    with quietly():
        ours = build_model("bass", name, graph_start="neutral")
        theirs = transformers.BartForConditionalGeneration.from_pretrained(name)
    with torch.no_grad():
        close(logits(ours, item), theirs(batch["input_ids"], labels=summary).logits, 1e-4)
    theirs.generation_config = transformers.GenerationConfig(**greedy, **marks)
    expected = theirs.generate(batch["input_ids"], attention_mask=batch["attention_mask"])[0, 1:].tolist()
    assert beam_search(ours, [item], SearchConfig(beams=1, max_tokens=60))[0].tokens == expected


def test_an_edit_of_the_chapters_forward_would_reach_the_loss():
    """The wrapper for transformers returns what the plain `forward` computed."""

    class Edited(Bass):
        @for_transformers
        def forward(self, *inputs):
            return torch.tensor(7.0), torch.zeros(1)

    assert Edited(build_model("bass", "tiny", vocab_size=20).config)(**collate([SHORT])).loss == 7
