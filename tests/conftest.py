"""What every test starts from: clean registries, saved parses, and a dataset, a run and a comparison to copy."""

import gc
import os
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock
from helpers import PATENTS, TOY, as_a_fresh_process, lines_of, write_lines
from saved_parses import SavedParser
from stand_in_parser import slow_parser

from bass_nb import ablate, load_experiment, prepare, run
from bass_nb.parsers import corenlp, registry
from bass_nb.runs.comparisons import Comparison
from bass_nb.support.pretrained import load_tokenizer


def pytest_addoption(parser):
    parser.addoption("--save-parses", action="store_true", help="Parse what tests/saved_parses.jsonl.gz lacks.")


def pytest_collection_finish():
    gc.freeze()  # each training collects garbage, and would go through all the libraries' objects


@pytest.fixture(scope="session", autouse=True)
def saved_parses(request):
    saved = SavedParser(may_grow=request.config.getoption("--save-parses"))
    with patch.object(registry, "shared_corenlp", lambda name: saved):
        yield saved


@pytest.fixture
def java():
    """The real parser, in place of the saved parses."""
    with patch.object(registry, "shared_corenlp", corenlp.shared_corenlp):
        yield


@pytest.fixture(autouse=True)
def isolated():
    with as_a_fresh_process(), patch.dict(os.environ), patch.object(sys, "path", list(sys.path)):
        yield


@pytest.fixture
def folder(tmp_path):
    return tmp_path


@pytest.fixture
def stand_in():
    """The parser `slow`, which needs no Java."""
    registry.PARSERS["slow"] = slow_parser


@pytest.fixture(scope="session")
def tokenizer():
    return load_tokenizer("FacebookAI/roberta-base")


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """From a name and a function that fills a folder to that folder, which all of pytest's workers share."""
    home = tmp_path_factory.getbasetemp()
    home = home.parent if "PYTEST_XDIST_WORKER" in os.environ else home

    def made(name, make):
        with FileLock(home / f"{name}.lock"):
            if not (done := Path(home, f"{name}.done")).exists():
                shutil.rmtree(home / name, ignore_errors=True)
                with as_a_fresh_process():
                    make(home / name)
                done.touch()
        return home / name

    return made


@pytest.fixture
def dataset(made_once, folder):
    """The sample patents as `TOY` reads them, in four shards."""
    made = made_once("dataset", lambda out: prepare(PATENTS, out, TOY.input, shard_size=6, workers=1))
    return shutil.copytree(made, folder / "data")


@pytest.fixture
def finished(made_once, folder):
    """A whole run of `TOY` on the sample patents."""
    return shutil.copytree(made_once("run", lambda out: run(TOY, PATENTS, out, workers=1)), folder / "run")


@pytest.fixture(scope="session")
def two_arms():
    arms = {"plain": {}, "greedy": {"weights": "plain", "search.beams": 1}}
    return Comparison(load_experiment(TOY, {"input.vocabulary": 300}), arms, test_every=4)


@pytest.fixture
def compared(made_once, folder, two_arms):
    """The working folder of `two_arms` on the sample patents."""
    made = made_once("comparison", lambda out: ablate(two_arms, PATENTS, out, workers=1))
    return shutil.copytree(made, folder / "compared")


@pytest.fixture
def with_a_copy(folder):
    """The sample patents, with a near-copy of a training document among the test documents."""
    patents, first = shutil.copytree(PATENTS, folder / "patents"), lines_of(PATENTS / "train.jsonl")[0]
    copy = first | {"publication_number": "copy", "description": "Again: " + first["description"]}
    write_lines(patents / "test.jsonl", [*lines_of(PATENTS / "test.jsonl"), copy])
    return patents
