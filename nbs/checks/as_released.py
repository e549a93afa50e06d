"""Describe the `bass_nb` on the path, and store runs with it: as_released.py CORPUS. Only released paths are used."""

import hashlib
import importlib
import inspect
import json
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import typer

import bass_nb

ABLATION = {"input.parser": "none", "training.steps": 2, "search.max_tokens": 4}


def default_of(value):
    """Only plain defaults are compared: a dataclass may gain fields."""
    return repr(value) if isinstance(value, bool | int | float | str | None) else "optional"


def parameters_of(function):
    def default(parameter):
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        return "required" if parameter.default is parameter.empty and not is_variadic else default_of(parameter.default)

    return [[name, found.kind.name, default(found)] for name, found in inspect.signature(function).parameters.items()]


def describe(value):
    """What a program could rely on: a table's keys, a function's parameters, a class's members."""
    if isinstance(value, dict):
        return {"keys": list(value)}
    if inspect.isclass(value):
        ours = (name for kind in value.__mro__ if kind.__module__.startswith("bass_nb") for name in vars(kind))
        own = [name for name in ours if not name.startswith("_") or name in ("__call__", "__init__", "__new__")]
        return {"members": {name: describe_member(getattr(value, name)) for name in own}}
    return describe_member(value)


def describe_member(value):
    is_ours = str(getattr(value, "__module__", "")).startswith(("bass_nb", "namedtuple"))
    return {"parameters": parameters_of(value)} if is_ours and inspect.isroutine(value) else {}


def commands():
    """Each command's flags and arguments, with their defaults."""
    program = typer.main.get_command(importlib.import_module("bass_nb.cli").app)
    return {
        name: {
            flag: "required" if option.required else default_of(option.default)
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
        }
        for name, command in {"": program, **program.commands}.items()
    }


def stored_inputs(folder):
    """Each document of a dataset, with a hash of what the model would get."""
    dataset, found = importlib.import_module("bass_nb.dataset").PreparedDataset(folder), []
    for split in map(dataset.split, ("train", "validation", "test")):
        for index, item in enumerate(split):
            arrays = b"".join(array.tobytes() for array in vars(item).values())
            document = split.document(index)
            found.append([document.id, document.text, document.summary, hashlib.sha256(arrays).hexdigest()])
    return found


def read_and_written(summarizer, texts):
    """The tokens and the links that a summarizer makes of each text, and its summaries."""
    seen = []

    def noting(inputs, *_):
        seen.extend(inputs := list(inputs))
        return [SimpleNamespace(text="", finished=True) for _ in inputs]

    with patch.object(summarizer, "decode", side_effect=noting):
        summarizer(texts)
    return [[item.input_ids.tolist(), item.adjacency.tolist()] for item in seen] + summarizer(texts)


if __name__ == "__main__":
    from bass_nb.ablation import ablate
    from bass_nb.experiment import binding_settings, run
    from bass_nb.parsing import read_parse
    from bass_nb.presets import PRESETS, load_experiment
    from bass_nb.summarizer import Summarizer

    assert Path(bass_nb.__file__).is_relative_to(Path.cwd()), "this is not the released code"
    corpus = Path(sys.argv[1])
    names = [module.name for module in pkgutil.walk_packages(bass_nb.__path__, "bass_nb.") if "._" not in module.name]
    modules = {module.__name__: module for module in map(importlib.import_module, names)}
    texts = [
        "A valve 10 is mounted on a pipe. The valve has an arm.",
        "A pump\n\nThe ﬁlter of the pump is self-\nclean.",
    ]
    read_parse(corpus.parent / "parses/valve.json").save("parse.json")
    released = {
        "modules": {
            path: {name: describe(getattr(module, name)) for name in getattr(module, "__all__", ())}
            for path, module in modules.items()
        },
        "presets": {name: binding_settings(preset) for name, preset in PRESETS.items()},
        "commands": commands(),
        "scores": run("smoke", corpus, "run"),
        "ablation": ablate(load_experiment("smoke", ABLATION), corpus, "ablation", only=["text"], bertscore=False),
        "inputs": stored_inputs("run/dataset"),
        "texts": texts,
        "summaries": read_and_written(Summarizer.from_pretrained("run/model"), texts),
    }
    Path("released.json").write_text(json.dumps(released))
