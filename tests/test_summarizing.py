"""Another's BART, the ways of reading, several documents, and going on from a run."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from unittest.mock import Mock, patch

import pytest
import torch
import transformers
from helpers import PATENTS, TOY, bass, refused, write_lines
from local_hub import local_hub
from safetensors.torch import load_file

from bass_nb import Summarizer, build_graph, build_model, explain, load_experiment, read_corpus, run, train
from bass_nb.fast.precision import choose_precision
from bass_nb.parsers.registry import PARSERS
from bass_nb.runs.bulk import summarize
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.summarizer import Summary
from bass_nb.support.pretrained import quietly

pytestmark = pytest.mark.slow
TEXTS = [document.text for document in read_corpus(PATENTS)]


def save_bart(folder, tokenizer, first=None):
    """A small BART with settings of its own. Returns what transformers writes with it."""
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    bart = transformers.BartForConditionalGeneration(
        transformers.BartConfig(**sizes, max_position_embeddings=64, init_std=0.4)
    )
    bart.final_logits_bias[0, 2] = 7  # so that summaries end at different lengths
    tokenizer.save_pretrained(folder)
    marks = {"decoder_start_token_id": 2, "eos_token_id": 2, "pad_token_id": 1, "forced_eos_token_id": 2}
    search = {"num_beams": 3, "min_length": 5, "max_length": 20, "length_penalty": 2.0, "early_stopping": True}
    bart.eval().generation_config = transformers.GenerationConfig(**marks, **search, forced_bos_token_id=first)
    with quietly():
        bart.save_pretrained(folder)
    theirs = bart.generate(**tokenizer(TEXTS[:6], truncation=True, max_length=64, return_tensors="pt"))
    return [text.strip() for text in tokenizer.batch_decode(theirs, skip_special_tokens=True)]


@pytest.fixture
def expected(folder, tokenizer):
    return save_bart(folder / "bart", tokenizer)


@pytest.mark.parametrize("first", [0, None])
def test_a_bart_writes_what_transformers_writes_and_starts_no_parser(first, folder, tokenizer):
    expected, PARSERS["fast"] = save_bart(folder, tokenizer, first), Mock(side_effect=AssertionError)
    summarizer = Summarizer.from_pretrained(str(folder), precision="fp32", read="opening")
    assert summarizer(TEXTS[:6], spelling=False, names=False) == expected


@pytest.fixture
def piped(expected, folder):
    return partial(bass, "summarize", "--model", folder / "bart", input=TEXTS[0])


def test_the_command_reads_standard_input_and_says_how_much_it_read(piped):
    row, words = json.loads(piped().stdout), len(TEXTS[0].split())
    assert row["id"] == "stdin" and 30 < row["words_read"] < 64 < row["words"] == words
    assert f"{row['words_read']} of {words} words" in piped("-").stderr
    assert piped(is_terminal=True).stdout.startswith(f"stdin (from {row['words_read']} of its {words} words)\n")
    assert json.loads(piped("--read", "windows").stdout)["words_read"] == words


def test_a_short_text_comes_back_as_it_is(piped):
    short = piped(input="Please water the plants.")
    assert (
        json.loads(short.stdout)["summary"] == "Please water the plants." and "too short to summarize" in short.stderr
    )


def test_a_cut_summary_ends_at_its_last_whole_sentence(piped, tokenizer, stand_in):
    with patch("bass_nb.summarizer.as_summary", return_value=Summary("It leaks. We will", finished=False)):
        done = piped("--max-tokens", "6")
        toy = Summarizer(build_model("bass", "tiny"), tokenizer, "slow")
        with patch("bass_nb.display.explanation.as_summary", return_value=Summary("It leaks. We will", finished=False)):
            assert toy(TEXTS[:1], max_tokens=6) == [explain(toy, TEXTS[0], max_tokens=6).summary.text] == ["It leaks."]
    assert json.loads(done.stdout)["summary"] == "It leaks." and "1 of 1 summaries reached 6 tokens" in done.stderr


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("Насос заменили.", "is mostly not")])
def test_an_error_names_standard_input(text, cause, piped):
    assert f"Error: standard input: the text {cause}" in piped(input=text).stderr


def test_a_saved_bart_keeps_its_weights_and_a_job_keeps_its_precision(expected, folder):
    narrow = Summarizer.from_pretrained(str(folder / "bart"))
    assert narrow.precision == choose_precision("auto", narrow.model.device) and narrow(TEXTS[:2]) == narrow(TEXTS[:2])
    narrow.save_pretrained(folder / "saved")
    again = Summarizer.from_pretrained(folder / "saved")
    assert again(TEXTS[:2]) == narrow(TEXTS[:2]) and (again.precision, again.whole_sentences) == (
        narrow.precision,
        True,
    )
    saved = Summarizer.from_pretrained(folder / "saved", precision="fp32", read="opening")
    assert saved(TEXTS[:6], spelling=False, names=False) == expected
    summarize([PATENTS / "test.jsonl"], saved, folder / "begun.jsonl")
    if narrow.precision != "fp32":
        saved.precision = narrow.precision
        with refused("precision"):
            summarize([PATENTS / "test.jsonl"], saved, folder / "begun.jsonl")


def test_a_wrong_model_file_or_precision_is_refused_before_torch_is_loaded(folder):
    (folder / "other").mkdir()
    (folder / "other/config.json").write_text('{"model_type": "t5"}')
    mistakes = {
        "no such file": ["nothing.txt"],
        "holds no saved summarizer": [PATENTS, "--model", folder / "nothing"],
        "is a t5 model": [PATENTS, "--model", folder / "other"],
        "HF_HUB_OFFLINE is set": [PATENTS, "--model", "nobody/nothing"],
        "Did you mean 'int8'": [PATENTS, "--precision", "INT8"],
    }
    for message, arguments in mistakes.items():
        command = [sys.executable, "-X", "importtime", "-m", "bass_nb", "summarize", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        assert done.returncode == 1 and message in done.stderr and "torch" not in done.stderr, done.stderr[-300:]


IN_8_BITS = """
import torch
from bass_nb.fast.int8 import int8_layers
from bass_nb.fast.precision import choose_precision
torch.manual_seed(0)
weight, states = torch.randn(64, 512).sign(), torch.randn(100, 512).sign()
for rows in (5, 100) if choose_precision("auto", weight.device) == "int8" else ():
    found = int8_layers()(weight, torch.zeros(64))(states[:rows])
    torch.testing.assert_close(found, states[:rows] @ weight.T, atol=0.01, rtol=0)
"""


def test_8_bit_products_do_not_overflow_on_avx2():
    confined = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2"}
    assert subprocess.run([sys.executable, "-c", IN_8_BITS], env=confined).returncode == 0


@pytest.mark.parametrize(("read", "tokens"), [("opening", 128), ("central", 192), ("windows", 700)])
def test_several_documents_are_one_input_with_one_graph(read, tokens, folder, stand_in):
    for split, count in {"train": 4, "test": 2}.items():
        clusters = [
            [f"Source {n}{part} reports. {TEXTS[count + n]} {TEXTS[12 + n]}" for part in "ABC"] for n in range(count)
        ]
        records = [
            {"documents": parts} if n % 2 else {"document": " ||||| ".join(parts)} for n, parts in enumerate(clusters)
        ]
        write_lines(folder / f"clusters/{split}.jsonl", [record | {"summary": "A report."} for record in records])

    changes = {
        "input": {"read": read, "max_tokens": tokens, "parser": "slow"},
        "training": {"steps": 1, "batch_size": 2},
    }
    assert run(load_experiment(TOY, changes), folder / "clusters", folder / read, workers=1)["documents"] == 2
    summarizer = Summarizer.from_pretrained(folder / read / "model")
    rows = list(map(json.loads, (folder / read / "summaries.jsonl").read_text().splitlines()))
    stored = PreparedDataset(folder / read / "dataset").split("test")
    for item, row, document in zip(stored, rows, read_corpus(folder / "clusters", split="test"), strict=True):
        assert row["words"] == len(document.text.split()) and "|" not in summarizer.tokenizer.decode(item.input_ids)
        with patch("bass_nb.alignment.build_graph", wraps=build_graph) as building:
            found = explain(summarizer, document)
        assert building.call_count == 1
        assert (found.summary.text, found.words_read, len(found.nodes)) == (
            row["summary"],
            row["words_read"],
            len(item.adjacency),
        )
        shares = [len(part.split()) for part in found.graph.graph["text"].split("\x1c")]
        assert len(shares) == 3 and min(shares) > 0.8 * max(shares)
        assert max(len(phrases) for _, phrases in found.graph.nodes(data="phrases")) >= 3
    assert read != "windows" or summarizer.model.config.window == 512 < max(stored.lengths)


def test_more_steps_continue_a_finished_run_and_keep_its_results(finished, folder):
    longer = load_experiment(TOY, {"training.steps": 9})
    assert run(longer, PATENTS, folder / "run")["settings"]["training"]["steps"] == 9
    straight = train(longer, folder / "run/dataset", folder / "straight")
    weights = [load_file(path / "model.safetensors") for path in (folder / "run/model", straight)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert {"model", "scores.json", "report.html"} <= {path.name for path in (folder / "run/step-6").iterdir()}

    from_checkpoint = Summarizer.from_pretrained(folder / "run/checkpoints/checkpoint-6")
    assert from_checkpoint(TEXTS[:2]) == Summarizer.from_pretrained(folder / "run/step-6/model")(TEXTS[:2])


def test_validation_reports_rouge_and_the_run_ends_with_the_best_weights(dataset, folder):
    changes = {"learning_rate": 0.5, "validate_rouge": True, "keep_best": "loss", "validate_every": 1, "steps": 4}
    best = train(load_experiment(TOY, {"training": changes}), dataset, folder / "best")
    validations = [
        entry for entry in json.loads((folder / "best/losses.json").read_text())["losses"] if "eval_loss" in entry
    ]
    assert all("eval_rouge2" in entry for entry in validations)
    lowest = min(validations, key=lambda entry: entry["eval_loss"])
    again = load_experiment(TOY, {"training": {"learning_rate": 0.5, "steps": lowest["step"]}})
    weights = [load_file(path / "model.safetensors") for path in (best, train(again, dataset, folder / "until"))]
    assert lowest["step"] < 4
    torch.testing.assert_close(*weights, atol=0, rtol=0)


THROUGH_THE_HUB = """
import sys, bass_nb
from transformers import AutoModel, AutoModelForSeq2SeqLM
assert {type(auto.from_pretrained(sys.argv[1])).__name__ for auto in (AutoModelForSeq2SeqLM, AutoModel)} == {"Bass"}
saved = bass_nb.Summarizer.from_pretrained(sys.argv[1], parser="none")
saved.push_to_hub("me/valves", token="hf_stand_in", private=False)
loaded = bass_nb.Summarizer.from_pretrained("me/valves")
assert loaded(["A valve."], min_words=0) == saved(["A valve."], min_words=0)
assert loaded.trained_on == saved.trained_on | {"data": None}
"""


def test_auto_model_opens_a_saved_model_which_then_goes_to_the_hub_and_back(finished, folder):
    Summarizer.from_pretrained(finished / "model", parser="none").save_pretrained(folder / "plain")
    with local_hub() as (address, files):
        environment = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(folder / "home"), "HF_HUB_DISABLE_XET": "1"}
        done = subprocess.run(
            [sys.executable, "-c", THROUGH_THE_HUB, folder / "plain"], env=environment, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert b"pipeline_tag: summarization" in files["README.md"] and b"patents" not in files["README.md"]


def test_a_card_of_the_users_own_is_kept(finished):
    (finished / "model/README.md").write_text("My own card.")
    Summarizer.from_pretrained(finished / "model").save_pretrained(finished / "model")
    assert (finished / "model/README.md").read_text() == "My own card."


def test_a_model_without_its_training_texts_marks_its_scores_as_unchecked(finished, folder):
    pushed = shutil.copytree(finished / "model", folder / "hub/model")
    (pushed / "training_texts.safetensors").unlink()  # the file that is never uploaded
    learnt = shutil.copy(PATENTS / "train.jsonl", folder / "news.jsonl")
    summarize([learnt], Summarizer.from_pretrained(pushed), folder / "pushed.jsonl")
    assert "(unchecked)" in bass("score", folder / "pushed.jsonl").stdout
    assert "unchecked" not in bass("score", finished / "summaries.jsonl").stdout


@pytest.mark.parametrize("preset", ["demo", "laptop", "ablation"])
def test_the_presets_for_users_block_words_and_those_of_the_study_block_tokens(preset):
    assert load_experiment(preset).search.block_words == 3 and load_experiment("study-ppr").search.block_words is None
