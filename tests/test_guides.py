"""Run the commands and snippets of the README and the guides as they are written, at a small size."""

import csv
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, SUPPORT, python

WARM = SUPPORT / "warm.py"
PAGES = [*sorted((ROOT / "nbs/guides").glob("*.ipynb")), ROOT / "README.md", ROOT / "nbs/replication/1_shortfall.ipynb"]
SMALL = {
    "model.init": "tiny",
    "input.parser": "chain",
    "input.max_tokens": 64,
    "training.steps": 2,
    "training.batch_size": 2,
    "search.min_tokens": 0,
    "search.max_tokens": 6,
    "corpus.train_documents": 4,
}
# Shell functions take the place of the programs. Those that would install or rewrite something only have to exist.
PRELUDE = r"""
set -eu
bass() {
  set -- "${@/#cuda/cpu}"
  case $1 in
    run|train|prepare) "$WARM" -m bass_nb "$@" $SMALL;;
    ablate) "$WARM" -m bass_nb "$@" --set=model.init=tiny --set=search.max_tokens=6 \
      --set=training.{steps=2,batch_size=2,precision=fp32};;  # its arms need their parser
    summarize) "$WARM" -m bass_nb summarize --model facebook/bart-base "${@:2}" $SHORT;;  # a later --model wins
    *) "$WARM" -m bass_nb "$@";;
  esac
}
torchrun() {
  while [ "$1" != -m ]; do shift; done
  longer=$([[ $* != *600k* ]] || echo --set=training.steps=3)
  PYTHON_EXEC=$WARM "$WARM" -m torch.distributed.run \
    --standalone --local-addr 127.0.0.1 --nproc-per-node 2 "${@/#cuda/cpu}" $SMALL $longer
}
srun() { test "$1" = --cpus-per-task=16 && "${@:2}"; }
scontrol() { echo 127.0.0.1; }
SLURM_JOB_NODELIST=here SLURM_NNODES=1 SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=16
SHORT="--module my_parser --parser chain --min-tokens 2 --max-tokens 6"
accelerate() { command accelerate "$@" $SMALL; }
make() { recipe=$(command make -s -n -C "$ROOT" "$@"); eval "$(grep '^bass run' <<< "$recipe")"; }
git() { test "$1" = clone; }
pip() { test "$1" = install; }
cd() { :; }
source() { test -f "$ROOT/$1"; }
pytest() { test -f "$ROOT/$1"; }
nbdev_export() { type -P nbdev_export; }
nbdev_clean() { type -P nbdev_clean; }
"""
# Without Slurm, the same snippet runs on a cluster of one worker on this machine.
PYTHON_PRELUDE = """
import dask_jobqueue, distributed

class OnThisMachine(distributed.LocalCluster):
    def __init__(self, **settings):
        super().__init__(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
    def scale(self, n=1, jobs=None):
        return super().scale(n)

dask_jobqueue.SLURMCluster = OnThisMachine
"""


def lay_out_files(folder):
    """The files that the pages speak of."""
    shutil.copytree(ROOT / "data/patents", folder / "data/patents")
    shutil.copytree(ROOT / "data/parses", folder / "data/parses")
    for name in ("report.txt", "hive.story"):
        shutil.copy(ROOT / "data" / name, folder / "data")
    shutil.copytree(ROOT / "data/patents", folder / "bigPatentV2")
    shutil.copytree(ROOT / "data/patents", folder / "YOUR_CORPUS")
    records = []
    for split, name in {"train": "train", "validation": "val", "test": "test"}.items():
        lines = (ROOT / f"data/patents/{split}.jsonl").read_bytes()
        (folder / f"bigPatentData/{name}/a").mkdir(parents=True)
        (folder / f"bigPatentData/{name}/a/0.gz").write_bytes(gzip.compress(lines))
        records += map(json.loads, lines.splitlines())
    for name, record in zip(("patent", "a", "b"), records, strict=False):
        (folder / f"{name}.txt").write_text(record["description"])
    records += [record | {"description": record["description"][100:]} for record in records]  # for several tests
    with (folder / "documents.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "summary"), *((r["description"], r["abstract"]) for r in records)])
    for name, column in {"test.hypo": "description", "test.target": "abstract"}.items():
        (folder / name).write_text("".join(record[column][:200] + "\n" for record in records))
    unseen = [record | {"description": "This one is new. " + record["description"]} for record in records[:3]]
    pq.write_table(pa.Table.from_pylist(unseen), folder / "more.parquet")


def lay_out_weights(folder):
    """A toy in the form of the study's files."""
    import torch

    from bass_nb.layers import BassConfig
    from bass_nb.model import Bass
    from bass_nb.runs.study_weights import released_name

    encoder = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8, "max_position_embeddings": 66}
    encoder |= {"model_type": "roberta", "type_vocab_size": 1}
    for file, graph in {"bass-src.pth": "phrases", "rts2s.pth": "none"}.items():
        config = BassConfig(encoder_settings=encoder, graph=graph, hidden_size=24, decoder_layers=1, feed_forward=8)
        torch.save({released_name(name, graph): w for name, w in Bass(config).state_dict().items()}, folder / file)


def blocks_of(page):
    text = page.read_text()
    if page.suffix == ".ipynb":
        text = "\n".join("".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "markdown")
    return re.findall(r"(?ms)^``` ?(sh|python|toml)\n(.*?)^```", text)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.stem)
def test_the_commands_of_a_page_work_as_written(page, folder):
    small = " ".join(f"--set={name}={value}" for name, value in SMALL.items()) + " --module=my_parser"
    environment = os.environ | {"ROOT": str(ROOT), "WARM": str(WARM), "SMALL": small, "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = str(SUPPORT)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    lay_out_files(folder)
    if ".pth" in page.read_text():
        lay_out_weights(folder)
    for language, code in blocks_of(page):
        if (named := re.match(r"# (\S+\.(?:py|toml))\n", code)) or language == "toml":
            (folder / (named[1] if named else "mine.toml")).write_text(code)
            continue
        prelude = "import my_parser\n" + PYTHON_PRELUDE * ("SLURMCluster" in code) if language == "python" else PRELUDE
        command = [WARM if language == "python" else "bash", "-c", prelude + code]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr[-3000:]}"


@pytest.mark.slow
def test_the_gpu_check_runs_on_a_cpu_with_no_network_or_download(folder):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "empty"), "HF_HUB_CACHE": str(folder / "empty")}
    done = python(ROOT / "nbs/benchmarks/gpu_check.py", "--device", "cpu", "--toy", cwd=folder, env=offline)
    assert done.returncode == 0, done.stderr[-3000:]
    record = json.loads((folder / "runs/gpu-check.json").read_text())
    assert list(record["relative errors"]) == ["bass", "relational", "windows"] and record["hours for a row"] > 0
    assert record["two processes"] == "the same weights as one" and "A row of Table 2" in done.stdout
