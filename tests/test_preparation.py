"""Every fault of a preparation for real, against an undisturbed one."""

import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from unittest.mock import Mock, patch

import psutil
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from helpers import PATENTS, SUPPORT, TOY, all_gone, refused, stored_rows, wait_until, write_lines
from stand_in_parser import die_while_writing, slow_parser

from bass_nb import prepare
from bass_nb.models.reading import InputConfig
from bass_nb.parsers.corenlp import shared_corenlp
from bass_nb.parsers.registry import PARSERS
from bass_nb.runs.dataset import PreparedDataset
from bass_nb.runs.preparation import Counts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stand_in")]
RECORDS = [
    {"id": n, "text": f"Valve {n} turns an arm. The arm lifts a lid.", "summary": f"Valve {n}."} for n in range(300)
]
with patch.dict(PARSERS, slow=slow_parser):
    SLOW, FAST = InputConfig(parser="slow"), InputConfig()
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
LOCAL |= {"threads_per_worker": 1, "scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
with_java = pytest.mark.xdist_group("java")


@pytest.fixture
def corpus(folder):
    return write_lines(folder / "corpus.jsonl", RECORDS)


@pytest.fixture
def small(folder):
    return write_lines(folder / "small.jsonl", RECORDS[:12])


@pytest.fixture
def prepared(folder, corpus):
    def prepared(name, source=corpus, config=SLOW, **options):
        return prepare(source, folder / name, config, **{"shard_size": 10, "workers": 1, **options})

    return prepared


@pytest.fixture
def undisturbed(made_once, corpus):
    """The counts and the rows of a preparation that was left alone."""
    made = made_once("undisturbed", lambda out: prepare(corpus, out, SLOW, shard_size=10, workers=2))
    stored, expected = PreparedDataset(made).counts, stored_rows(made)
    counts = Counts(*(stored[name] for name in ("read", "prepared", "failed", "splits", "copies")))
    assert counts.read == counts.prepared == len({row["id"] for _, row in expected}) == 300
    return counts, expected


def done(out):
    return len(list(out.glob("work/outcomes/*.json")))


def launch(corpus, out, parser="slow", **environment):
    options = ["--out", out, "--set", f"input.parser={parser}", "--workers", "2", "--shard-size", "10"]
    command = [sys.executable, SUPPORT / "preparing_job.py", "prepare", corpus, *options]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, env=os.environ | environment
    )


def under_way(corpus, out, **options):
    before, job = done(out), launch(corpus, out, **options)
    wait_until(lambda: done(out) > before or job.poll() is not None)
    return job, psutil.Process(job.pid).children(recursive=True)


def test_a_job_that_is_disturbed_in_four_ways_gives_the_same_dataset(prepared, undisturbed, corpus, folder):
    """A second run comes, the command is killed, a worker is killed, and writes fail."""
    (counts, expected), out = undisturbed, folder / "disturbed"
    job, children = under_way(corpus, out)
    for process in (family := [psutil.Process(job.pid), *children]):
        process.suspend()
    with refused("Another run is writing"):
        prepared("disturbed")
    job.kill()
    for process in children:
        process.resume()
    assert all_gone(family) and 0 < done(out) < 30
    with refused("not finished"):
        PreparedDataset(out)

    job, children = under_way(corpus, out)
    next(child for child in children if "LokyProcess" in " ".join(child.cmdline())).kill()
    errors = job.communicate()[1]
    assert (
        job.returncode == 1 and "A worker was killed" in errors and "Traceback" not in errors and all_gone(children)
    ), errors

    job = launch(corpus, out, LARGEST_FILE="1500")
    errors = job.communicate()[1]
    assert job.returncode == 1 and "File too large" in errors and "Traceback" not in errors and done(out) < 30, errors

    assert prepared("disturbed", workers=2) == counts and stored_rows(out) == expected
    assert not list((out).rglob("*.partial"))


def test_ctrl_c_leaves_no_worker_and_no_java(corpus, folder):
    job, children = under_way(corpus, folder / "interrupted", parser="fast")
    assert any("corenlp" in " ".join(child.cmdline()) for child in children)
    os.killpg(job.pid, signal.SIGINT)
    errors = job.communicate()[1]
    assert job.returncode == 130 and "Traceback" not in errors and all_gone(children), errors


def test_a_cluster_outlives_its_workers(prepared, undisturbed, folder):
    """One is killed on the way. The other dies when it has written a shard's rows and not yet renamed the file."""
    counts, expected = undisturbed
    with LocalCluster(n_workers=2, **LOCAL) as cluster:
        victim, writer = (psutil.Process(worker.pid) for worker in cluster.workers.values())
        with Client(cluster) as client:
            client.run(die_while_writing, writer.pid)
        killer = threading.Thread(target=lambda: wait_until(lambda: done(folder / "cluster") > 2) and victim.kill())
        killer.start()
        assert prepared("cluster", workers=None, scheduler=cluster.scheduler_address) == counts
        killer.join()
    assert stored_rows(folder / "cluster") == expected and all_gone([victim, writer])
    assert not list((folder / "cluster").rglob("*.partial"))


def test_without_workers_a_job_stops_and_the_next_finishes_it(prepared, undisturbed, folder):
    counts, expected = undisturbed
    with LocalCluster(n_workers=1, **LOCAL) as cluster:
        expiry = threading.Thread(target=lambda: wait_until(lambda: done(folder / "expired") > 2) and cluster.scale(0))
        expiry.start()
        with refused("no worker left"):
            prepared("expired", workers=None, scheduler=cluster.scheduler_address, wait=1)
        expiry.join()
    assert prepared("expired", workers=2) == counts and stored_rows(folder / "expired") == expected


def sabotaged(text, start, end, time_limit, fast=PARSERS["fast"]):
    if text.startswith("Valve 9"):
        raise ValueError("an odd sentence")
    if number := {"Valve 5": 5, "Valve 7": 7}.get(text[:7]):
        java = psutil.Process(shared_corenlp("fast").process.pid)
        java.suspend()
        if number == 7:
            threading.Timer(0.3, java.kill).start()
    return fast(text, start, end, 1 if number == 5 else time_limit)


@with_java
def test_a_failure_costs_one_document_and_a_retry_parses_only_those(prepared, small, folder, java):
    """A malformed line, an empty text, a JVM that hangs and a parser that chokes. A JVM that dies once costs none."""
    write_lines(small, [RECORDS[0], '{"id": 1, "text": "cut', RECORDS[2], RECORDS[3] | {"text": ""}, *RECORDS[4:12]])
    with patch.dict(PARSERS, fast=sabotaged):
        faulty = prepared("faulty", small, FAST)
    assert (faulty.read, faulty.prepared, faulty.failed) == (12, 8, 4)
    failures = list(map(json.loads, (folder / "faulty/failures.jsonl").read_text().splitlines()))
    assert [failure["source"] for failure in failures] == [f"{small}, line {line}" for line in (2, 4, 6, 10)]
    for failure, cause in zip(failures, ["not valid JSON", "empty", "more than 1 s", "an odd sentence"], strict=True):
        assert cause in failure["reason"]

    write_lines(small, RECORDS[:12])
    with refused("line 2 failed before and has changed: add --retry"):
        prepared("faulty", small, FAST)
    with patch.dict(PARSERS, fast=(counting := Mock(wraps=PARSERS["fast"]))):
        assert prepared("faulty", small, replace(FAST, time_limit=99), retry=True).failed == 0
    assert sum(call.args[0].startswith("Valve") for call in counting.call_args_list) == 4
    assert prepared("clean", small, FAST).prepared == 12
    assert stored_rows(folder / "faulty") == stored_rows(folder / "clean")


def always_killed(text, start, end, time_limit, fast=PARSERS["fast"]):
    def kill_instead(*_):
        shared_corenlp("fast").process.kill()

    with patch("pickle.dump", kill_instead):  # which sends the text
        return fast(text, start, end, time_limit)


@with_java
def test_a_fault_of_the_machine_stops_the_job_and_fails_no_document(prepared, small, folder, java):
    prepared("clean", small, FAST)
    for parser, cause in [
        (Mock(side_effect=subprocess.CalledProcessError(1, "java_home")), "so we take it to be broken"),
        (Mock(side_effect=MemoryError), "ran out of memory"),
        (always_killed, "killed twice"),
    ]:
        with patch.dict(PARSERS, fast=parser), refused(cause):
            prepared("machine", small, FAST)
    assert prepared("machine", small, FAST).failed == 0 and stored_rows(folder / "machine") == stored_rows(
        folder / "clean"
    )


def test_another_variant_or_tokenizer_needs_no_second_parse(prepared, small, folder):
    prepared("clean", small, FAST)
    with patch("bass_nb.parsers.registry.shared_corenlp", side_effect=AssertionError("parsed again")):
        prepared("reused", small, InputConfig(variant="src"), parses=folder / "clean")
        assert not prepared(
            "bert", small, FAST, parses=folder / "clean", tokenizer="google-bert/bert-base-uncased"
        ).failed
    prepared("fresh", small, InputConfig(variant="src"))
    assert stored_rows(folder / "reused") == stored_rows(folder / "fresh") != stored_rows(folder / "bert")
    with refused("input.parser = 'fast', not 'slow'"):
        prepared("other", small, parses=folder / "clean")


def test_a_change_to_the_input_or_the_settings_is_named_and_changes_nothing(prepared, small, folder):
    prepared("clean", small, FAST)
    before = stored_rows(folder / "clean")
    for changed, cause in [
        ([*RECORDS[:11], RECORDS[11] | {"summary": "New."}], "line 12 is different"),
        (RECORDS[:13], "line 13 is new"),
        (RECORDS[:10], "line 11 is gone"),
    ]:
        with refused(cause):
            prepared("clean", write_lines(small, changed), FAST)
    write_lines(small, RECORDS[:12])
    with refused("tokenizer = "):
        prepared("clean", small, FAST, tokenizer="google-bert/bert-base-uncased")
    with refused("holds other files"):
        prepare(small, folder, FAST)
    assert stored_rows(folder / "clean") == before


def test_ready_parses_need_no_parser_and_a_broken_one_costs_only_itself(prepared, folder):
    good = "1\tValves\tvalve\tNOUN\tNNS\t_\t2\tnsubj\t_\t_\n2\tturn\tturn\tVERB\tVBP\t_\t0\troot\t_\t_\n\n"
    (folder / "train.conllu").write_text(f"# newdoc id = a\n{good}# newdoc id = b\n{good.replace('root', '_')}")
    with patch.dict(PARSERS, fast=Mock(side_effect=AssertionError("parsed again"))):
        assert prepared("ready", folder / "train.conllu", FAST).failed == 1
    assert len(PreparedDataset(folder / "ready").split("train")[0].adjacency) == 3


def test_a_job_with_nothing_to_do_reads_its_stored_corpus_once(dataset):
    """Apart from the sample that is built again, whose size is bounded."""
    with (
        patch.multiple("bass_nb.runs.preparation", check_kept_parses=Mock(), check_stored_inputs=Mock()),
        patch("pyarrow.parquet.ParquetFile", wraps=pq.ParquetFile) as opening,
    ):
        prepare(PATENTS, dataset, TOY.input, shard_size=6, check=list)
    opened = [call.args[0] for call in opening.call_args_list]
    assert [opened.count(path) for path in dataset.glob("work/documents/*")] == [1] * 4
