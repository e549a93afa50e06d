"""Run every system on a simulated GPU, which computes on the CPU and raises where tensors of two devices meet.

torch can have one such device and never forgets it, so this is a process of its own.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from fastcore.test import test_fail
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
from training_job import CONFIG, random_input

from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.models.edges import Edges
from bass_nb.models.long_inputs import node_means
from bass_nb.runs.probes import probe
from bass_nb.runs.trainer import collator
from bass_nb.systems import SYSTEMS, build_model
from bass_nb.training import make_optimizer

_setup_privateuseone_for_python_backend("simulated")
torch.simulated.get_amp_supported_dtype = lambda: [torch.bfloat16]
DEVICE, CPU = torch.device("simulated:0"), torch.device("cpu")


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
        return self.inner.tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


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
    batch = {name: tensor.to(device) for name, tensor in collator(model.config, device)(inputs).items()}
    optimizer, _ = make_optimizer(model, CONFIG)
    (loss := model.train()(**batch).loss).backward()
    optimizer.step()
    searched = beam_search(model.eval(), inputs, SearchConfig(3, 2, 14))
    generated = model.generate(**batch, num_beams=2, max_new_tokens=3).tolist()
    return loss.item(), [found.score for found in searched], probe(model, inputs), generated


def long_means(device):
    torch.manual_seed(0)
    return node_means((torch.rand(2, 3, 1100) < 0.01).to(device), torch.randn(2, 1100, 2).to(device)).tolist()


if __name__ == "__main__":
    cases = [*(partial(results, system) for system in SYSTEMS), partial(results, "bass", graph_layer="relational")]
    expected = {case: case(CPU) for case in (*cases, long_means)}
    with FromLists(), Factories():
        test_fail(lambda: torch.ones(2, device=DEVICE) + torch.ones(2), contains="two devices")
        for case, on_the_cpu in expected.items():
            torch.testing.assert_close(case(DEVICE), on_the_cpu, atol=1e-2, rtol=0)
