"""Samples of other people's corpora, fetched from public repositories at fixed commits and kept in runs/samples."""

import csv
import gzip
import json
import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bass_nb.data.named import fetch_files
from bass_nb.support.formats import Record

SAMPLES_FOLDER = Path(__file__).resolve().parents[2] / "runs/samples"


def _lines(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _cnndm(paths: list[Path]) -> Iterator[Record]:
    with paths[0].open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    uses = Counter(row["highlights"] for row in rows)  # the transcripts of one show all have the same
    for row in rows[60:660]:
        if uses[row["highlights"]] == 1:
            yield {"id": row["id"], "text": row["article"], "summary": row["highlights"]}


def _billsum(paths: list[Path]) -> Iterator[Record]:
    return ({"id": row["bill_id"], "text": row["text"], "summary": row["summary"]} for row in _lines(paths[0])[60:])


def _multinews(paths: list[Path]) -> Iterator[Record]:
    for row in _lines(paths[0])[60:]:
        articles = re.split(r"Passage \d+:\n", row["context"].replace("NEWLINE_CHAR", "\n"))[1:]
        yield {"id": row["_id"], "text": " ||||| ".join(map(str.strip, articles)), "summary": row["answers"][0]}


def _bigpatent_1(paths: list[Path]) -> Iterator[Record]:
    for text in (path for path in paths if path.parent.name == "docsutf8_NoFull"):
        abstract = text.parents[1] / "abs/docsutf8" / text.name
        yield {"id": text.stem, "text": text.read_text("utf-8").strip(), "summary": abstract.read_text("utf-8").strip()}


def _bigpatent_classes(paths: list[Path]) -> Iterator[Record]:
    for path in paths:
        with zipfile.ZipFile(path) as archive:  # whose three splits hold the same patents
            (name,) = (name for name in archive.namelist() if re.search(r"/test/\w/.*\.gz$", name))
            yield from map(json.loads, gzip.decompress(archive.read(name)).splitlines())


def _bigpatent_2(paths: list[Path]) -> Iterator[Record]:
    for number, row in enumerate(_lines(paths[0])[:13]):
        yield {"id": f"cased-{number:02d}", "text": row["input"], "summary": row["outputs"][0]}


def _dialogsum(paths: list[Path]) -> Iterator[Record]:
    files = {path.name: path for path in paths}
    written = files["test_output.txt"].read_text("utf-8").splitlines()
    for row, output in zip(_lines(files["dialogsum.test.jsonl"]), written, strict=True):
        yield {"id": row["fname"], "text": row["dialogue"], "summary": row["summary1"], "output": output}


def _qags(paths: list[Path]) -> Iterator[Record]:
    for path in paths:
        for number, row in enumerate(_lines(path)):
            for own in row["summary_sentences"]:
                votes = [answer["response"] == "yes" for answer in own["responses"]]
                judged = {"sentence": own["sentence"], "supported": 2 * sum(votes) > len(votes)}
                part = "XSum" if "xsum" in path.name else "CNN/DM"
                yield {"part": part, "article": number, "text": row["article"], **judged}


class Sample(NamedTuple):
    """A repository on GitHub, and how its files become records. Without `records`, they are kept as they are."""

    repository: str
    commit: str
    files: str
    records: Callable[[list[Path]], Iterator[Record]] | None


SAMPLES = {
    "gum": Sample(
        "UniversalDependencies/UD_English-GUM",
        "afb41ee9bca57991125814fa04d96a0e61470c8b",
        "not-to-release/sources/GUM_[an][ce]*.conllu",  # academic and news
        None,
    ),
    "gum-whole": Sample("amir-zeldes/gum", "72ce5ac14978a324c2fd18d49484e65292cbe316", "dep/*.conllu", None),
    "cnndm": Sample(
        "hillaryke/rag-optimization-cnn-dailymail",
        "03d05440507618d6bec073b46543696e5a47df20",
        "data/collection/cnn_dailymail_validation_subset.csv",
        _cnndm,
    ),
    "billsum": Sample(
        "SumitSonar/LexRank-Summarization-on-Billsum-data",
        "0baf0aee4d9272196c87159ac70c3c7bb998197d",
        "us_train_data.jsonl",
        _billsum,
    ),
    "multinews": Sample(
        "en-jai-neer/CompressKV",
        "5882b959a16b5deced314da52a493429fccfff5f",
        "data/LongBench/multi_news.jsonl",
        _multinews,
    ),
    "bigpatent-1": Sample(
        "yifan-guo01/EvalCraft",
        "61d9a790e0ddb1bc3d0046de89b64477994c6f73",
        "dataset/summ_keys/bigpatent/[ad]*/**/*.txt",
        _bigpatent_1,
    ),
    "bigpatent-classes": Sample(
        "huggingface/datasets",
        "23122d44ff0f2e2e63c95460bb7bf49893f19960",
        "datasets/big_patent/dummy/?/1.0.0/dummy_data.zip",
        _bigpatent_classes,
    ),
    "bigpatent-2": Sample(
        "OpenLMLab/LEval",
        "cd34b050269148aed75acbbe4a599873ad0f37e9",
        "LEval-data/Open-ended-tasks/patent_summ.jsonl",
        _bigpatent_2,
    ),
    "dialogsum-outputs": Sample("cylnlp/dialogsum", "848cc8c05e0a04def79326539de827f1b28786a0", "*/*test*", _dialogsum),
    "qags": Sample("W4ngatang/qags", "47798e9b63344e2d3fb4df2def6edc18e9402d30", "data/mturk_*.jsonl", _qags),
}


def sample(name: str) -> Path:
    """The folder of a sample, fetched if need be."""
    folder, (repository, commit, files, records) = SAMPLES_FOLDER / name, SAMPLES[name]
    if not folder.exists():
        SAMPLES_FOLDER.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=SAMPLES_FOLDER) as scratch:
            paths = fetch_files(Path(scratch, "source"), f"https://github.com/{repository}", commit, files)
            (built := Path(scratch, name)).mkdir()
            if records:
                (built / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records(paths)))
            else:
                for path in paths:
                    shutil.copy(path, built)
            built.rename(folder)
    return folder
