"""Check and time training and decoding on a GPU, with random weights and inputs. `make gpu-check` runs this."""

import argparse
import copy
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import TrainerCallback

from bass_nb import BassError, build_model
from bass_nb.alignment import ModelInput, collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.runs.trainer import collator, device_and_precision, fit
from bass_nb.support.devices import choose_device
from bass_nb.training import TrainingConfig


def random_inputs(count: int, most_tokens: int) -> list[ModelInput]:
    """Shaped like patents: most fill the input, with a node for every three or four tokens and a short summary."""
    random, inputs = np.random.default_rng(0), []
    for _ in range(count):
        tokens = min(most_tokens, random.integers(most_tokens // 2, 4 * most_tokens))
        nodes, written = int(tokens * random.uniform(0.25, 0.35)), int(most_tokens * random.uniform(0.08, 0.2))
        links = (random.random((nodes, nodes)) < 0.03) | np.eye(nodes, dtype=bool)
        ids, labels = (random.integers(3, 50_000, length) for length in (tokens, written))
        inputs.append(ModelInput(ids, random.random((nodes, tokens)) < 3 / tokens, links | links.T, labels))
    return inputs


def check_against_the_cpu(device: torch.device) -> None:
    on_cpu, inputs = build_model("bass", init="tiny"), random_inputs(4, 100)
    model = copy.deepcopy(on_cpu).to(device)
    batch = {name: tensor.to(device) for name, tensor in collator(model.config, device)(inputs).items()}
    torch.testing.assert_close(model(**batch).loss.cpu(), on_cpu(**collate(inputs)).loss, atol=1e-3, rtol=0)
    for search in (SearchConfig(max_tokens=12), SearchConfig(beams=1, max_tokens=12)):
        ours, theirs = ([found.score for found in beam_search(each, inputs, search)] for each in (model, on_cpu))
        np.testing.assert_allclose(ours, theirs, atol=1e-2)
    print("The loss and the search agree with the CPU's.")


class Clock(TrainerCallback):
    """Notes when each step ends, and stops before a checkpoint is written."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, args, state, control, **_) -> None:
        if args.device.type != "cpu":
            torch.accelerator.synchronize()
        self.times.append(time.perf_counter())
        control.should_save = False


def time_training(init: str, inputs: list[ModelInput], config: TrainingConfig) -> None:
    with TemporaryDirectory() as folder:
        fit(build_model("bass", init), inputs, folder, config, callbacks=[clock := Clock()])
    rate = config.batch_size / np.diff(clock.times[len(clock.times) // 2 - 1 :]).mean()
    hours = 300_000 * 48 / rate / 3600
    print(f"Training in {device_and_precision(config)[1]}: {rate:.0f} documents a second; {hours:.0f} h for a row.")


def time_decoding(init: str, inputs: list[ModelInput], device: torch.device, tokens: int) -> None:
    for kind in (torch.float32, torch.bfloat16):
        model = build_model("bass", init).to(device, kind)
        beam_search(model, inputs, SearchConfig(max_tokens=2))
        start = time.perf_counter()
        beam_search(model, inputs, SearchConfig(min_tokens=tokens, max_tokens=tokens))
        print(
            f"Decoding {tokens} tokens in {kind}: {len(inputs) / (time.perf_counter() - start):.1f} documents a second."
        )


def check_resuming(config: TrainingConfig) -> None:
    config, weights = replace(config, batch_size=4, steps=4, deterministic=True), []
    for stops in ([4], [2, 4]):
        with TemporaryDirectory() as folder:
            for steps in stops:
                torch.manual_seed(0)
                model = build_model("bass", init="tiny")
                fit(model, random_inputs(8, 100), Path(folder), replace(config, steps=steps))
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    print("With deterministic algorithms, a resumed run ends with exactly the same weights.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--batch", type=int, default=48, help="documents on the card at once; lower it if memory runs out"
    )
    parser.add_argument("--toy", action="store_true", help="a tiny model, to test this script")
    options = parser.parse_args()
    device = choose_device(options.device)
    init, tokens, steps = ("tiny", 32, 2) if options.toy else ("random", 1024, 60)
    config = TrainingConfig(steps, device=options.device, device_batch_size=options.batch, loader_workers=2)
    print(torch.cuda.get_device_name() if device.type == "cuda" else device, "with torch", torch.__version__)
    check_against_the_cpu(device)
    time_training(init, random_inputs(960, tokens), config)
    time_decoding(init, random_inputs(options.batch, tokens), device, tokens // 8)
    check_resuming(config)  # last, since it slows all that follows


if __name__ == "__main__":
    try:
        main()
    except BassError as error:
        raise SystemExit(f"Error: {error}") from None
