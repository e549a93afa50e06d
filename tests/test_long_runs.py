"""What a training of days needs: signals, other settings on resuming, and the study's table from one file."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import torch
from helpers import PATENTS, ROOT, SUPPORT, TEXT_ONLY, TORCHRUN, TOY, all_gone, python, refused, wait_until
from training_job import CONFIG, final_weights, start
from transformers import RobertaConfig, RobertaForMaskedLM

from bass_nb import Summarizer, ablate, load_experiment, train
from bass_nb.runs import shards
from bass_nb.runs.ablation_results import ablation_tables
from bass_nb.runs.checkpoints import complete_checkpoints, step_of
from bass_nb.runs.comparisons import Comparison, load_comparison
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.leakage import training_keys
from bass_nb.runs.trainer import fit
from bass_nb.runs.trainer_arguments import loader_workers
from bass_nb.scoring import bertscore
from bass_nb.scoring.metrics import METRICS
from bass_nb.support.devices import choose_device

pytestmark = pytest.mark.slow


def saved_steps(folder):
    return list(map(step_of, complete_checkpoints(folder)))


def test_a_resumed_run_logs_validates_and_saves_at_its_new_intervals(folder):
    model, inputs = start(0)
    rarely = replace(CONFIG, steps=2, save_every=100, validate_every=100, log_every=100, keep_checkpoints=9)
    fit(model, inputs, folder, rarely, inputs[:3])
    losses = fit(
        model, inputs, folder, replace(rarely, steps=7, save_every=3, validate_every=4, log_every=5), inputs[:3]
    )
    assert saved_steps(folder) == [2, 3, 6, 7]
    assert [own["step"] for own in losses if "loss" in own] == [1, 2, 5, 7]
    assert [own["step"] for own in losses if "eval_loss" in own] == [2, 4, 7]


def test_a_signal_saves_at_once_and_the_run_then_ends_with_the_same_weights(folder):
    for name, step in (("SIGTERM", 3), ("SIGUSR1", 5)):
        stopped = python(SUPPORT / "training_job.py", folder / "stopped", 0.1, name, step)
        assert stopped.returncode == 1 and f"saved at step {step}" in stopped.stderr, stopped.stderr
        assert saved_steps(folder / "stopped")[-1] == step
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR1)]
    for name in ("stopped", "undisturbed"):
        fit(*start(0.1), folder / name, CONFIG)
    torch.testing.assert_close(final_weights(folder / "stopped"), final_weights(folder / "undisturbed"), atol=0, rtol=0)
    assert handlers == [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR1)]


def test_a_signal_to_one_of_two_processes_saves_both(folder):
    stopped = python(*TORCHRUN, SUPPORT / "training_job.py", folder, 0, "SIGTERM", 3)
    assert "saved at step 3" in stopped.stderr and saved_steps(folder) == [3], stopped.stderr
    assert len(list(folder.glob("checkpoint-3/rng_state_*"))) == 2


TWO_JOBS = """
import os, sys
from bass_nb import ablate, load_experiment
from bass_nb.runs.comparisons import Comparison
slowly = dict.fromkeys(["steps", "save_every", "validate_every"], 3000)
slowly |= {"loader_workers": 1, "report_to": "tensorboard"}
print(os.getpid(), flush=True)
recipe = load_experiment("smoke", {"model.system": "rts2s", "training": slowly})
ablate(Comparison(recipe, {"text": {}}, [0, 1]), sys.argv[1], sys.argv[2], only=["text"], workers=1, jobs=2)
"""


def test_the_jobs_of_a_comparison_save_when_it_is_terminated(folder):
    command = [sys.executable, "-S", SUPPORT / "warm.py", "-c", TWO_JOBS, PATENTS, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        parent = psutil.Process(int(job.stdout.readline()))
        wait_until(lambda: job.poll() is not None or len(list(folder.rglob("events.out.*"))) == 2)
        workers = parent.children(recursive=True)
        parent.terminate()
        try:
            all_gone(workers)
        finally:
            for worker in filter(psutil.Process.is_running, workers):
                worker.kill()
    assert all(0 < saved_steps(folder / f"text-seed-{seed}/checkpoints")[0] < 3000 for seed in (0, 1))


def test_a_job_that_dies_is_blamed_on_jobs(folder):
    parent = os.getpid()
    METRICS["fatal"] = lambda *_: os._exit(1) if os.getpid() != parent else 0
    with refused("fewer --jobs"):
        recipe = load_experiment(TEXT_ONLY, {"training.steps": 1})
        ablate(Comparison(recipe, {"text": {}}, [0, 1]), PATENTS, folder, only=["text"], workers=1, jobs=2)


def test_a_checkpoint_with_the_scaler_of_fp16_resumes_without_it(folder):
    model, inputs = start(0)
    fit(model, inputs, folder, replace(CONFIG, steps=1))
    torch.save({"scale": 65536.0}, folder / "checkpoint-1/scaler.pt")
    fit(model, inputs, folder, replace(CONFIG, steps=2))
    assert saved_steps(folder) == [1, 2]


def test_training_hashes_no_text_and_gets_the_hashes_of_an_earlier_release(dataset, folder):
    with patch.object(shards, "text_key", side_effect=AssertionError):
        keys = Summarizer.from_pretrained(train(TOY, dataset, folder / "run")).training_keys
    for path in dataset.glob("work/outcomes/*.json"):
        path.write_text(json.dumps({name: own for name, own in json.loads(path.read_text()).items() if name != "keys"}))
    assert len(keys) == 18 and np.array_equal(keys, training_keys(PreparedDataset(dataset)))


@pytest.mark.parametrize(("cores", "cards", "workers"), [(16, 1, 4), (16, 4, 3), (2, 2, 1)])
def test_a_gpu_gets_loaders_as_its_cores_allow(cores, cards, workers):
    config = load_experiment("study-ppr").training
    with patch("loky.cpu_count", return_value=cores), patch.dict(os.environ, LOCAL_WORLD_SIZE=str(cards)):
        assert [loader_workers(config, torch.device(name)) for name in ("cuda", "cpu")] == [workers, 0]
    assert loader_workers(replace(config, loader_workers=0), torch.device("cuda")) == 0


def test_a_card_that_is_too_old_for_torch_is_named():
    card = {"get_arch_list": lambda: ["sm_75", "sm_90a", "compute_120"], "get_device_name": lambda _: "Tesla V100"}
    with (
        patch.multiple(torch.accelerator, current_accelerator=lambda **_: torch.device("cuda"), device_count=lambda: 1),
        patch.multiple(torch.cuda, **card),
        patch.object(torch.version, "cuda", "13.0"),
    ):
        for name in ("auto", "cuda"):
            with patch.object(torch.cuda, "get_device_capability", return_value=(7, 0)), refused("V100 is too old"):
                choose_device(name)
            with patch.object(torch.cuda, "get_device_capability", return_value=(8, 6)):
                assert choose_device(name).type == "cuda"
        assert choose_device("cpu").type == "cpu"


def test_the_studys_arms_are_its_presets():
    for run in load_comparison(ROOT / "experiments/study.toml").runs():
        assert run.experiment == load_experiment(f"study-{run.arm}", {"corpus.validation_documents": 2000})


def test_the_studys_table_runs_at_toy_size_beside_the_published_scores(folder, tokenizer):
    shape = RobertaConfig(hidden_size=4, num_hidden_layers=24, num_attention_heads=1, intermediate_size=4)
    shape.max_position_embeddings = 514
    RobertaForMaskedLM(shape).save_pretrained(folder / "scorer")
    tokenizer.save_pretrained(folder / "scorer")
    os.environ["BASS_BERTSCORE"] = str(folder / "scorer")

    small = {"model.init": "tiny", "input": {"parser": "fast", "max_tokens": 48}, "search.max_tokens": 3}
    small["training"] = {"steps": 1, "batch_size": 2, "device": "cpu"}
    study = load_comparison(ROOT / "experiments/study.toml", small)
    study = replace(study, arms=study.arms | {"src-600k": {"input.variant": "src", "training.steps": 2}})
    with patch("bass_nb.support.devices.choose_device", wraps=choose_device) as chosen:
        found = ablate(study, PATENTS, folder / "study", only=list(study.arms), workers=1)
    bertscore.load_scorer.cache_clear()
    assert {call.args[0] for call in chosen.call_args_list} == {"cpu"}

    table = ablation_tables(found)["published"].to_frame()
    assert table.loc["src, published", "R-1"] == 40.52 and table.loc["ppr, published", "BERTScore"] == 16.51
    assert table.loc[[f"{arm}, ours" for arm in study.arms], "BERTScore"].notna().all() and len(study.arms) == 5
    assert "src-600k, published" in (folder / "study/report.html").read_text()
    with refused("published arm"):
        load_comparison(replace(study, published={"scr": {"rouge1": 1.0}}))
