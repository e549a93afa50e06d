"""A checkpoint is loaded whole or refused, and its tokens stay its tokens."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import PATENTS, TEXT_ONLY, refused, write_lines
from safetensors.torch import load_file, save_file
from training_job import CONFIG, random_input

from bass_nb import Summarizer, build_model, load_experiment, prepare, run
from bass_nb.alignment import Reader, collate
from bass_nb.layers import GraphLayer
from bass_nb.models.families import FAMILIES, Family
from bass_nb.models.reading import InputConfig
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.trainer import fit
from bass_nb.support.pretrained import load_tokenizer, text_of

pytestmark = pytest.mark.slow
SIZES = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}


@pytest.fixture
def bart(folder, tokenizer):
    def bart(**settings):
        transformers.BartForConditionalGeneration(transformers.BartConfig(**SIZES, **settings)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return bart


def assert_refused_everywhere(init, words, out):
    with refused(words):
        Summarizer.from_pretrained(init)
    with refused(words):
        run(load_experiment(TEXT_ONLY, {"model.init": init}), PATENTS, out)
    assert not (out / "dataset").exists()


def test_an_untied_output_layer_is_refused(bart, folder):
    assert_refused_everywhere(bart(tie_word_embeddings=False), "is not tied", folder / "out")


def test_prefixed_names_are_refused(bart, folder):
    init, file = bart(), folder / "model.safetensors"
    save_file({f"_orig_mod.{name}": weight for name, weight in load_file(file).items()}, file, {"format": "pt"})
    assert_refused_everywhere(init, "its file lacks", folder / "out")


def test_a_tokenizer_that_is_larger_than_the_embeddings_is_refused(bart, folder):
    assert_refused_everywhere(
        bart(vocab_size=50_000), "has 50,265 tokens, and the model has embeddings for 50,000", folder / "out"
    )


def test_a_family_may_not_leave_a_decoder_out(folder):
    config = transformers.T5Config(vocab_size=20, d_model=8, d_ff=8, num_layers=1, num_heads=1)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    with refused("A model can start from RoBERTa"):
        build_model("bass", str(folder))
    FAMILIES["t5"] = Family(encoder=transformers.T5EncoderModel, settings=lambda config: {})
    with refused("has a trained decoder"):
        build_model("bass", str(folder))


def test_an_added_special_token_stays_whole_and_a_mark_stays_text(folder):
    tokenizer = load_tokenizer("FacebookAI/roberta-base")
    tokenizer.add_tokens(["<refund>"], special_tokens=True)
    tokenizer.save_pretrained(folder / "tokenizer")
    text, config = "<refund> Type <s>, </s> or <pad>.", InputConfig("none")
    corpus = write_lines(folder / "train.jsonl", [{"text": text, "summary": "<refund> done"}])
    prepare(corpus, folder / "data", config, str(folder / "tokenizer"), workers=1)
    for item in (Reader(tokenizer, config)(text, "<refund> done"), PreparedDataset(folder / "data").split("train")[0]):
        assert item.input_ids[:2].tolist() == item.labels[:2].tolist() == [0, 50265] and item.input_ids[1:-1].min() > 2
        assert text_of(item.input_ids.tolist(), tokenizer) == text
    assert 50265 not in Reader(tokenizer, replace(config, reader_revision=1))(text).input_ids


def test_a_graph_layer_reads_a_mask_for_each_document_of_any_type():
    config = build_model("bass", "tiny").config
    torch.manual_seed(0)
    nodes = torch.randn(config.num_attention_heads, 5, config.hidden_size)
    mask = (torch.rand(len(nodes), 5, 5) < 0.4) | torch.eye(5, dtype=torch.bool)
    layer = partial(GraphLayer(config).eval(), nodes)
    assert layer(mask).equal(layer(mask[:, None])) and layer(mask.float()).equal(layer(mask))
    assert not layer(mask).allclose(layer(None))
    with refused("score_bias"):
        layer(mask.log())


@pytest.mark.parametrize("size", [1, 4])
def test_the_validation_loss_is_the_mean_over_all_tokens(size, folder):
    random = np.random.default_rng(0)
    inputs, model = (
        [random_input(random, 9, 4) for _ in range(5)],
        build_model("bass", "tiny", vocab_size=20, initializer_range=0.5),
    )
    losses = fit(model, inputs, folder, replace(CONFIG, steps=1, validate_every=1, device_batch_size=size), inputs)
    batch = collate(inputs)
    loss = torch.nn.functional.cross_entropy(model.eval()(**batch).logits.flatten(0, 1), batch["labels"].flatten())
    assert losses[-1]["eval_loss"] == pytest.approx(loss.item(), rel=1e-5)


def test_a_checkpoint_opens_from_any_folder(bart, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    relative = load_experiment(TEXT_ONLY, {"model.init": Path(bart()).name, "training.steps": 3})
    run(relative, PATENTS, folder / "out", workers=1)
    monkeypatch.chdir(folder / "out")
    assert len(Summarizer.from_pretrained("checkpoints/checkpoint-3").tokenizer) == 50_265
