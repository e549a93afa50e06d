"""What the checks share."""

import io
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from bass_nb.parsers.annotation import Chunk, Dependency, Sentence, Word
from bass_nb.support import storage


def real(part, check):
    """A path in the real data, or None after saying that `check` is skipped."""
    if folder := os.environ.get("BASS_CORPORA"):
        return Path(folder, part)
    print(f"Skipped, because BASS_CORPORA is not set: {check}", file=sys.__stderr__)


def chromium(check):
    """The browser's path, or None after saying that `check` is skipped."""
    if found := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None):
        return found
    print(f"Skipped, because Chromium is not on the path: {check}", file=sys.__stderr__)


def firefox(check):
    """The same for Firefox."""
    if found := shutil.which("firefox-esr") or shutil.which("firefox"):
        return found
    print(f"Skipped, because Firefox is not on the path: {check}", file=sys.__stderr__)


def python(*arguments, **options):
    """Run Python in a process of its own, with the libraries already imported if `warm.py` is serving."""
    command = [sys.executable, "-S", Path(__file__).with_name("warm.py"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def bass(*arguments, **options):
    return python("-m", "bass_nb", *arguments, **options)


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
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(line + "\n" for line in lines))
    return path


def stored_rows(folder):
    """All that training could read from a dataset."""
    shards = sorted(path for split in ("train", "validation", "test") for path in Path(folder, split).glob("*"))
    return [(path.parent.name, row) for path in shards for row in pq.ParquetFile(path).read().to_pylist()]


def slow_parser(text, start, end, time_limit):
    """Hangs each word on the one before, slowly enough for a job to be interrupted."""
    time.sleep(0.03)
    words = tuple(Word(*word.span(), "NN") for word in re.compile(r"\S+").finditer(text, start, end))
    return Chunk(start, end, (Sentence(words, tuple(Dependency(i - 1, i, "dep") for i in range(1, len(words))), (0,)),))


def die_while_writing(pid):
    """In the process `pid`: be killed once a file of training rows is written, before it has its name."""
    if os.getpid() == pid:
        storage.flush = lambda path: psutil.Process().kill() if path.parent.name == "train" else None
