"""The study's models, against the released code's outputs, and what a training at its scale needs."""

import json
import os
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import PATENTS, real, refused, warnings_of
from safetensors.torch import load_file
from training_job import CONFIG, start
from transformers import RobertaConfig, RobertaForMaskedLM

from bass_nb import Summarizer, load_experiment, load_study_weights
from bass_nb.alignment import ModelInput, collate
from bass_nb.data.corpus import scan_corpus
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.runs import study_weights
from bass_nb.runs.experiment import check_corpus
from bass_nb.runs.trainer import fit
from bass_nb.runs.trainer_arguments import check_training, collator
from bass_nb.training import parameter_groups

pytestmark = pytest.mark.slow


def as_input(case):
    alignment = np.zeros((len(case["node_tokens"]), len(case["input_ids"])), dtype=bool)
    for row, tokens in zip(alignment, case["node_tokens"], strict=True):
        row[tokens] = True
    ids, labels = np.array(case["input_ids"]), np.array(case["decoder_input_ids"][1:])
    return ModelInput(ids, alignment, np.array(case["adjacency"], dtype=bool), labels)


def test_logits_losses_and_searches_are_the_released_codes(folder):
    reference = real("reference/study-model")
    cases, expected = json.loads((reference / "cases.json").read_text()), load_file(reference / "expected.safetensors")
    inputs = list(map(as_input, cases["cases"]))
    for system in ("rts2s", "exrts2s", "bass"):
        torch.save(load_file(reference / f"{system}.safetensors"), folder / "study.pth")
        warnings_of(study_weights.import_study, folder / "study.pth", folder / system, "src", encoder_heads=2)
        direct = load_study_weights(reference / f"{system}.safetensors", heads=3, encoder_heads=2)
        for model in (direct, Summarizer.from_pretrained(folder / system, "cpu").model):
            for number, (item, case) in enumerate(zip(inputs, cases["cases"], strict=True)):
                batch = collate([replace(item, labels=None)])
                logits = model(**batch, decoder_input_ids=torch.tensor([case["decoder_input_ids"]])).logits[0]
                torch.testing.assert_close(logits, expected[f"{system}.{number}.logits"], atol=1e-5, rtol=0)
        if loss := cases["batch_loss_with_label_smoothing_0_1"].get(system):
            model.training = True  # label smoothing, while its parts stay without dropout
            assert abs(model(**collate(inputs)).loss.item() - loss) < 1e-5
    found = beam_search(direct, inputs, SearchConfig(max_tokens=31))
    assert [[0, *each.tokens] for each in found] == [case["beam_5_corrected"] for case in cases["cases"]]
    reading = Summarizer.from_pretrained(folder / "bass").config
    wanted = load_experiment("study-src", {"input.max_tokens": 32}, as_released=True).input
    assert reading == wanted
    with refused("not an empty folder"):
        study_weights.import_study(folder / "study.pth", folder / "bass")


def test_every_name_and_shape_fits_at_full_size(folder):
    (file := folder / "study.pth").touch()
    for saved in json.loads(real("reference/study-model/full-size-keys.json").read_text()).values():
        with torch.device("meta"):
            state = {name: torch.empty(tensor["shape"]) for name, tensor in saved["tensors"].items()}
            with patch("torch.load", return_value=state):
                model = load_study_weights(file)
        assert model.num_parameters() == saved["parameters"] - 590_592 and model.config.max_input_tokens == 1024


def test_a_long_training_on_the_cpu_must_be_asked_for():
    with patch("torch.accelerator.current_accelerator", return_value=None):
        with refused("add --device cpu"):
            check_training(load_experiment("study-ppr").training)
        check_training(load_experiment("study-ppr", {"training.device": "cpu"}).training)


def test_fp32_holds_under_a_launcher(folder):
    model, inputs = start(0)
    kinds = set()
    model.decoder_output.register_forward_hook(lambda module, given, output: kinds.add(output.dtype))
    with patch.dict(os.environ, ACCELERATE_MIXED_PRECISION="bf16"):
        fit(model, inputs, folder / "fp32", replace(CONFIG, steps=1))
    assert kinds == {torch.float32}


def test_cased_text_gets_a_warning_under_the_studys_presets():
    records = list(scan_corpus(PATENTS))
    assert not warnings_of(check_corpus, "patents", load_experiment("laptop"), False, records)
    assert "BigPatent 1.0" in warnings_of(check_corpus, "patents", load_experiment("study-ppr"), False, records)


def test_a_gpus_padding_changes_no_loss_and_stops_at_the_models_limit():
    model, inputs = start(0)
    model.config.max_input_tokens = 50
    padded = collator(model.config, torch.device("cuda"))(inputs)
    assert padded["alignment"].shape[1:] == (64, 50) and padded["labels"].shape[1] == 64
    torch.testing.assert_close(model(**padded).loss, model(**collate(inputs)).loss)


def test_the_search_in_bfloat16_gives_nearly_the_same_scores():
    model, inputs = start(0)
    one_step = SearchConfig(max_tokens=2)
    full, half = (beam_search(model.to(kind), inputs[:3], one_step) for kind in (torch.float32, torch.bfloat16))
    assert np.allclose([found.score for found in full], [found.score for found in half], atol=0.1)


def test_the_two_hypotheses_change_what_they_say(folder):
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 10}
    RobertaForMaskedLM(RobertaConfig(vocab_size=20, intermediate_size=16, **small)).save_pretrained(folder / "roberta")
    changes = {"model.init": str(folder / "roberta"), "input.max_tokens": 16}
    model = load_experiment("study-rts2s-positions", changes, as_released=True).build_model()
    positions = model.text_encoder.embeddings.position_embeddings.weight
    assert torch.equal(positions[2:10], positions[10:])
    assert (model.config.decoder_start_token_id, model.config.first_token_id) == (0, None)

    slow, fast = (set(parameter_groups(model, flag)[1]) for flag in (False, True))
    assert fast - slow == {"text_encoder.embeddings.word_embeddings.weight"}
