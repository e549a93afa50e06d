"""Files of summaries, from Python and from the command line."""

import json
import random
import subprocess
import sys
from unittest.mock import patch

import lxml.html
import psutil
import pytest
from helpers import PATENTS, all_gone, bass, real, refused, warnings_of, write_lines

from bass_nb import audit, read_corpus, run, score
from bass_nb.data.corpus import CorpusConfig
from bass_nb.scoring.faithfulness import names_held
from bass_nb.scoring.metrics import METRICS, rouge

pytestmark = pytest.mark.slow
draw, VOCABULARY = random.Random(0), [f"word{n}" for n in range(60)]


def words():
    return " ".join(draw.choices(VOCABULARY, k=draw.choice([3, 10, 40])))


ROWS = [{"id": n, "summary": words(), "reference": words()} for n in range(600)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("systems")
    better = [row | {"summary": row["reference"]} if row["id"] % 5 == 0 else row for row in reversed(ROWS)]
    return write_lines(folder / "a/summaries.jsonl", ROWS), write_lines(folder / "b/summaries.jsonl", better)


@pytest.fixture(scope="module")
def scores(files):
    return score(*files, workers=1)


def test_each_score_is_its_own_documents_in_whatever_order_workers_finish(files, scores, folder):
    assert score(*files, per_document=folder / "each.jsonl", workers=2) == scores
    for found in map(json.loads, (folder / "each.jsonl").read_text().splitlines()[:600]):
        own = ROWS[int(found["id"])]
        assert found["system"] == "a" and rouge(own["summary"], own["reference"]).items() <= found.items()
    assert all_gone([child for child in psutil.Process().children() if "loky.backend.popen" in str(child.cmdline())])


def test_a_real_gain_is_found(scores):
    (other,) = scores["others"]
    gain = other["differences"]["rouge2"]
    assert abs(gain["mean"] - (other["rouge2"] - scores["rouge2"])) < 1e-9
    assert gain["interval"][0] > 0 and gain["p"] == 1e-4 and gain["p_holm"] == 4e-4


def test_a_file_does_not_differ_from_itself_and_a_seed_moves_no_mean(files, scores):
    first, _ = files
    assert all(test["p"] == 1 for test in score(first, first, workers=1)["others"][0]["differences"].values())
    reseeded = score(first, seed=1, workers=1)
    assert reseeded["rouge1"] == scores["rouge1"] and reseeded["intervals"] != scores["intervals"]


def test_the_command_prints_what_the_function_returns_and_refuses_in_one_line(files, scores, folder):
    first, second = files
    done = bass("score", first, second, "--json", "--workers", 1)
    assert json.loads(done.stdout) == scores and "600/600" in done.stderr
    done = bass("score", first, write_lines(folder / "short.jsonl", ROWS[:-1]))
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "lacks the ids '599'" in done.stderr
    with refused("is an input"):
        score(first, per_document=first)


def test_one_unfinished_document_has_scores_and_no_interval(folder):
    alone = write_lines(folder / "alone.jsonl", [{"summary": "", "reference": "A valve.", "finished": False}])
    assert (
        (found := score(alone))["rouge1"] == 0 and found["intervals"] == {} and found["finished_only"]["rouge1"] is None
    )
    latex = bass("score", alone, "--format", "latex").stdout
    assert "Unfinished summaries: 1 in `alone'" in latex and "finished only" not in latex


def test_bare_lines_score_as_the_same_rows_in_json(folder):
    ours, first_references, second_references = (
        ["it leaks<n>we mend it", "", "the belt slips"],
        ["we mend it<n>it leaks", "a nut", "a belt"],
        ["a leak", "a bolt", "the belt slips"],
    )
    bare = [
        write_lines(folder / f"{n}.txt", texts) for n, texts in enumerate((ours, first_references, second_references))
    ]
    together = [
        {"summary": s, "references": both} for s, *both in zip(ours, first_references, second_references, strict=True)
    ]
    expected = score(write_lines(folder / "together.jsonl", together))
    done = bass("score", bare[0], "--references", bare[1], "--references", bare[2], "--json")
    assert json.loads(done.stdout)["rougeLsum"] == expected["rougeLsum"] == 200 / 3
    assert score(bare[0], references=bare[1])["rougeLsum"] < 50
    with refused("--references"):
        score(*bare[:2])
    with refused("add --references"):
        score(bare[0])
    with refused("few.txt has 1"):
        score(bare[0], references=write_lines(folder / "few.txt", ["a"]))


def test_another_alphabet_is_refused(folder):
    russian = write_lines(folder / "russian.jsonl", [{"summary": "Насос, 2019.", "reference": "Ремень, 2019."}])
    with refused("ROUGE"):
        score(russian)


def test_a_run_refuses_a_repeated_test_id_before_it_trains(folder):
    twice = write_lines(folder / "twice.jsonl", [{"id": 1, "text": "A", "summary": "B", "split": "test"}] * 2)
    with refused("line 2: the id '1' is repeated"):
        run("smoke", twice, folder / "never")


@pytest.fixture
def tests(with_a_copy):
    return list(read_corpus(with_a_copy, split="test"))


@pytest.fixture
def rows(tests):
    return [{"id": test.id, "summary": test.text[:200], "other": test.summary} for test in tests]


def test_references_come_from_the_corpus_and_a_near_copy_is_reported(with_a_copy, tests, rows, folder):
    mine = write_lines(folder / "mine.jsonl", rows)
    assert "1 test document(s), or 20.0%, have a near-copy" in warnings_of(score, mine, data=with_a_copy)
    found = score(mine, data=with_a_copy)
    assert (
        found["subsets"]["with a near-copy"]["mine"]["documents"] == 1 and found["settings"]["versions"]["rouge-score"]
    )
    assert found["style"]["density"] > found["reference_style"]["density"]

    lines = write_lines(folder / "mine.txt", [" ".join(row["summary"].split()) for row in rows])
    listed = score([row["summary"] for row in rows], references=[test.summary for test in tests])
    assert (
        abs(score(lines, data=with_a_copy)["rouge1"] - found["rouge1"]) < 1e-9 > abs(listed["rouge1"] - found["rouge1"])
    )
    assert "only 2 of the 5 documents" in warnings_of(
        score, write_lines(folder / "some.jsonl", rows[:2]), data=with_a_copy
    )


def test_the_summary_column_is_honoured_and_idle_options_say_so(with_a_copy, rows, folder):
    mine = write_lines(folder / "mine.jsonl", rows)
    other = CorpusConfig(summary_column="other")
    whole = write_lines(folder / "whole.jsonl", [row | {"reference": row["other"]} for row in rows])
    assert score(whole, corpus=other)["rouge1"] == score(mine, data=with_a_copy, corpus=other)["rouge1"] == 100
    assert "--text-column has no effect" in warnings_of(score, whole, corpus=CorpusConfig("body"))
    assert "--device has no effect" in warnings_of(score, whole, device="cpu")
    assert "length alone" in warnings_of(score, ["A valve."], ["A valve with two arms."], references=["A valve."])
    mixed = [row | {"reference": "A.", "decoded_with": stamp} for row, stamp in zip(rows, "aabbb", strict=True)]
    with refused("mixes 2 different models"):
        score(write_lines(folder / "mixed.jsonl", mixed))
    with refused("2 summaries and 1 references"):
        score(["A.", "B."], references=["A."])


def test_an_audit_finds_the_copy_and_loads_no_torch(with_a_copy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bass_nb", "audit", with_a_copy, "--json"],
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["near_copies"]["documents"] == 1 and "torch" not in done.stderr


def test_an_audit_of_real_patents_finds_what_an_exact_count_does():
    uspto = real("corpora/uspto")
    assert audit(uspto, CorpusConfig(train_documents=400), sample=5)["near_copies"] == {"documents": 12, "share": 0.03}


def test_the_command_takes_both_built_in_metrics(compared, folder):
    files = [compared / f"{arm}-seed-0/summaries.jsonl" for arm in ("plain", "greedy")]
    done = bass("score", *files, "--data", PATENTS, "--metric", "names", "--report", folder / "two.html", "--json")
    assert json.loads(done.stdout)["own_metrics"] == ["names"] and "<article>" in (folder / "two.html").read_text(), (
        done.stderr
    )
    assert (
        "is no NLI model"
        in bass("score", files[0], "--metric", "entailment:sentence-transformers/all-MiniLM-L6-v2").stderr
    )


NEWS = "Ministers met in Paris. They took a photo, and its color was poor."


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Ministers in Paris took a selfie in colour.", 100),
        ("Obama met ministers in Paris. Russia objected.", 100 / 3),
        ("Ministers met obama in Paris.", 50),
        ("obama met ministers in paris.", None),
        ("Trump met ministers in Paris.", None),
    ],
)
def test_names_are_found_wherever_they_stand_or_get_no_score(summary, expected):
    assert names_held(summary, "", NEWS) == pytest.approx(expected)


def test_the_interval_of_names_ends_at_100(folder):
    texts = [{"id": n, "text": f"{NEWS} It is day {n}.", "summary": "They met.", "split": "test"} for n in range(12)]
    rows = [{"id": n, "summary": "They met in Paris." if n else "They met in Rome."} for n in range(12)]
    METRICS["names"] = names_held
    found = score(write_lines(folder / "ours.jsonl", rows), data=write_lines(folder / "news.jsonl", texts), workers=1)
    assert found["names"] < found["intervals"]["names"][1] <= 100


def test_no_file_of_the_users_is_written_over_or_misnamed(folder):
    for option, name in {"report": "mine.html", "per_document": "mine.jsonl"}.items():
        (folder / name).write_text("Mine")
        with refused("move it"):
            score(["A valve."], references=["A pump."], **{option: folder / name})
        assert (folder / name).read_text() == "Mine"
    with refused("should end in .jsonl"):
        score(["A valve."], references=["A pump."], per_document=folder / "scores.csv")


def test_too_many_test_documents_are_refused_before_any_work(folder):
    with patch("bass_nb.scoring.near_copies._MOST_TESTS", 3):
        for command in (["audit", PATENTS], ["run", "smoke", "--data", PATENTS, "--out", folder / "run"]):
            assert "At most 3 test documents" in bass(*command).stderr
    assert not (folder / "run").exists()


def test_the_page_shows_every_reference_and_each_summary_as_it_was_written(folder):
    references = ["A valve turns.", "The arm lifts a lid."]
    systems = {"a" * 50 + "-first": "שלום is what the valve says.", "a" * 50 + "-second": "A <mask> turns [CLS]."}
    files = [
        write_lines(folder / f"{name}.jsonl", [{"id": n, "summary": text, "references": references} for n in range(3)])
        for name, text in systems.items()
    ]
    score(*files, report=folder / "report.html")
    page = lxml.html.parse(folder / "report.html", lxml.html.HTMLParser(encoding="utf-8")).getroot()
    shown = {part.text_content().strip(): part.get("dir") for part in page.iter("dd")}
    assert {text: shown.get(text) for text in [*references, *systems.values()]} == dict.fromkeys(
        [*references, *systems.values()], "ltr"
    )
