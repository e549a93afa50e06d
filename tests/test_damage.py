"""Nothing is lost: the user's own files, damaged shards and checkpoints, a full disk, and advice that works."""

import json
import resource
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, patch

import pyarrow.parquet as pq
import pytest
import torch
from helpers import PATENTS, TOY, bass, refused, stored_rows, warnings_of, weights, write_lines
from stand_in_parser import slow_parser

from bass_nb import Summarizer, load_experiment, prepare, run, train
from bass_nb.parsers.registry import PARSERS

pytestmark = pytest.mark.slow


def prepared(out, source=PATENTS, **options):
    return prepare(source, out, TOY.input, shard_size=6, workers=1, **options)


@pytest.mark.parametrize(
    "name", ["report.html", "scores.json", "losses.json", "summaries.jsonl", "document_scores.jsonl", "run.json"]
)
def test_a_file_of_the_users_with_a_name_that_a_run_writes_is_left(name, folder):
    own = write_lines(folder / name, ["my notes"])
    with refused(name):
        run(TOY, PATENTS, own.parent)
    assert own.read_text() == "my notes\n"


@pytest.fixture
def mistakes(folder, tokenizer):
    transformers_config = write_lines(folder / "weightless/config.json", [{"model_type": "roberta"}])
    tokenizer.save_pretrained(transformers_config.parent)
    mistakes = [
        ({"model.init": str(transformers_config.parent)}, "Could not load"),
        ({"training.report_to": "wandb"}, "tracker"),
    ]
    return mistakes + [({"training.precision": "fp16"}, "fp16 needs a GPU")] * (not torch.accelerator.is_available())


def test_what_cannot_be_trained_is_refused_before_parsing_and_the_advice_works(mistakes, folder):
    write_lines(folder / "run/notes.txt", ["my notes"])
    with patch.dict(PARSERS, fast=(parser := Mock())):
        for changes, cause in mistakes:
            with refused(cause):
                run(load_experiment(TOY, changes), PATENTS, folder / "run")
    assert not parser.called and run(TOY, PATENTS, folder / "run")["documents"] == 4


def test_the_advice_also_works_after_train_has_recorded_its_settings(mistakes, dataset, folder):
    for changes, cause in mistakes:
        with refused(cause):
            train(load_experiment(TOY, changes), dataset, folder / "whole")
    assert train(TOY, dataset, folder / "whole").is_dir()


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def scramble(path):
    group = pq.read_metadata(path).row_group(0)
    ids = next(c for c in map(group.column, range(group.num_columns)) if c.path_in_schema.startswith("input_ids"))
    content, middle = path.read_bytes(), ids.data_page_offset + ids.total_compressed_size // 2
    path.write_bytes(content[:middle] + bytes(20) + content[middle + 20 :])


@pytest.mark.parametrize("damage", [Path.unlink, cut, scramble])
def test_a_damaged_shard_is_named_and_a_retry_rebuilds_it(damage, dataset, folder):
    expected = stored_rows(dataset)
    damage(dataset / "train/000001.parquet")
    with refused("train/000001.parquet is"):
        train(TOY, dataset, folder / "damaged")
    assert "Rebuilding 1 shard" in warnings_of(prepared, dataset, retry=True)
    assert stored_rows(dataset) == expected


def test_damaged_working_files_are_made_again(dataset):
    expected = stored_rows(dataset)
    for name in ("documents/000001.parquet", "parses/000001.parquet", "outcomes/000002.json", "tokenizer.json"):
        cut(dataset / "work" / name)
    assert prepared(dataset).prepared == 24 and stored_rows(dataset) == expected


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.pt", "trainer_state.json"])
def test_training_goes_on_from_the_checkpoint_before_a_damaged_one(name, finished, folder):
    copy = shutil.copytree(finished, folder / "copy", ignore=shutil.ignore_patterns("model"))
    cut(copy / "checkpoints/checkpoint-6" / name)
    assert f"checkpoint-6/{name} is missing or damaged" in warnings_of(train, TOY, copy / "dataset", copy)
    torch.testing.assert_close(weights(copy), weights(finished), atol=0, rtol=0)


def test_training_stops_if_no_checkpoint_is_whole(finished):
    shutil.rmtree(finished / "model")
    for path in finished.glob("checkpoints/*/optimizer.pt"):
        cut(path)
    with refused("No checkpoint is whole"):
        train(TOY, finished / "dataset", finished)


@contextmanager
def largest_file(size):
    """A limit on the size of files stands in for a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_named_and_with_room_the_same_call_ends_well(finished, folder):
    size = (finished / "model/model.safetensors").stat().st_size
    for limit in (size // 2, size + 1000):
        with largest_file(limit), refused(f"Could not write {folder}/full/checkpoints/checkpoint-3"):
            train(TOY, finished / "dataset", folder / "full")
    summarizer = Summarizer.from_pretrained(train(TOY, finished / "dataset", folder / "full"))
    torch.testing.assert_close(weights(folder / "full"), weights(finished), atol=0, rtol=0)
    with largest_file(size // 2), refused(f"Could not write {folder}/copy"):
        summarizer.save_pretrained(folder / "copy")


def test_a_model_knows_its_data_without_its_checkpoints(finished, folder):
    assert Summarizer.from_pretrained(finished / "model").trained_on["data"] == "patents"
    shutil.rmtree(finished / "checkpoints")
    for split in ("train", "test"):
        write_lines(
            folder / f"twice/{split}.jsonl", [{"text": f"Valve {n} turns.", "summary": "It turns."} for n in range(5)]
        )
    assert prepared(folder / "other", folder / "twice").copies == 5
    with refused("trained on other data"):
        train(TOY, folder / "other", finished)
    assert train(TOY, finished / "dataset", finished) == finished / "model"


def test_a_document_that_failed_is_reported_and_after_a_retry_the_run_takes_it_in(folder, stand_in):
    lost = json.loads((PATENTS / "test.jsonl").read_text().splitlines()[1])["description"]

    def choking(text, *span):
        assert text[:80] != lost[:80], "an odd sentence"
        return slow_parser(text, *span)

    command = [
        "run",
        "smoke",
        f"--data={PATENTS}",
        f"--out={folder / 'lossy'}",
        "--set=input.parser=slow",
        "--set=search.max_tokens=3",
    ]
    with patch.dict(PARSERS, slow=choking):
        done = bass(*command)
    assert done.returncode == 1 and "1 document(s) could not be parsed" in done.stderr
    assert "test.jsonl, line 2: the parser raised" in (folder / "lossy/report.html").read_text()

    prepare(PATENTS, folder / "lossy/dataset", replace(TOY.input, parser="slow"), retry=True)
    assert "gained documents" in bass(*command).stderr
    scores = json.loads((folder / "lossy/scores.json").read_text())
    assert (scores["documents"], scores["preparation"]["failed"]) == (4, 0)
