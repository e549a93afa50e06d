"""What the tests share."""

import io
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import psutil
import pyarrow.parquet as pq
import pytest
from safetensors.torch import load_file

from bass_nb import BassError, cli, load_experiment
from bass_nb.attention import PROPAGATIONS
from bass_nb.layers import LAYERS
from bass_nb.models.families import FAMILIES
from bass_nb.parsers.registry import PARSERS
from bass_nb.scoring.metrics import METRICS
from bass_nb.support.progress import warn_once
from bass_nb.usg import VARIANTS

SUPPORT = Path(__file__).resolve().parent
ROOT = SUPPORT.parents[1]
DATA = ROOT / "data"
PATENTS, VALVE = DATA / "patents", DATA / "parses/valve.json"
TOY = load_experiment("smoke", {"search.max_tokens": 3})
TEXT_ONLY = load_experiment(TOY, {"model.system": "rts2s"})
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")


def real(part):
    """A path in the real data. The test is skipped without it."""
    if not (folder := os.environ.get("BASS_CORPORA")):
        pytest.skip("BASS_CORPORA is not set")
    return Path(folder, part)


def program(*names):
    """The first of these programs that is installed. The test is skipped without one."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on the path")


def refused(words):
    """A block that must end in one of our errors, with these words in it."""
    return pytest.raises(BassError, match=re.escape(words))


@contextmanager
def as_a_fresh_process():
    """A block that leaves no rule, layer, metric, log handler or module of a user's behind."""
    logger, modules = logging.getLogger("bass_nb"), set(sys.modules)
    warn_once.cache_clear()
    with ExitStack() as undo:
        for table in (PARSERS, VARIANTS, METRICS, LAYERS, FAMILIES, PROPAGATIONS):
            undo.enter_context(patch.dict(table))
        undo.enter_context(patch.multiple(logger, handlers=[], propagate=True))
        undo.callback(logger.setLevel, logger.level)
        yield
    for name in set(sys.modules) - modules:
        if name.startswith("my_"):
            del sys.modules[name]


def bass(*arguments, input="", is_terminal=False):
    """Run the command in this process. Its standard error also gets the libraries' warnings, as a terminal would."""
    output, errors, status = io.StringIO(), io.StringIO(), 0
    with (
        as_a_fresh_process(),
        patch.multiple(sys, argv=["bass", *map(str, arguments)], stdin=io.TextIOWrapper(io.BytesIO(input.encode()))),
        patch.object(output, "isatty", return_value=is_terminal),
        patch.object(logging.getLogger("transformers"), "handlers", [logging.StreamHandler(errors)]),
        warnings.catch_warnings(record=True) as warned,
        redirect_stdout(output),
        redirect_stderr(errors),
    ):
        warnings.simplefilter("ignore", DeprecationWarning)  # as Python does outside pytest
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            cli.main()
        except SystemExit as ending:
            status = ending.code or 0
    said = [errors.getvalue(), *(f"{own.category.__name__}: {own.message}\n" for own in warned)]
    if isinstance(status, str):
        said, status = [*said, f"{status}\n"], 1
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), "".join(said))


def python(*arguments, **options):
    """Run Python in a process of its own, with the libraries already imported if `warm.py` is serving."""
    command = [sys.executable, "-S", SUPPORT / "warm.py", *map(str, arguments)]
    environment = {"PYTHON_EXEC": str(SUPPORT / "warm.py"), "PYTHONPATH": str(SUPPORT)}  # the first is for torchrun
    options["env"] = os.environ | environment | options.get("env", {})
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def weights(run):
    return load_file(run / "model/model.safetensors")


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def warnings_of(work, *arguments, **options):
    """The warnings that a call logs."""
    logged, logger = io.StringIO(), logging.getLogger("bass_nb")
    handler = logging.StreamHandler(logged)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        work(*arguments, **options)
    finally:
        logger.removeHandler(handler)
    return logged.getvalue()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(lambda: all(map(gone, processes)), 30)


def write_lines(path, records):
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(line + "\n" for line in lines))
    return path


def stored_rows(folder):
    """All that training could read from a dataset."""
    shards = sorted(path for split in ("train", "validation", "test") for path in Path(folder, split).glob("*"))
    return [(path.parent.name, row) for path in shards for row in pq.ParquetFile(path).read().to_pylist()]


_OPENED = []  # the lists that are being filled, since an audit hook cannot be removed
sys.addaudithook(lambda event, given: event == "open" and [found.append(Path(str(given[0]))) for found in _OPENED])


@contextmanager
def files_opened():
    """The path of each file that Python opens in this block."""
    _OPENED.append(found := [])
    try:
        yield found
    finally:
        _OPENED.pop()
