"""Run every system on a simulated GPU, which computes on the CPU and raises where tensors of two devices meet.

torch can have one such device and never forgets it, so this is a process of its own.
"""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from accelerate.utils import send_to_device
from fastcore.test import test_fail
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
from training_job import CONFIG, random_input
from transformers import TrainerCallback, TrainingArguments

from bass_nb.alignment import collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.models.edges import Edges
from bass_nb.models.long_inputs import node_means
from bass_nb.runs.probes import probe
from bass_nb.runs.trainer import fit
from bass_nb.runs.trainer_arguments import collator
from bass_nb.support.pretrained import load_tokenizer
from bass_nb.systems import SYSTEMS, build_model
from bass_nb.training import make_optimizer

_setup_privateuseone_for_python_backend("simulated")
torch.simulated.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE, CPU = torch.device("simulated:0"), torch.device("cpu")
TRAFFIC = Counter()  # the `copies` between the two, and the `waits` of the CPU for the device


READING = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal", "masked_select"}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        with torch.inference_mode(inner.is_inference()):
            wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        wrapper.inner = inner
        return wrapper

    def tolist(self):
        TRAFFIC.update(["copies", "waits"])
        return self.inner.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


def count_traffic(name, args, kwargs, is_on_device, target, strays):
    """A read makes the CPU wait, and so does a write that is not marked `non_blocking`."""
    flags = [*(value for value in args if isinstance(value, bool)), False]
    indices = (
        [own for own in args[1] if own is not None] if name.startswith("index") and isinstance(args[1], list) else []
    )
    if is_on_device and (target == CPU or name in READING or any(own.dtype == torch.bool for own in indices)):
        TRAFFIC.update(["copies", "waits"])
    elif target != CPU and (strays or any(not isinstance(own, OnDevice) for own in indices)):
        TRAFFIC.update(["copies"] + ["waits"] * (not kwargs.get("non_blocking", flags[0])))


def dispatch(operator, args, kwargs):
    given, name = tree_leaves((args, kwargs)), operator.__name__.split(".")[0]
    wrappers = {id(value.inner): value for value in given if isinstance(value, OnDevice)}
    # As on a GPU, a CPU tensor may be a scalar, one side of a copy, or the index into a tensor on the device.
    strays = [value for value in given if type(value) in (torch.Tensor, torch.nn.Parameter) and value.ndim]
    if name in ("index", "index_put_", "index_put") and isinstance(args[0], OnDevice):
        strays = [value for value in strays if not any(value is index for index in args[1])]
    if wrappers and strays and name not in ("copy_", "_has_compatible_shallow_copy_type"):
        raise RuntimeError(f"{operator} got tensors of two devices")
    target = next((value for value in given if isinstance(value, torch.device)), DEVICE if wrappers else CPU)
    if target.type == "meta":
        return operator(*args, **kwargs)

    count_traffic(name, args, kwargs, bool(wrappers), target, strays)

    def unwrapped(value):
        return value.inner if isinstance(value, OnDevice) else CPU if isinstance(value, torch.device) else value

    def wrapped(value):
        if (
            not isinstance(value, torch.Tensor)
            or target == CPU
            or any(value is stray for stray in strays if name != "to")
        ):
            return value
        return wrappers[id(value)] if id(value) in wrappers else OnDevice(value)

    return tree_map(wrapped, operator(*tree_map(unwrapped, args), **tree_map(unwrapped, kwargs)))


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class FromLists(TorchFunctionMode):
    """`torch.tensor` and an index that is a list both reach the device without passing the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnDevice):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part) if isinstance(part, list) else part for part in index)
            args = (args[0], index, *(torch.as_tensor(value).to(DEVICE, args[0].dtype) for value in args[2:]))
        return function(*args, **kwargs)


def results(system, device, **layers):
    """A training step, then a search, the probes and `generate`, on inputs of one window and of three."""
    torch.manual_seed(0)
    model = build_model(system, "tiny", vocab_size=20, window=8, dropout=0.0, attention_dropout=0.0, **layers)
    model.to(device)
    random = np.random.default_rng(0)
    inputs = [random_input(random, tokens, nodes) for tokens, nodes in ((6, 3), (20, 5))]
    inputs = [replace(item, edges=Edges(np.array([[1, 2]]), np.array(["obj"]))) for item in inputs]
    batch = send_to_device(collator(model.config, device)(inputs), device)
    optimizer, _ = make_optimizer(model, CONFIG)
    (loss := model.train()(**batch).loss).backward()
    optimizer.step()
    searched = beam_search(model.eval(), inputs, SearchConfig(3, 2, 14))
    generated = model.generate(**send_to_device(collate(inputs), device), num_beams=2, max_new_tokens=3).tolist()
    return loss.item(), [found.score for found in searched], probe(model, inputs), generated


def long_means(device):
    torch.manual_seed(0)
    return node_means((torch.rand(2, 3, 1100) < 0.01).to(device), torch.randn(2, 1100, 2).to(device)).tolist()


class Watching(TrainerCallback):
    def __init__(self):
        self.waits, self.at_once = [], None

    def on_step_end(self, args, state, control, **_):
        self.waits.append(TRAFFIC["waits"])
        self.at_once = args.per_device_train_batch_size


def trained(model, device=DEVICE, **changes):
    """Four steps of the real trainer, with a log after the first and the last."""
    random, watching = np.random.default_rng(0), Watching()
    edges = Edges(np.array([[1, 2]]), np.array(["obj"]))
    inputs = [replace(random_input(random, 6 + 3 * number, 4), edges=edges) for number in range(6)]
    inputs[0] = replace(inputs[0], labels=np.full(70, 3))
    config = replace(CONFIG, **{"steps": 4, "save_every": 4, "loader_workers": 0, "device_batch_size": None} | changes)

    def as_for_cuda(*given, accelerator_config, **options):
        return TrainingArguments(*given, accelerator_config={"non_blocking": True}, **options)

    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=str(device)),
        patch.object(TrainingArguments, "device", property(lambda self: self._setup_devices and device)),
        patch.multiple(
            "bass_nb.runs.trainer_arguments",
            choose_device=lambda _: torch.device(device.type),
            TrainingArguments=as_for_cuda,
        ),
        patch("transformers.Trainer._save_checkpoint"),  # safetensors cannot read this device
        patch("bass_nb.runs.trainer.seal"),
        patch("torch.accelerator.empty_cache"),
    ):
        fit(model, inputs, folder, config, callbacks=[watching])
    return watching


def toy(**settings):
    torch.manual_seed(0)
    return build_model("bass", "tiny", vocab_size=20, dropout=0.0, attention_dropout=0.0, **settings)


def check_no_wait_between_logs():
    for settings in ({}, {"graph_layer": "relational"}, {"window": 8}):
        waits = trained(toy(**settings), device_batch_size=2).waits
        assert waits[0] < waits[1] == waits[2] == waits[3], (settings, waits)


def check_a_small_card():
    def with_little_memory(_, inputs):
        if inputs[0].shape[:2].numel() > 256:  # four usual summaries, or two when one is long
            raise torch.OutOfMemoryError

    small, large = toy(), toy()
    small.decoder_output.register_forward_pre_hook(with_little_memory)
    test_fail(lambda: trained(small, device_batch_size=4), contains="Set training.device_batch_size to 2")
    assert (trained(small).at_once, trained(large).at_once) == (2, 4)
    for (name, ours), theirs in zip(small.named_parameters(), large.parameters(), strict=True):
        if "key.bias" not in name:
            torch.testing.assert_close(ours.detach().cpu(), theirs.detach().cpu(), atol=2e-5, rtol=0)


def check_divergence_is_found_at_the_next_log():
    model, calls = toy(), count(-1)  # the first is the trial of the worst batch
    model.decoder_output.register_forward_hook(lambda *given: given[2] * (torch.nan if next(calls) == 1 else 1))
    test_fail(lambda: trained(model), contains="loss is not finite at step 2")


def copies_for_a_token(**rules):
    """In a batch of eight documents, between the 10th and the 20th token."""
    tokenizer, random, copies = load_tokenizer("FacebookAI/roberta-base"), np.random.default_rng(0), []
    model, inputs = build_model("rts2s", "tiny").to(DEVICE), [random_input(random, 9, 2) for _ in range(8)]
    for tokens in (10, 20):
        TRAFFIC.clear()
        beam_search(model, inputs, SearchConfig(4, tokens, tokens, **rules), tokenizer=tokenizer)
        copies.append(TRAFFIC["copies"])
    return (copies[1] - copies[0]) / 10


if __name__ == "__main__":
    cases = [*(partial(results, system) for system in SYSTEMS), partial(results, "bass", graph_layer="relational")]
    expected = {case: case(CPU) for case in (*cases, long_means)}
    with FromLists(), Factories():
        test_fail(lambda: torch.ones(2, device=DEVICE) + torch.ones(2), contains="two devices")
        for case, on_the_cpu in expected.items():
            torch.testing.assert_close(case(DEVICE), on_the_cpu, atol=1e-2, rtol=0)
        check_no_wait_between_logs()
        check_a_small_card()
        check_divergence_is_found_at_the_next_log()
        for rules in ({}, {"spelling": True, "names": True}, {"spelling": True, "names": True, "block_words": 1}):
            print(rules, copies := copies_for_a_token(**rules))
            assert 0 < copies <= 12
