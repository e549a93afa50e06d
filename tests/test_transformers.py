"""`generate`, `Seq2SeqTrainer`, LoRA, new tokens, going on from a model, and another device."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from helpers import SUPPORT, TEXT_ONLY, TOY, python, refused, warnings_of, weights
from peft import LoraConfig, PeftModel, PrefixTuningConfig, get_peft_model
from training_job import CONFIG, random_input

from bass_nb import Summarizer, build_model, load_experiment, train
from bass_nb.alignment import collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.fast.precision import Narrowed
from bass_nb.models.generation import search_settings
from bass_nb.runs.trainer import fit
from bass_nb.systems import SYSTEMS

pytestmark = pytest.mark.slow
random = np.random.default_rng(0)
INPUTS = [random_input(random, tokens, nodes) for tokens, nodes in ((9, 4), (5, 1), (14, 7))]
BATCH = collate(INPUTS)


def lively(system, **settings):
    """Large random weights make beams cross, and end at different times."""
    torch.manual_seed(0)
    model = build_model(system, "tiny", vocab_size=20, initializer_range=0.3, **settings)
    model.get_input_embeddings().weight.data.normal_(std=0.12)
    model.decoder_output.bias.data[2] = 1.2
    return model


def generated(model, items, **options):
    rows = model.generate(**collate(items), **options)[:, 1:].tolist()
    return [row[: row.index(2) + 1] if 2 in row else row for row in rows]


def test_generate_gives_the_tokens_of_our_search():
    """transformers forces an end token into the last place, where we leave a summary unfinished."""
    endings = set()
    for system, settings in [*((system, {}) for system in SYSTEMS), ("bass", {"propagation": "diagonal", "window": 6})]:
        model = lively(system, **settings)
        for beams, penalty, rules in (
            (1, 1.0, "transformers"),
            (3, 1.0, "transformers"),
            (4, 2.0, "transformers"),
            (3, 2.0, "early"),
        ):
            found = beam_search(model, INPUTS, SearchConfig(beams, 3, 12, penalty, rules=rules))
            ours, endings = [h.tokens + [2] * (not h.finished) for h in found], endings | {len(h.tokens) for h in found}
            same = {"min_new_tokens": 3, "max_new_tokens": 13, "forced_eos_token_id": 2, "no_repeat_ngram_size": 3}
            if beams > 1:
                same |= {"num_beams": beams, "length_penalty": penalty, "early_stopping": rules == "early"}
            assert generated(model, INPUTS, **same) == ours == generated(model, INPUTS, use_cache=False, **same), (
                system,
                beams,
            )
            assert generated(model, INPUTS[1:2], **same) == ours[1:2]
        torch.manual_seed(0)
        samples = generated(model, INPUTS[:1], do_sample=True, num_return_sequences=8, max_new_tokens=8)
        assert len(set(map(tuple, samples))) > 4 and {sample[0] for sample in samples} == {0}
    assert len(endings) > 3


@pytest.mark.parametrize("beams", [1, 3])
def test_a_hub_models_penalties_give_the_tokens_of_generate(beams):
    model, usual = lively("bass"), {"min_new_tokens": 3, "max_new_tokens": 13, "forced_eos_token_id": 2}
    plain = generated(model, INPUTS[:1], num_beams=beams, **usual)
    banned = {"bad_words_ids": [plain[0][1:3]]}
    copying = replace(INPUTS[0], input_ids=np.resize(plain[0], len(INPUTS[0].input_ids)))
    for penalty, item in (
        ({"repetition_penalty": 3.0}, INPUTS[0]),
        (banned, INPUTS[0]),
        ({"encoder_no_repeat_ngram_size": 1}, copying),
    ):
        settings = usual | penalty | {"num_beams": beams}
        search = SearchConfig(**search_settings(transformers.GenerationConfig(**settings)))
        ours = [h.tokens + [2] * (not h.finished) for h in beam_search(model, [item, INPUTS[2]], search)]
        assert ours[1:] == generated(model, INPUTS[2:], **settings), settings
        assert ours[:1] == generated(model, [item], **settings) != generated(model, [item], num_beams=beams, **usual), (
            settings
        )


def test_a_setting_that_we_cannot_follow_is_refused():
    with refused("sequence_bias"):
        search_settings(transformers.GenerationConfig(sequence_bias=[[[3], 1.0]]))


def test_generate_keeps_to_a_saved_models_lengths(tokenizer, folder):
    model = lively("bass")
    Summarizer(model, tokenizer, search=SearchConfig(min_tokens=30, max_tokens=33)).save_pretrained(folder / "long")
    saved = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder / "long")
    assert all(31 <= len(tokens) <= 33 for tokens in generated(saved, INPUTS))


def test_a_static_cache_gives_the_same_tokens():
    model = lively("bass")
    assert generated(model, INPUTS, max_new_tokens=6, cache_implementation="static") == generated(
        model, INPUTS, max_new_tokens=6
    )


def test_each_step_can_return_its_attention_weights_and_hidden_states():
    model = lively("bass")
    asked = {"output_attentions": True, "output_hidden_states": True, "return_dict_in_generate": True}
    output = model.generate(**BATCH, min_new_tokens=4, max_new_tokens=4, **asked)
    assert output.cross_attentions[3][1].shape == (3, 2, 1, 14) and not output.cross_attentions[3][1][1, ..., 5:].any()
    assert output.decoder_attentions[3][0].shape == (3, 2, 1, 4) and output.encoder_attentions[0].shape == (
        3,
        2,
        14,
        14,
    )
    assert len(output.decoder_hidden_states[0]) == 3 and model.text_encoder.config._attn_implementation == "sdpa"
    with refused("takes no inputs_embeds"):
        model(**BATCH, inputs_embeds=torch.ones(1))


def trained(model, folder, **more):
    """Trains with `Seq2SeqTrainer`, which must lower the loss and predict as `generate` does."""
    arguments = transformers.Seq2SeqTrainingArguments(
        str(folder / "trainer"),
        max_steps=8,
        learning_rate=0.01,
        predict_with_generate=True,
        generation_max_length=8,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
        **more,
    )
    trainer = transformers.Seq2SeqTrainer(model, arguments, data_collator=collate, train_dataset=INPUTS)
    before = trainer.evaluate(INPUTS)["eval_loss"]
    trainer.train()
    predicted = trainer.predict(INPUTS)
    assert predicted.metrics["test_loss"] < before
    expected = model.generate(**BATCH, max_length=8).numpy()
    assert (predicted.predictions[:, : expected.shape[1]] == expected).all()
    return model


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_seq2seq_trainer_trains_and_predicts(smoothing, folder):
    trained(lively("bass"), folder, label_smoothing_factor=smoothing)


def test_prefix_tuning_trains_and_predicts(folder):
    trained(get_peft_model(lively("bass"), PrefixTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=3)), folder)


def test_lora_changes_no_weight_and_its_adapter_is_saved_merged_and_not_passed_by(folder):
    base = lively("bass", propagation="diagonal")
    adapted = trained(
        get_peft_model(base, LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["query", "key", "value"])), folder
    )
    assert all("lora" in name for name, weight in adapted.named_parameters() if weight.requires_grad)
    assert Narrowed()(base, "auto")[0] is base
    adapted.save_pretrained(folder / "adapter")
    merged = PeftModel.from_pretrained(lively("bass", propagation="diagonal"), folder / "adapter").merge_and_unload()
    torch.testing.assert_close(merged(**BATCH).logits, adapted(**BATCH).logits, atol=1e-4, rtol=0)


def test_new_tokens_leave_the_old_logits_and_survive_saving(folder):
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=20, **sizes)).save_pretrained(
        folder / "bart"
    )
    for model in (lively("bass"), build_model("bass", folder / "bart")):
        before = model(**BATCH).logits
        model.resize_token_embeddings(23, mean_resizing=False)
        model.save_pretrained(folder / "wider")
        loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder / "wider")
        torch.testing.assert_close(loaded(**BATCH).logits[..., :20], before)
        assert loaded(**BATCH | {"labels": torch.full((3, 2), 22)}).loss.isfinite()


@pytest.mark.parametrize("init", ["model", "checkpoints/checkpoint-6"])
def test_training_goes_on_from_a_model_of_ours(init, finished, folder):
    still = load_experiment(TOY, {"model.init": str(finished / init), "training.new.base": 0, "training.steps": 1})
    train(still, finished / "dataset", folder / "again")
    torch.testing.assert_close(weights(folder / "again"), weights(finished))


def test_a_model_may_gain_a_graph_side_and_may_not_lose_it(dataset, tokenizer, folder):
    first = Summarizer.from_pretrained(train(TEXT_ONLY, dataset, folder / "first")).model
    with_graph = build_model("bass", folder / "first/model", max_tokens=600, graph_start="neutral")
    torch.testing.assert_close(with_graph(**BATCH).logits, first(**BATCH).logits, atol=1e-5, rtol=0)
    Summarizer(with_graph, tokenizer, variant="src").save_pretrained(folder / "graph")
    with refused("would lose"):
        build_model("rts2s", folder / "graph")
    other = load_experiment(TOY, {"model.init": str(folder / "graph"), "training.steps": 1})
    assert "input.variant = 'src', not 'ppr'" in warnings_of(train, other, dataset, folder / "other")


def test_running_out_of_memory_names_the_settings_to_lower(folder):
    with patch.object(model := lively("bass"), "encode", side_effect=torch.OutOfMemoryError("CUDA out of memory")):
        with refused("training.device_batch_size"):
            fit(model, INPUTS, folder / "full", replace(CONFIG, steps=1))
        with refused("lower --batch-size"):
            beam_search(model, INPUTS)


def test_on_a_simulated_device_nothing_is_left_on_the_cpu_and_little_is_waited_for():
    done = python(SUPPORT / "simulated_device.py")
    assert done.returncode == 0, done.stderr[-3000:]
