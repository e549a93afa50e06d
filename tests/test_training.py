"""Killing, resuming, several processes, and divergence."""

import json
import shutil
import signal
from dataclasses import replace

import pytest
import torch
from helpers import PATENTS, SUPPORT, TORCHRUN, python, refused
from safetensors.torch import load_file
from training_job import CONFIG, final_weights, start

from bass_nb import Summarizer, build_model, load_experiment, prepare
from bass_nb.runs.checkpoints import complete_checkpoints
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.trainer import fit
from bass_nb.scoring.metrics import rouge

pytestmark = pytest.mark.slow


def job(*arguments, launcher=()):
    return python(*launcher, SUPPORT / "training_job.py", *arguments)


@pytest.fixture
def trained(folder):
    def trained(name, dropout, **changes):
        model, inputs = start(dropout)
        losses = fit(model, inputs, folder / name, replace(CONFIG, **changes), inputs[:3])
        return final_weights(folder / name), losses

    return trained


def assert_same(ours, theirs):
    """A key's bias is left out: its true gradient is zero, so Adam follows rounding noise there, to no effect."""
    ours, theirs = ({name: w for name, w in weights.items() if "key.bias" not in name} for weights in (ours, theirs))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=0)


def test_a_run_that_is_killed_four_times_ends_with_the_same_weights(trained, folder):
    """At an epoch's end, inside the second epoch, halfway through a checkpoint, and while it removes an old one."""
    for moment, step, latest in [("step", 3, 3), ("step", 5, 5), ("saving", 7, 6), ("tidying", 7, 9)]:
        killed = job(folder / "killed", 0.1, moment, step)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert complete_checkpoints(folder / "killed")[-1].name == f"checkpoint-{latest}"
    resumed, _ = trained("killed", 0.1, validate_every=4)
    undisturbed, losses = trained("undisturbed", 0.1)
    torch.testing.assert_close(resumed, undisturbed, atol=0, rtol=0)
    assert len(list((folder / "killed").glob("checkpoint-*"))) == 2 and "eval_loss" in losses[-1]
    assert trained("undisturbed", 0.1)[1] == losses  # killed after its last checkpoint


def test_two_processes_equal_one(trained, folder):
    pair = job(folder / "pair", 0, launcher=TORCHRUN)
    assert pair.returncode == 0, pair.stderr

    single, _ = trained("single", 0)
    assert (single["decoder_output.bias"].abs() > 1e-3).any()
    assert_same(final_weights(folder / "pair"), single)


def test_accumulation_and_gradient_checkpointing_change_nothing(trained):
    assert_same(trained("whole", 0, device_batch_size=4)[0], trained("in parts", 0)[0])
    assert_same(trained("recomputed", 0.1, gradient_checkpointing=True)[0], trained("kept", 0.1)[0])


COUNTING = """
import os, sys
from bass_nb import load_experiment, summarizer, train
search = summarizer.beam_search
summarizer.beam_search = lambda *given: print("rank", os.environ["RANK"], "decodes", len(given[1])) or search(*given)
toy = load_experiment("smoke", {"training": {"steps": 1, "validate_rouge": True}})
train(toy, *sys.argv[1:])
"""


def test_two_processes_share_the_validation_documents_and_get_the_rouge_of_one(folder):
    toy = load_experiment("smoke", {"training": {"steps": 1, "validate_rouge": True}})
    prepare(PATENTS, folder / "data", toy.reading, workers=1)
    (program := folder / "counting.py").write_text(COUNTING)
    pair = python(*TORCHRUN, program, folder / "data", folder / "shared")
    assert sorted(pair.stdout.splitlines()) == ["rank 0 decodes 1", "rank 1 decodes 1"], pair.stderr

    summarizer, validation = (
        Summarizer.from_pretrained(folder / "shared/model"),
        PreparedDataset(folder / "data").split("validation"),
    )
    alone = [
        rouge(ours.text, validation.document(n).summary)["rouge1"]
        for n, ours in enumerate(summarizer.decode(validation))
    ]
    assert json.loads((folder / "shared/losses.json").read_text())["losses"][-1]["eval_rouge1"] == sum(alone) / 2


def test_mixed_precision_trains_and_tensorboard_gets_the_losses(trained, folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    _, losses = trained("bf16", 0.1, precision="bf16", report_to="tensorboard", log_every=1)
    (events,) = (folder / "bf16").rglob("events.out.*")
    logged = [event.value for event in EventAccumulator(str(events)).Reload().Scalars("train/loss")]
    torch.testing.assert_close(logged, [entry["loss"] for entry in losses if "loss" in entry], atol=1e-4, rtol=0)
    with refused("Did you mean 'tensorboard'?"):
        trained("typo", 0, report_to="tensorbord")


@pytest.mark.parametrize(
    ("name", "message"), [("loss", "loss is not finite at step 5"), ("gradient", "weights are not finite after step 5")]
)
def test_a_diverged_run_stops_and_keeps_its_last_good_checkpoint(name, message, folder):
    model, inputs = start(0)

    def poison(value, after=folder / name / "checkpoint-4/complete"):
        return value * torch.nan if after.exists() else value

    if name == "loss":
        model.decoder_output.register_forward_hook(lambda module, inputs, output: poison(output))
    else:
        model.decoder_output.bias.register_hook(poison)
    with refused(message):
        fit(model, inputs, folder / name, CONFIG)
    kept = complete_checkpoints(folder / name)[-1]
    assert kept.name == "checkpoint-4" and all(
        w.isfinite().all() for w in load_file(kept / "model.safetensors").values()
    )


def test_fit_leaves_its_split_as_it_was(dataset, folder):
    split = PreparedDataset(dataset).split("train")
    fit(build_model("bass", "tiny"), split, folder / "out", replace(CONFIG, steps=1))
    shutil.rmtree(dataset / "train")
    with refused("is missing"):  # so it was not taken into memory
        split[0]
