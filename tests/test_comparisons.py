"""Comparisons as a researcher would run them."""

import gzip
import json
import math
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import DATA, PATENTS, ROOT, TOY, bass, files_opened, refused

from bass_nb import Summarizer, ablate, build_graph, load_experiment, read_corpus, read_results, run, score
from bass_nb.parsers.outside_graphs import Oracle
from bass_nb.runs.ablation_results import ablation_tables, read_ablation
from bass_nb.runs.comparisons import Comparison, load_comparison
from bass_nb.scoring.metrics import METRICS, InBatches
from bass_nb.scoring.tables import format_scores
from bass_nb.usg import VARIANTS

pytestmark = pytest.mark.slow


def test_the_six_arms_differ_in_what_they_should_and_their_records_alone_give_the_table(folder):
    changes = {
        "model.init": "tiny",
        "training.steps": 2,
        "corpus.train_documents": 4,
        "search.min_tokens": 0,
        "search.max_tokens": 4,
    }
    comparison = load_comparison(ROOT / "experiments/ablation.toml", changes)
    found = ablate(comparison, PATENTS, folder / "work", folder / "results")
    records = {path.stem: json.loads(path.read_text()) for path in folder.glob("results/*.json")}
    assert found["missing"] == [] and list(found["probes"]) == list(comparison.arms)[2:]

    for own in comparison.runs():
        assert load_experiment("smoke", records[own.name]["settings"]) == own.experiment
        assert [row["id"] for row in records[own.name]["documents"]] == sorted(records["documents"]["ids"]["test"])
    assert len({records[own.name]["documents"][0]["loss"] for own in comparison.runs()}) == 6

    stored = json.dumps(records)
    assert not any(d.text[:20] in stored or d.summary[:20] in stored for d in read_corpus(PATENTS))

    options = [f"--set={name}={value}" for name, value in changes.items()]
    command = [
        "ablate",
        ROOT / "experiments/ablation.toml",
        "--data",
        PATENTS,
        "--out",
        folder / "never",
        "--results",
        folder / "results",
    ]
    done = bass(*command, *options, "--format", "json")
    assert json.loads(done.stdout) == found and not (folder / "never").exists()


RULES = """
from stand_in_parser import slow_parser
from bass_nb.parsers.registry import PARSERS
from bass_nb.scoring.metrics import METRICS
from bass_nb.usg import VARIANTS, build_graph

def backwards(parsed):
    graph = build_graph(parsed, "ppr").reverse()
    graph.remove_edges_from(list(graph.edges)[:2])
    return graph

PARSERS["chain"], VARIANTS["backwards"], METRICS["letters"] = slow_parser, backwards, lambda summary, *_: len(summary)
"""
IDEA = """
preset = "miniature"
modules = ["my_rules.py"]
seeds = [0, 1]
reference = "plain"
test_every = 1
input = { parser = "chain", vocabulary = 400, max_tokens = 48 }
training = { steps = 4, copy_steps = 2, batch_size = 4, save_every = 1, new.base = 0.003 }
search = { beams = 2, max_tokens = 5 }
[arms.mine]
input.variant = "backwards"
[arms.plain]
[arms.text]
model.system = "rts2s"
withhold = 1
[arms.greedy]
weights = "plain"
search.beams = 1
"""


def ablating(folder, *more):
    return bass("ablate", folder / "idea.toml", "--data", folder / "patents", "--out", folder / "out", "--json", *more)


@pytest.fixture
def idea(made_once, with_a_copy, folder):
    """A user's parser, variant and metric in the miniature. Returns what its two commands printed."""

    def make(home):
        shutil.copytree(with_a_copy, home / "patents")
        (home / "my_rules.py").write_text(RULES)
        (home / "idea.toml").write_text(IDEA)
        both = ablating(home, "--only", "mine", "--jobs", "2", "--workers", "1"), ablating(home, "--workers", "1")
        assert not any(done.returncode for done in both), both
        (home / "printed.json").write_text(json.dumps([*(json.loads(done.stdout) for done in both), both[1].stderr]))

    with patch.object(sys, "path", list(sys.path)):
        shutil.copytree(
            made_once("idea", make), folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    return json.loads((folder / "printed.json").read_text())


def test_a_users_rules_reach_the_workers_and_the_arms_share_one_parse(idea, folder):
    """The miniature also learns its vocabulary, warms up, withholds the planted copy and is tested on the way."""
    part, found, said = idea
    assert "plain-seed-1" in part["missing"]
    arms = {system["name"]: system for system in (found, *found["others"])}
    assert list(arms)[:4] == ["plain", "mine", "text", "greedy"] and not found["missing"]
    assert all(list(arms[name]["seeds"]) == ["0", "1"] for name in ("plain", "mine", "greedy"))
    assert "passes over 17 documents" in said and len(list(folder.glob("out/datasets/*"))) == 2
    assert arms["greedy"]["differences"]["loss"]["interval"] == [0, 0] and "letters" in arms["mine"]["differences"]
    assert found["probes"].keys() == {"plain", "mine", "greedy"} and "text" in found["reading"]
    record = json.loads((folder / "out/results/mine-seed-1.json").read_text())
    assert record["settings"]["training"]["new"]["base"] == 0.003 and [point["step"] for point in record["curve"]] == [
        1
    ]


def test_a_saved_model_names_the_module_that_it_needs(idea, folder):
    summarizing = ("summarize", DATA / "hive.story", "--model", folder / "out/mine-seed-0/model")
    assert "add --module my_rules" in bass(*summarizing, "--parser", "none").stderr
    assert bass(*summarizing, "--module", folder / "my_rules.py").returncode == 0


def test_a_comment_in_a_rule_changes_nothing_and_an_edit_is_refused(idea, folder):
    _, found, _ = idea
    (folder / "my_rules.py").write_text("# My rules.\n" + RULES)
    assert json.loads(ablating(folder).stdout) == found
    (folder / "my_rules.py").write_text(RULES.replace('"ppr"', '"src"'))
    assert "another version of the variant 'backwards'" in ablating(folder).stderr
    shutil.rmtree(folder / "out/results")
    for path in folder.glob("out/mine-seed-*"):
        shutil.rmtree(path)
    assert "was prepared with another version of the variant" in ablating(folder, "--only", "mine").stderr


def told(parsed, reference):
    graph = build_graph(parsed)
    graph.remove_edges_from([edge for edge in graph.edges if graph.nodes[edge[0]]["text"] not in reference])
    return graph


RELATIONAL = {"model.graph_layer": "relational"}
ARMS = {
    "plain": {},
    "relational": RELATIONAL,
    "back": RELATIONAL | {"input.variant": "back"},
    "told": {"input.variant": "told"},
}


@pytest.fixture
def toy():
    VARIANTS.update(told=Oracle(told), back=lambda parsed: build_graph(parsed).reverse())
    METRICS["card"] = InBatches(
        lambda summaries, *_: [float(os.environ.get("CUDA_VISIBLE_DEVICES", "nan"))] * len(summaries)
    )
    return load_experiment(TOY, {"training.steps": 2})


@pytest.fixture
def out(made_once, toy, folder):
    """Four arms, run as two jobs that each see one of two simulated GPUs."""

    def make(out):
        with patch("torch.cuda.device_count", return_value=2), patch.dict(os.environ):
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            ablate(Comparison(toy, ARMS), PATENTS, out, workers=1, jobs=2)

    return shutil.copytree(made_once("four arms", make), folder / "out")


def test_a_metric_that_raises_stops_a_run_and_a_comparison_before_any_training(toy, folder):
    METRICS["broken"] = lambda summary, reference, text: 1 / 0
    with refused("'broken' failed on document"):
        run(toy, PATENTS, folder / "one", 1)
    with refused("'broken' failed"):
        ablate(Comparison(toy, ARMS), PATENTS, folder, workers=1)
    assert not list(folder.rglob("run.json"))


def test_a_report_of_somebody_elses_is_not_written_over(toy, folder):
    (folder / "report.html").write_text("Mine")
    with refused("is not a comparison's report"):
        ablate(Comparison(toy, ARMS), PATENTS, folder)


def test_each_job_has_a_gpu_of_its_own(out):
    frame = read_results(out)
    assert frame.groupby("arm", sort=False).card.mean().tolist()[:2] == [0, 1] and len(frame) == 16


def test_reversed_edges_are_another_input_only_for_the_relational_layer(out, toy):
    assert Summarizer.from_pretrained(out / "relational-seed-0/model").model.graph_encoder.layers[0].label_bias.any()
    same = Comparison(toy, {"plain": {}, "back": {"input.variant": "back"}})
    with refused("come to the same"):
        ablate(same, PATENTS, out / "same", workers=1)


def test_a_control_is_marked_everywhere_and_refuses_a_text(out):
    found, frame = read_ablation(out / "results"), read_results(out)
    assert all("told (sees the reference)" in table.markdown() for table in ablation_tables(found).values())
    assert "told (sees the reference) against plain" in (out / "report.html").read_text()
    assert set(frame[frame.sees_reference].arm) == {"told"}
    assert "model (sees the reference)" in format_scores(score(out / "told-seed-0/summaries.jsonl"))
    with refused("is a control"):
        Summarizer.from_pretrained(out / "told-seed-0/model")("A valve turns.")


def test_a_metric_with_a_gap_leaves_that_document_out_and_all_files_valid(out, toy):
    frame = read_results(out)
    METRICS["gappy"] = lambda summary, reference, text: math.nan if reference == frame.reference[0] else len(reference)
    found = ablate(Comparison(toy, ARMS), PATENTS, out, workers=1)
    assert found["left_out"] == {"gappy": 1} and found["gappy"] == frame.reference[1:4].str.len().mean()
    assert (
        found["others"][0]["differences"]["gappy"]["mean"] == 0
        and "1 in 'plain'" in ablation_tables(found)["scores"].caption
    )
    assert not any("NaN" in text for text in (json.dumps(found), *map(Path.read_text, out.glob("results/*.json"))))


def test_a_call_reads_each_record_once(compared, two_arms):
    with files_opened() as opened:
        ablate(two_arms, PATENTS, compared)
    names = ("baselines", "plain-seed-0", "greedy-seed-0")
    assert [opened.count(compared / f"results/{name}.json") for name in names] == [1, 1, 1]


def test_compressed_records_are_read_and_added_to_as_plain_ones(compared, two_arms):
    found, frame = read_ablation(compared / "results"), read_results(compared)
    for path in (*compared.glob("results/*-seed-*"), compared / "results/baselines.json"):
        path.with_suffix(".json.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert ablate(two_arms, PATENTS, compared) == found and read_results(compared).equals(frame)
    METRICS["letters"] = lambda summary, *_: len(summary)
    assert ablate(two_arms, PATENTS, compared)["letters"] and not list(compared.glob("results/*.gz"))


def test_arms_with_equal_scores_on_every_seed_do_not_differ(compared, folder):
    (results := folder / "results").mkdir()
    shutil.copy(compared / "results/recipe.json", results)
    record = json.loads((compared / "results/plain-seed-0.json").read_text())
    for arm, width in {"a": 64, "b": 64, "wider": 128}.items():
        for seed in range(3):
            record["settings"]["training"]["seed"], record["settings"]["model"]["width"] = seed, width
            documents = [row | {"rouge1": row["rouge1"] + 10 * seed} for row in record["documents"]]
            (results / f"{arm}-seed-{seed}.json").write_text(json.dumps(record | {"arm": arm, "documents": documents}))
    found = read_ablation(results)
    paired, unpaired = (other["differences"]["rouge1"]["interval"] for other in found["others"])
    assert paired == pytest.approx([0, 0], abs=1e-9) and unpaired[0] < -1 and unpaired[1] > 1
    caption = ablation_tables(found)["differences"].caption
    assert "Seeds are paired for 'b'" in caption and "Only the documents are paired for 'wider'" in caption
