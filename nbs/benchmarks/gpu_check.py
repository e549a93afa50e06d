"""Check and time, on your GPU, what the study's training runs. `make gpu-check` runs this.

The weights and the documents are random, so it needs no network, no Java and no pretrained model.
"""

import argparse
import copy
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from bass_nb import BassError, build_model, load_experiment
from bass_nb.alignment import ModelInput, collate
from bass_nb.data.corpus import Document
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.model import Bass
from bass_nb.models.edges import Edges
from bass_nb.runs.dataset import Split, to_row, write_rows
from bass_nb.runs.trainer import fit
from bass_nb.runs.trainer_arguments import collator, loader_workers, resolved_precision
from bass_nb.runs.worst_batch import worst_input
from bass_nb.support.devices import choose_device
from bass_nb.support.formats import Record, versioned
from bass_nb.support.provenance import own_commit
from bass_nb.training import Schedule, TrainingConfig

STUDY = load_experiment("study-ppr").training
VOCABULARY, NO_DROPOUT = 1000, {"dropout": 0.0, "attention_dropout": 0.0}


def random_inputs(count: int, most_tokens: int) -> list[ModelInput]:
    """Shaped like patents: most fill the input, with a node for every three or four tokens and a short summary."""
    random, inputs = np.random.default_rng(0), []
    for _ in range(count):
        tokens = min(most_tokens, random.integers(most_tokens // 2, 4 * most_tokens))
        nodes, written = int(tokens * random.uniform(0.25, 0.35)), int(most_tokens * random.uniform(0.08, 0.2))
        ends = np.column_stack([np.arange(1, nodes - 1), np.arange(2, nodes)])
        links = (random.random((nodes, nodes)) < 0.015) | np.eye(nodes, dtype=bool) | np.eye(nodes, k=1, dtype=bool)
        ids, labels = (random.integers(3, VOCABULARY, length) for length in (tokens, written))
        edges = Edges(ends, random.choice(["nsubj", "obj"], len(ends)).astype(object))
        inputs.append(ModelInput(ids, random.random((nodes, tokens)) < 3 / tokens, links | links.T, labels, edges))
    return inputs


def stored_split(folder: Path, tokens: int) -> Split:
    """20,000 documents on the disk, which at full size is too many to be taken into memory."""
    usual, rare = folder / "000000.parquet", folder / "000001.parquet"
    inputs, document = random_inputs(100, tokens), Document("id", "A text.", "A summary.")
    write_rows(usual, [to_row(document, item) for item in inputs])
    write_rows(rare, [to_row(document, replace(inputs[0], labels=np.full(tokens, 3)))])  # the longest summary allowed
    return Split([usual] * 200 + [rare], with_edges=False)


def loss_and_gradient(model: Bass, batch: dict, in_bfloat16: bool) -> tuple[float, torch.Tensor]:
    batch = {name: own.to(model.device) if torch.is_tensor(own) else own for name, own in batch.items()}
    with torch.autocast(model.device.type, torch.bfloat16, enabled=in_bfloat16):
        loss = model.train()(**batch).loss
    loss.backward()
    return loss.item(), torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()]).double()


def check_gradients(init: str, tokens: int, device: torch.device) -> Record:
    """The device, in the precision that it trains in, against the CPU in float32."""
    kinds = {"bass": {}, "relational": {"graph_layer": "relational"}, "windows": {"window": tokens // 3}}
    inputs, found = [*random_inputs(1, tokens), *random_inputs(1, tokens * 2 // 3)], {}
    in_bfloat16 = resolved_precision(replace(STUDY, device=device.type)) == "bf16"
    for kind, settings in kinds.items():
        torch.manual_seed(0)
        on_cpu = build_model("bass", init, tokens, **NO_DROPOUT, **settings)
        model = copy.deepcopy(on_cpu).to(device)
        loss, gradient = loss_and_gradient(model, collator(model.config, device)(inputs), in_bfloat16)
        true_loss, true_gradient = loss_and_gradient(on_cpu, collate(inputs), False)
        errors = abs(loss / true_loss - 1), ((gradient - true_gradient).norm() / true_gradient.norm()).item()
        print(f"{kind}: the loss differs from the CPU's by {errors[0]:.2%}, and the gradient by {errors[1]:.1%}.")
        if not (errors[0] < 0.01 and errors[1] < 0.1):
            raise BassError(f"For {kind}, that is more than rounding explains.")
        found[kind] = dict(zip(("loss", "gradient"), errors, strict=True))
    return found


def check_search(device: torch.device) -> None:
    on_cpu, inputs = build_model("bass", init="tiny", vocab_size=VOCABULARY), random_inputs(4, 100)
    model = copy.deepcopy(on_cpu).to(device)
    for search in (SearchConfig(max_tokens=12), SearchConfig(beams=1, max_tokens=12)):
        ours, theirs = ([found.score for found in beam_search(each, inputs, search)] for each in (model, on_cpu))
        np.testing.assert_allclose(ours, theirs, atol=1e-2)
    print("The search agrees with the CPU's.")


class Clock(transformers.TrainerCallback):
    """Times the second half of the steps. It waits for the device only twice, and lets no checkpoint be written."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.at_once = 0

    def on_step_end(self, args, state, control, **_) -> None:
        if state.global_step in (state.max_steps // 2, state.max_steps):
            if args.device.type != "cpu":
                torch.accelerator.synchronize()
            self.times.append(time.perf_counter())
        self.at_once, control.should_save = args.per_device_train_batch_size, False


def timed_training(init: str, inputs: Split | list[ModelInput], config: TrainingConfig) -> Record:
    on_cuda, clock = choose_device(config.device).type == "cuda", Clock()
    if on_cuda:
        clock.on_train_begin = lambda *_, **__: torch.cuda.reset_peak_memory_stats()  # after the trials of batch sizes
    with TemporaryDirectory() as folder:
        fit(build_model("bass", init), inputs, folder, config, callbacks=[clock])
    return {
        "documents at once": clock.at_once,
        "documents a second": config.batch_size * (config.steps // 2) / (clock.times[1] - clock.times[0]),
        "peak GiB": torch.cuda.max_memory_allocated() / 2**30 if on_cuda else None,
    }


def decoding_rates(init: str, inputs: list[ModelInput], device: torch.device, tokens: int) -> Record:
    rates = {}
    for name, kind in {"fp32": torch.float32, "bf16": torch.bfloat16}.items():
        model = build_model("bass", init).to(device, kind)
        beam_search(model, inputs, SearchConfig(max_tokens=2))
        start = time.perf_counter()
        beam_search(model, inputs, SearchConfig(min_tokens=tokens, max_tokens=tokens))
        rates[name] = len(inputs) / (time.perf_counter() - start)
        print(f"Decoding {tokens} tokens in {name}: {rates[name]:.1f} documents a second.")
    return rates


def toy_training(folder: Path, device: str, steps: int = 4, **changes: object) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    dropout = {} if changes.get("deterministic") else NO_DROPOUT
    model = build_model("bass", "tiny", vocab_size=VOCABULARY, **dropout)
    config = TrainingConfig(steps, 4, new=Schedule(0.002, 2, 0.1), device=device, **changes)
    fit(model, random_inputs(8, 100), folder, config)
    return model.state_dict()


def check_two_processes(folder: Path, device: torch.device) -> str:
    """Two processes must learn what one does. On CUDA they speak over NCCL."""
    if device.type != "cpu" and torch.accelerator.device_count() < 2:
        return "not run, for there is one card"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, "--nproc-per-node=2", __file__, f"--device={device.type}", f"--as-one-of-two={folder}/two"]
    if subprocess.run(command, timeout=600).returncode:
        raise BassError("A training in two processes failed, as shown above.")
    alone = toy_training(folder / "one", device.type, precision="fp32")
    for name, weight in load_file(folder / "two/checkpoint-4/model.safetensors").items():
        if "key.bias" not in name:  # whose true gradient is zero, so Adam follows rounding there
            torch.testing.assert_close(weight, alone[name].cpu(), atol=2e-4, rtol=0)
    return "the same weights as one"


def check_resuming(folder: Path, device: str) -> None:
    toy_training(folder / "stopped", device, 2, deterministic=True)
    weights = [toy_training(folder / name, device, deterministic=True) for name in ("stopped", "undisturbed")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    print("With deterministic algorithms, a resumed run ends with exactly the same weights.")


def check(folder: Path, options: argparse.Namespace) -> Record:
    device = choose_device(options.device)
    init, tokens, steps = ("tiny", 32, 2) if options.toy else ("random", 1024, 60)
    config = replace(STUDY, steps=steps, device=options.device, device_batch_size=options.batch)
    record = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else str(device),
        "libraries": {"torch": torch.__version__, "cuda": torch.version.cuda, "transformers": transformers.__version__},
        "commit": own_commit(),
        "toy": options.toy,
        "precision": resolved_precision(config),
        "loader workers": loader_workers(config, device),
    }
    print(f"{record['device']} in {record['precision']}, with torch {torch.__version__}")
    record["relative errors"] = check_gradients(init, tokens, device)
    check_search(device)
    record["training"] = usual = timed_training(init, split := stored_split(folder, tokens), config)
    record["worst batch"] = timed_training(init, [worst_input(split)], replace(config, steps=2))
    record["hours for a row"] = STUDY.steps * STUDY.batch_size / usual["documents a second"] / 3600
    record["decoding, documents a second"] = decoding_rates(init, random_inputs(16, tokens), device, tokens // 8)
    record["two processes"] = check_two_processes(folder, device)
    check_resuming(folder, options.device)  # last, since it slows all that follows
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, help="documents on the card at once; by default as many as fit")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"), help="where the record goes")
    parser.add_argument("--toy", action="store_true", help="a tiny model, to test this script")
    parser.add_argument("--as-one-of-two", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_one_of_two:
        toy_training(options.as_one_of_two, options.device, precision="fp32")
        return
    with TemporaryDirectory() as folder:
        record = check(Path(folder), options)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(versioned("results", record), indent=1) + "\n")
    usual, worst = record["training"], record["worst batch"]
    print(f"Two processes: {record['two processes']}.")
    if usual["peak GiB"]:
        print(f"Peak memory: {usual['peak GiB']:.1f} GiB, and {worst['peak GiB']:.1f} GiB for the worst batch.")
    print(f"Training: {usual['documents a second']:.0f} documents a second, {usual['documents at once']} at once.")
    print(f"A row of Table 2 would take {record['hours for a row']:.0f} hours. Please send us {options.out}.")


if __name__ == "__main__":
    try:
        main()
    except BassError as error:
        raise SystemExit(f"Error: {error}") from None
