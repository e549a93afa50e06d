"""Store runs with the released `bass_nb` in the working folder: as_released.py CORPUS."""

import hashlib
import json
import sys
from collections import namedtuple
from pathlib import Path
from unittest.mock import patch

import torch

Unwritten = namedtuple("Unwritten", "text finished")
RECIPE = {"input.parser": "none", "training.steps": 2, "search.max_tokens": 4}
OWN_ARMS = """
preset = "smoke"
seeds = [0, 1]
input.parser = "none"
training.steps = 2
search.max_tokens = 4
[arms.plain]
"""


def stored_inputs(dataset):
    """Each document of a dataset, with a hash of what the model would get."""
    found = []
    for split in map(dataset.split, ("train", "validation", "test")):
        for index, item in enumerate(split):
            arrays = b"".join(
                array.tobytes() for array in (item.input_ids, item.alignment, item.adjacency, item.labels)
            )
            document = split.document(index)
            found.append([document.id, document.text, document.summary, hashlib.sha256(arrays).hexdigest()])
    return found


def read_and_written(summarizer, texts):
    """The tokens and the links that a summarizer makes of each text, and its summaries."""
    seen = []

    def noting(inputs, *_):
        seen.extend(inputs := list(inputs))
        return [Unwritten("", True) for _ in inputs]

    with patch.object(summarizer, "decode", side_effect=noting):
        summarizer(texts)
    return [[item.input_ids.tolist(), item.adjacency.tolist()] for item in seen] + summarizer(texts)


if __name__ == "__main__":
    import bass_nb
    from bass_nb.parsing import read_parse
    from bass_nb.summarizer import Summarizer

    has_six_arms = not Path("bass_nb/runs/run_folder.py").exists()
    if has_six_arms:
        from bass_nb.ablation import ablate
        from bass_nb.dataset import PreparedDataset
        from bass_nb.experiment import binding_settings, run
        from bass_nb.presets import PRESETS, load_experiment
    else:
        from bass_nb import ablate, load_experiment, run
        from bass_nb.runs.dataset import PreparedDataset
        from bass_nb.runs.presets import PRESETS
        from bass_nb.runs.run_folder import binding_settings

    # On AMD's processors a release trains through another library, which rounds otherwise.
    capabilities = torch.cpu.get_capabilities()
    patch("torch.cpu.get_capabilities", lambda: {**capabilities, "cpu_name": ""}).start()

    assert Path(bass_nb.__file__).is_relative_to(Path.cwd()), "this is not the released code"
    corpus = Path(sys.argv[1])
    texts = [
        "A valve 10 is mounted on a pipe. The valve has an arm.",
        "A pump\n\nThe ﬁlter of the pump is self-\nclean.",
    ]
    read_parse(corpus.parent / "parses/valve.json").save("parse.json")
    released = {
        "presets": {name: binding_settings(preset) for name, preset in PRESETS.items()},
        "scores": run("smoke", corpus, "run"),
        "inputs": stored_inputs(PreparedDataset("run/dataset")),
        "texts": texts,
        "summaries": read_and_written(Summarizer.from_pretrained("run/model"), texts),
    }
    with patch("shutil.rmtree"):  # the checkpoints stay, as if the run had been stopped before its record
        if has_six_arms:
            recipe = load_experiment("smoke", RECIPE)
            released["six arms"] = ablate(recipe, corpus, "six arms", only=["text"], bertscore=False)
        if Path("bass_nb/runs/comparisons.py").exists():
            Path("own.toml").write_text(OWN_ARMS)
            released["own arms"] = ablate("own.toml", corpus, "own arms", only=["plain-seed-0"])
    Path("released.json").write_text(json.dumps(released))
