"""A small training run, as a process that can be killed: training_job.py FOLDER DROPOUT [MOMENT STEP].

The moment is step, saving, tidying, SIGTERM or SIGUSR1.
"""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from safetensors.torch import load_file
from transformers import TrainerCallback

from bass_nb.alignment import ModelInput
from bass_nb.runs.trainer import fit
from bass_nb.systems import build_model
from bass_nb.training import Schedule, TrainingConfig

STEPS = 10  # of four documents: an epoch of twelve ends every third step
CONFIG = TrainingConfig(STEPS, 4, new=Schedule(0.002, 2, 0.1), precision="fp32", device_batch_size=2, save_every=1)


def random_input(random, tokens, nodes):
    links = (random.random((nodes, nodes)) < 0.3) | np.eye(nodes, dtype=bool)
    ids, labels = random.integers(3, 20, tokens), random.integers(3, 20, random.integers(2, 9))
    return ModelInput(ids, random.random((nodes, tokens)) < 0.3, links | links.T, labels)


def start(dropout):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    model = build_model("bass", init="tiny", vocab_size=20, dropout=dropout, attention_dropout=dropout)
    return model, [random_input(random, 5 + i, 2 + i % 5) for i in range(12)]


def final_weights(folder):
    return load_file(Path(folder, f"checkpoint-{STEPS}/model.safetensors"))


def die_when(function, condition):
    def wrapped(*arguments, **options):
        if condition(*arguments):
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)

    return wrapped


class Signalling(TrainerCallback):
    """During a step, signals the last process and its loader's workers, from outside, as a cluster would."""

    def __init__(self, name, step):
        self.name, self.step = name, step

    def on_step_begin(self, args, state, control, **_):
        if state.global_step + 1 == self.step and args.process_index == args.world_size - 1:
            processes = " ".join(str(own.pid) for own in (*multiprocessing.active_children(), psutil.Process()))
            subprocess.run(f"kill -{self.name.removeprefix('SIG')} {processes}", shell=True, check=True)


if __name__ == "__main__":
    folder, dropout, moment, step, *_ = *sys.argv[1:], None, None
    model, inputs = start(float(dropout))
    if moment == "step":
        model.forward = die_when(model.forward, lambda: Path(folder, f"checkpoint-{step}/complete").exists())
    elif moment == "saving":  # the weights and the optimizer are written, the rest is not
        torch.save = die_when(torch.save, lambda _, path: f"checkpoint-{step}/scheduler" in str(path))
    elif moment == "tidying":
        shutil.rmtree = die_when(shutil.rmtree, lambda path: str(path).endswith(f"checkpoint-{step}"))
    config, callbacks = replace(CONFIG, validate_every=4), []
    if moment in ("SIGTERM", "SIGUSR1"):
        config, callbacks = replace(config, save_every=100, loader_workers=1), [Signalling(moment, int(step))]
    fit(model, inputs, folder, config, inputs[:3], callbacks)
