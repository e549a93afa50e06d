"""A user's gate and bias, in every way of training, decoding and loading."""

import json

import numpy as np
import pytest
import torch
import transformers
from helpers import PATENTS, TORCHRUN, VALVE, bass, python, refused
from training_job import random_input

from bass_nb import Summarizer, build_model, explain, read_parse
from bass_nb.alignment import collate
from bass_nb.decoding import CachedDecoder, SearchConfig, beam_search
from bass_nb.fast.precision import Narrowed
from bass_nb.layers import LAYERS, DecoderLayer
from bass_nb.models.own_code import import_own
from bass_nb.runs.probes import probe
from bass_nb.training import parameter_groups

pytestmark = pytest.mark.slow
SOURCE = """
import torch
from torch import nn
from functools import partial
from transformers import BertModel
from bass_nb.layers import LAYERS, DecoderLayer, GraphLayer
from bass_nb.models.families import FAMILIES, Family

class Gated(DecoderLayer):
    def __init__(self, config):
        super().__init__(config)
        self.gate = nn.Linear(2 * config.hidden_size, 1)
        nn.init.constant_(self.gate.bias, 2.0)

    def fuse(self, graph, text):
        return text + 3 * self.gate(torch.cat([graph, text], -1)).sigmoid() * graph

class Biased(GraphLayer):
    def __init__(self, config):
        super().__init__(config)
        self.merit = nn.Linear(config.hidden_size, config.heads)

    def score_bias(self, nodes, edges):
        return self.merit(nodes).mT[:, :, None]

LAYERS["gated"], LAYERS["biased"] = Gated, Biased
marks = {"decoder_start_token_id": 0, "first_token_id": 0}
FAMILIES["bert"] = Family(encoder=partial(BertModel, add_pooling_layer=False), settings=lambda config: marks)
"""
OWN = {"decoder_layer": "gated", "graph_layer": "biased"}
INPUTS = [random_input(np.random.default_rng(seed), 9, 4) for seed in range(2)]
GATE = """
preset = "smoke"
modules = ["my_layers.py"]
training.steps = 2
search.max_tokens = 3
[arms.gated]
model = {{ decoder_layer = "gated", graph_layer = "biased" }}
[arms.bert]
model = {{ system = "rts2s", init = "{bert}" }}
"""


@pytest.fixture
def module(folder):
    (module := folder / "my_layers.py").write_text(SOURCE)
    import_own(str(module))
    return module


@pytest.fixture
def model(module):
    torch.manual_seed(0)
    return build_model("bass", "tiny", **OWN)


@torch.inference_mode()
def first_step(model):
    return CachedDecoder(model, INPUTS, 1).step(torch.tensor([[5], [7]]), torch.zeros(2, 1, dtype=torch.long))


def test_the_gate_keeps_its_own_start_and_is_new_beside_a_pretrained_decoder(model):
    assert model.layers()[0].gate.bias.item() == 2
    assert "decoder_layers.1.gate.weight" in parameter_groups(build_model("bass", "tiny", pretrained="both", **OWN))[1]


def test_our_search_generate_and_8_bits_all_use_it(model):
    ours = beam_search(model, INPUTS, SearchConfig(1, 0, 5, block_ngrams=0))
    assert model.generate(**collate(INPUTS), max_new_tokens=5)[:, 1:].tolist() == [found.tokens for found in ours]
    plain = build_model("bass", "tiny")
    plain.load_state_dict(model.state_dict(), strict=False)
    exact, narrow, ungated = map(first_step, (model, Narrowed()(model, "int8")[0], plain))
    assert (narrow - exact).std() < 0.1 * (ungated - exact).std()


def test_the_probes_and_an_explanation_use_it(model, tokenizer):
    assert all(0 < row["graph_share"] < 1 for row in probe(model, INPUTS))
    weights = model(**collate(INPUTS), output_attentions=True).graph_encoder_attentions[0]
    assert (
        torch.allclose(weights.sum(-1), torch.tensor(1.0)) and not weights[0, 0][~collate(INPUTS)["adjacency"][0]].any()
    )
    summarizer = Summarizer(model, tokenizer, search=SearchConfig(max_tokens=4))
    assert explain(summarizer, read_parse(VALVE)).summary.text


def test_it_is_loaded_only_with_its_own_module(model, tokenizer, folder):
    summarizer, exact = Summarizer(model, tokenizer), first_step(model)
    summarizer.save_pretrained(folder / "gated")
    assert first_step(Summarizer.from_pretrained(folder / "gated").model).equal(exact)
    assert json.loads((folder / "gated/config.json").read_text())["format_version"] == 2
    gated = LAYERS.pop("gated")
    for load in (Summarizer.from_pretrained, transformers.AutoModelForSeq2SeqLM.from_pretrained):
        with refused("--module my_layers"):
            load(folder / "gated")
    LAYERS["gated"] = type("Gated", (gated,), {"fuse": DecoderLayer.fuse})
    with refused("another version of the model's layers"):
        Summarizer.from_pretrained(folder / "gated")
    LAYERS["gated"] = gated
    with refused("would be lost"):
        build_model("bass", folder / "gated", decoder_layer=None)


def test_a_layer_that_was_swapped_by_hand_is_refused(module, tokenizer, folder):
    plain, gated = build_model("bass", "tiny"), LAYERS["gated"]
    plain.decoder_layers[0] = gated(plain.config)
    Summarizer(plain, tokenizer).save_pretrained(folder / "by hand")
    with refused("decoder_layers.0.gate"):
        Summarizer.from_pretrained(folder / "by hand")


def test_layers_and_families_reach_the_workers_of_a_comparison(module, tokenizer, folder):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder / "bert")
    tokenizer.save_pretrained(folder / "bert")
    (folder / "gate.toml").write_text(GATE.format(bert=folder / "bert"))
    comparing = ("ablate", folder / "gate.toml", "--data", PATENTS, "--out", folder / "out", "--jobs", "2")
    done = bass(*comparing, "--workers", "1")
    assert done.returncode == 0, done.stderr
    assert isinstance(Summarizer.from_pretrained(folder / "out/gated-seed-0/model").model.layers()[0], LAYERS["gated"])


def test_a_layer_reaches_the_processes_of_torchrun(module, dataset, folder):
    settings = ["--set=model.decoder_layer=gated", "--set=training.steps=3", "--module", module]
    done = python(*TORCHRUN, "-m", "bass_nb", "train", "smoke", "--data", dataset, "--out", folder / "two", *settings)
    assert done.returncode == 0, done.stderr[-3000:]
    assert Summarizer.from_pretrained(folder / "two/model").model.layers()[0].gate.bias.item() != 2
