"""What may change when a job resumes, and a comparison that is stopped at every stage."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import PATENTS, TEXT_ONLY, TOY, files_opened, refused, wait_until, write_lines
from stand_in_parser import slow_parser

from bass_nb import Summarizer, ablate, audit, load_experiment, prepare, read_corpus, run, train
from bass_nb.data.sources import input_fingerprint
from bass_nb.models.reading import InputConfig
from bass_nb.parsers.registry import PARSERS
from bass_nb.runs.dataset import PreparedDataset

pytestmark = pytest.mark.slow


class Stopped(BaseException):
    pass


def stopping_at(should_stop, rename=Path.replace):
    """Stop when such a file is about to appear, and leave a half-written one as a kill would."""

    def stop(partial, path):
        if should_stop(Path(path)):
            shutil.copy(partial, partial.with_suffix(".killed.partial"))
            raise Stopped
        return rename(partial, path)

    return patch.object(Path, "replace", stop)


def test_a_run_reads_its_corpus_once_and_not_at_all_when_it_resumes(folder):
    def times_opened(work):
        with files_opened() as opened:
            work()
        return opened.count(PATENTS / "train.jsonl")

    reading, hashing = (
        times_opened(lambda: list(read_corpus(PATENTS))),
        times_opened(lambda: input_fingerprint(PATENTS)),
    )
    scores = []
    for expected in (reading + hashing, hashing):
        assert times_opened(lambda: scores.append(run(TEXT_ONLY, PATENTS, folder, workers=1))) == expected
    assert reading and scores[0] == scores[1]
    assert times_opened(lambda: audit(PATENTS)) <= 2 * reading + hashing


def test_a_training_knows_what_it_left_out_and_keeps_as_many_checkpoints_as_it_is_told(dataset, folder):
    first, second, *_ = PreparedDataset(dataset).split("train").ids()
    train(
        load_experiment(TOY, {"training": {"save_every": 1, "keep_checkpoints": 4}}),
        dataset,
        folder / "fewer",
        leave_out=[first],
    )
    assert len(list(folder.glob("fewer/checkpoints/checkpoint-*"))) == 4
    train(TOY, dataset, folder / "fewer", leave_out={first})
    for others in ([second], []):
        with refused("other documents left out"):
            train(TOY, dataset, folder / "fewer", leave_out=others)


def test_validation_may_change_until_the_training_ends(finished, folder):
    scores = json.loads((finished / "scores.json").read_text())
    with stopping_at(lambda path: path.name == "losses.json"), pytest.raises(Stopped):
        run(load_experiment(TOY, {"training.keep_best": "rouge1"}), PATENTS, folder / "changed", workers=1)
    shutil.rmtree(folder / "changed/checkpoints/checkpoint-6")
    quicker = load_experiment(TOY, {"corpus.validation_documents": 1, "training.keep_best": "loss"})
    assert run(quicker, PATENTS, folder / "changed")["rouge1"] == scores["rouge1"]
    assert {path.name for path in folder.glob("changed/checkpoints/*best*")} == {
        "best.safetensors",
        "earlier-best.safetensors",
    }
    with refused("keep_best = 'loss', not None"):
        train(TOY, folder / "changed/dataset", folder / "changed")


def test_a_built_in_parser_is_never_recorded_as_the_users_code(folder):
    before, spacy = dict(PARSERS), load_experiment(TOY, {"input.parser": "spacy:mine"})

    def annotate(text, offset, pipeline):
        return slow_parser(" " * offset + text, offset, offset + len(text), None)

    with patch("bass_nb.parsers.registry.annotate_with_spacy", annotate):
        run(load_experiment(spacy, {"training.steps": 1}), PATENTS, folder / "spacy", workers=1)
    prepare(
        write_lines(folder / "one.txt", ["A valve."]),
        folder / "first revision",
        InputConfig(parser_revision=1),
        workers=1,
    )
    settings = json.loads((marker := folder / "spacy/model/summarizer.json").read_text())
    assert before == PARSERS and not settings["own_code"]
    mistaken = {"name": "spacy:mine", "module": None, "python": "cpython-311", "fingerprint": "0"}
    marker.write_text(json.dumps(settings | {"own_code": {"parser": mistaken}}))
    assert Summarizer.from_pretrained(marker.parent).config.parser == "spacy:mine"


def test_a_comparison_that_is_stopped_at_each_of_its_files_ends_with_the_same_records(compared, two_arms, folder):
    broken, stops = folder / "broken", []

    def is_new(path):
        if path not in stops:
            stops.append(path)
            return True
        return False

    for _ in range(100):
        with stopping_at(is_new), suppress(Stopped):
            ablate(two_arms, PATENTS, broken, workers=1)
            break

    def records(out):
        return {path.name: json.loads(path.read_text()) | {"minutes": {}} for path in out.glob("results/*.json")}

    assert records(broken) == records(compared) and len(records(broken)) == 6
    assert set(broken.glob("results/*.json")) < set(stops) and len(stops) >= 19
    assert not list(broken.rglob("*.partial"))


AUDITING = """
import time
from bass_nb.data.corpus import Document
from bass_nb.scoring.near_copies import nearest_documents
nearest_documents(["a b c d e f g h i"], (time.sleep(60) or Document("a", "A.") for _ in "a"), workers=1)
"""


def test_sigterm_leaves_no_index_of_an_audit_behind(folder):
    (temporary := folder / "temporary").mkdir()
    job = subprocess.Popen([sys.executable, "-c", AUDITING], env=os.environ | {"TMPDIR": str(temporary)})
    wait_until(lambda: any(temporary.glob("*/index")))
    job.terminate()
    assert job.wait() == 128 + signal.SIGTERM and not any(temporary.iterdir())
