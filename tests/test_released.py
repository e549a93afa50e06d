"""What each release stored still opens and resumes."""

import inspect
import json
import shutil
import subprocess
from importlib.metadata import version

import pytest
import torch
from as_released import OWN_ARMS, RECIPE, read_and_written, stored_inputs
from filelock import FileLock
from helpers import DATA, PATENTS, ROOT, SUPPORT, VALVE, python, refused, weights
from huggingface_hub import cached_assets_path
from transformers import AutoModelForSeq2SeqLM

from bass_nb import Summarizer, ablate, load_experiment, prepare, read_parse, read_results, run, train
from bass_nb.alignment import collate
from bass_nb.decoding import SearchConfig, beam_search
from bass_nb.runs.ablation_results import read_ablation
from bass_nb.runs.comparisons import Comparison
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.run_folder import as_begun, check_resumable
from bass_nb.support.formats import versioned
from bass_nb.support.storage import digest, write_json

pytestmark = pytest.mark.slow
OF_VERSION_1 = ("7fbbfef", "73281cf", "0b12c11")  # their datasets keep no edges
COMMITS = (*OF_VERSION_1, "be17b62")


def lay_out_corpus(folder):
    shutil.copytree(DATA / "parses", folder / "data/parses")
    patents = shutil.copytree(PATENTS, folder / "data/patents")
    untidy = (
        "Pumps\n\nThe ﬁl-\nter is new.[1] For law & order; it runs.It stops."  # each release cleans it in its own way
    )
    long = " ".join(f"Gear {number} turns." for number in range(300)) + " A filter is new."  # a release kept a part
    for split, text in {"train": untidy, "test": long}.items():
        with (patents / f"{split}.jsonl").open("a") as file:
            print(json.dumps({"description": text, "abstract": "A ﬁlter is new."}), file=file)


def store_with(commit, folder):
    archive = subprocess.run(["git", "archive", commit, "bass_nb"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git's history lacks {commit}")
    shutil.rmtree(folder, ignore_errors=True)
    lay_out_corpus(folder)
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    done = python(SUPPORT / "as_released.py", "data/patents", cwd=folder, env={"PYTHONPATH": str(folder)})
    assert done.returncode == 0, done.stderr
    shutil.rmtree(folder / "bass_nb")


@pytest.fixture(params=[pytest.param(commit, marks=pytest.mark.xdist_group(commit)) for commit in COMMITS])
def commit(request):
    return request.param


@pytest.fixture
def released(commit, folder):
    """Copies into `folder` what this commit stores, and returns what it computed. The download cache keeps both."""
    rounding = [version("torch"), version("transformers"), torch.cpu.get_capabilities().get("cpu_name")]
    made_by = digest((SUPPORT / "as_released.py").read_text(), inspect.getsource(lay_out_corpus), rounding)
    home = cached_assets_path("bass_nb", "released", f"{commit}-{made_by}")
    with FileLock(home / ".lock"):
        if not (home / "stored/released.json").exists():
            store_with(commit, home / "stored")
    shutil.copytree(home / "stored", folder, dirs_exist_ok=True)
    return json.loads((folder / "released.json").read_text())


@pytest.fixture
def patents(released, folder):
    return folder / "data/patents"


def test_a_run_of_any_preset_goes_on_with_the_values_that_it_began_with(released, folder):
    for name, settings in released["presets"].items():
        write_json((out := folder / "presets" / name) / "run.json", versioned("run", settings))
        write_json(out / "checkpoints/checkpoint-1/complete", {})
        check_resumable(out, as_begun(load_experiment(name), out, out / "dataset"))


def test_its_dataset_model_and_parse_are_what_they_were(released, folder):
    assert stored_inputs(PreparedDataset(folder / "run/dataset")) == released["inputs"]
    summarizer = Summarizer.from_pretrained(folder / "run/model")
    assert read_and_written(summarizer, released["texts"]) == released["summaries"]
    assert read_parse(folder / "parse.json") == read_parse(VALVE)

    model, items = AutoModelForSeq2SeqLM.from_pretrained(folder / "run/model"), PreparedDataset(folder / "run/dataset")
    generated = model.generate(**collate(items := items.split("test")[:1]), max_new_tokens=6, num_beams=1)
    assert generated[0, 1:].tolist() == beam_search(model, items, SearchConfig(1, 0, 6, block_ngrams=0))[0].tokens
    assert model.generation_config.use_cache


def lexrank_score(scores):
    return next(system["rouge1"] for system in scores["others"] if system["name"] == "LexRank")


def test_its_finished_run_gives_the_same_scores(released, commit, patents, folder):
    with refused("is different or gone" if commit in OF_VERSION_1 else "The input has changed"):
        run("smoke", PATENTS, folder / "run")
    before = (folder / "run/summaries.jsonl").read_bytes()
    scores = run("smoke", patents, folder / "run")
    assert (folder / "run/summaries.jsonl").read_bytes() == before
    assert all(scores[key] == released["scores"][key] for key in ("rouge1", "rougeLsum", "documents"))
    assert lexrank_score(scores) == lexrank_score(released["scores"])
    assert read_results(folder / "run").text.notna().all()


def test_a_run_that_it_left_halfway_ends_with_its_weights(released, commit, patents, folder):
    stopped = shutil.copytree(folder / "run", folder / "stopped")
    for name in ("model", "checkpoints/checkpoint-6"):
        shutil.rmtree(stopped / name)
    for name in ("summaries.jsonl", "dataset/counts.json", "dataset/work/outcomes/000000.json"):
        (stopped / name).unlink()
    run("smoke", patents, stopped)
    assert stored_inputs(dataset := PreparedDataset(stopped / "dataset")) == released["inputs"]
    torch.testing.assert_close(weights(stopped), weights(folder / "run"), atol=1e-6, rtol=0)

    assert all((item.edges is None) == (commit in OF_VERSION_1) for item in dataset.split("train"))
    assert all(item.mentions is None for item in dataset.split("train"))
    if commit in OF_VERSION_1:
        relational = load_experiment("smoke", {"model.graph_layer": "relational"})
        with refused("a dataset of version 1 lacks"):
            train(relational, dataset.folder, folder / "relational")


def test_a_new_dataset_that_takes_its_parses_is_cleaned_as_any_new_one(patents, folder):
    dataset = PreparedDataset(folder / "run/dataset")
    prepare(patents, folder / "new", dataset.config, workers=1, parses=dataset.folder)
    assert "law & order; it runs. It stops." in [*PreparedDataset(folder / "new").split("train").documents()][-1].text


def test_its_comparisons_open_resume_and_grow(released, patents, folder):
    six_arms = Comparison(
        load_experiment("smoke", RECIPE),
        {"text": {"model.system": "rts2s"}, "text-seed-1": {"model.system": "rts2s", "training.seed": 1}},
    )
    (own_arms := folder / "own.toml").write_text(OWN_ARMS)
    assert released.keys() & {"six arms", "own arms"}
    for name, comparison, first in (("six arms", six_arms, "text"), ("own arms", own_arms, "plain-seed-0")):
        if name in released:
            out = folder / name
            assert read_ablation(out / "results")["loss"] == released[name]["loss"]
            assert read_results(out)[["text", "summary", "loss"]].notna().all(axis=None)
            (out / f"results/{first}.json").unlink()
            (out / first / "summaries.jsonl").unlink()
            shutil.rmtree(out / first / "model")
            found = ablate(comparison, patents, out, workers=1)
            assert abs(found["seeds"]["0"]["loss"] - released[name]["loss"]) < 1e-5 and not found["missing"]
            assert not json.loads((out / f"results/{first}.json").read_text())["minutes"]  # so it was resumed
