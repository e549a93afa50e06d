"""What worker processes import. It stays light, so that they start quickly."""

import os
import re
import time

import psutil

from bass_nb.parsers.annotation import Chunk, Dependency, Sentence, Word
from bass_nb.support import storage


def slow_parser(text, start, end, time_limit):
    """Hangs each word on the one before, slowly enough for a job to be interrupted."""
    time.sleep(0.03)
    words = tuple(Word(*word.span(), "NN") for word in re.compile(r"\S+").finditer(text, start, end))
    return Chunk(start, end, (Sentence(words, tuple(Dependency(i - 1, i, "dep") for i in range(1, len(words))), (0,)),))


def die_while_writing(pid):
    """In the process `pid`: be killed once a file of training rows is written, before it has its name."""
    if os.getpid() == pid:
        storage.flush = lambda path: psutil.Process().kill() if path.parent.name == "train" else None
