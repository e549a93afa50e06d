"""CoreNLP's answers from a file, so that only the parsers' own tests start Java."""

import gzip
from pathlib import Path

import pytest
from filelock import FileLock

from bass_nb.parsers.annotation import Parse
from bass_nb.parsers.corenlp import shared_corenlp

FILE = Path(__file__).resolve().parents[1] / "saved_parses.jsonl.gz"


def read_saved():
    """Each chunk, under its text and its offset."""
    parses = map(Parse.from_json, gzip.decompress(FILE.read_bytes()).splitlines())
    return {(own.text, own.chunks[0].start): own.chunks[0] for own in parses}


class SavedParser:
    def __init__(self, may_grow):
        self.chunks, self.may_grow = read_saved(), may_grow

    def annotate(self, text, offset=0, time_limit=None):
        if (text, offset) not in self.chunks:
            if not self.may_grow:
                pytest.fail(f"No parse of {text[:60]!r} is saved: run this test once with --save-parses.")
            self._save(text, shared_corenlp("fast").annotate(text, offset, time_limit))
        return self.chunks[text, offset]

    def _save(self, text, chunk):
        with FileLock(FILE.with_name(".lock")):
            self.chunks = read_saved() | {(text, chunk.start): chunk}
            lines = (Parse(own, (found,), "fast").to_json() for (own, _), found in sorted(self.chunks.items()))
            FILE.write_bytes(gzip.compress(b"".join(line + b"\n" for line in lines), mtime=0))
