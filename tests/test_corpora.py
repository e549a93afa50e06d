"""Every form of a corpus gives the same documents."""

import csv
import gzip
import html
import io
import json
import re
import textwrap
from itertools import islice, permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    PATENTS,
    real,
    refused,
    warnings_of,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bass_nb import (
    read_corpus,
)
from bass_nb.data.cleaning import clean, clean_summary
from bass_nb.data.corpus import CorpusConfig, Fault, scan_corpus

TEXTS = ["The mill stopped at noon.", 'Its shaft is 4" thick.', '"We will mend it, said the miller.']
SUMMARIES = ["Mill stops.", "Thick shaft.", "Miller vows."]
PAIRS = list(zip(TEXTS, SUMMARIES, strict=True))
ROWS = [{"text": text, "summary": summary} for text, summary in PAIRS]
RECORDS = [
    {"publication_number": f"00{number}", "description": text, "abstract": f"No. {number}"}
    for number, text in enumerate(['A self-closing valve, "new"; 5 µm & <b>.', "A pump. " * 30_000, "NA"])
]


@pytest.fixture
def saved(folder):
    def saved(name, content):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return saved


def table(records, **dialect):
    writer = csv.DictWriter(out := io.StringIO(), list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(source, **config):
    return [(d.id, d.text, d.summary) for d in read_corpus(source, CorpusConfig(**config))]


def pairs(source, **config):
    return [(text, summary) for _, text, summary in read(source, **config)]


@pytest.mark.parametrize("sample", [None, "uncased", "cased", "sample"])
def test_bigpatents_forms_read_alike(sample, saved, folder):
    corpus = RECORDS
    if sample:
        with gzip.open(real(f"corpora/bigpatent/{sample}.jsonl.gz")) as file:
            corpus = list(map(json.loads, islice(file, 10)))
    expected = [(r["publication_number"], clean(r["description"]), clean_summary(r["abstract"])) for r in corpus]
    saved("tree/train/a/data000000000000.gz", lines(corpus[:2]))
    saved("tree/train/b/data000000000000.gz", lines(corpus[2:]))
    pq.write_table(pa.Table.from_pylist(corpus), saved("hub/data/train-00000-of-00001.parquet", b""))
    for source in (folder / "tree", folder / "hub", f"hf:{folder / 'hub'}"):
        assert read(source) == expected and {d.split for d in read_corpus(source)} == {"train"}
    forms = {"a.jsonl": lines(corpus), "a.jsonl.gz": lines(corpus), "a.json": json.dumps(corpus, indent=1)}
    forms |= {"b.json": lines(corpus), "a.CSV": table(corpus), "a.tsv": table(corpus, delimiter="\t")}
    for name, content in forms.items():
        assert read(saved(name, content)) == expected, name


def test_files_as_people_save_them_read_alike(saved):
    expected = read(saved("clean.jsonl", lines(RECORDS)))
    wrapped = [
        r | {"description": textwrap.fill(html.escape(r["description"]), 9, break_long_words=False)} for r in RECORDS
    ]
    renamed = [dict(zip((" ID", "Article ", "HIGHLIGHTS"), r.values(), strict=True)) for r in RECORDS]
    messy = {
        "bom.jsonl": "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n"),
        "array.jsonl": json.dumps(RECORDS),
        "bom.json": "\ufeff\n" + json.dumps(RECORDS),
        "wrapped.csv": table(wrapped),
        "excel.csv": "\ufeffsep=;\r\nMy PATENTS;;\r\n;;\r\n" + table(renamed, delimiter=";") + ";;\r\n\r\n",
        "mac.csv": table(RECORDS, lineterminator="\r"),
        "unquoted.tsv": "id\ttext\tsummary\n" + "".join("\t".join(r.values()) + "\n" for r in RECORDS),
    }
    for name, content in messy.items():
        assert read(saved(name, content)) == expected, name


def test_other_columns_must_be_named(saved):
    expected = read(saved("clean.jsonl", lines(RECORDS)))
    odd = saved("odd.csv", table([dict(zip(("Key", "Body Text", "Gist"), r.values(), strict=True)) for r in RECORDS]))
    assert read(odd, id_column="key", text_column="body text", summary_column="GIST") == expected
    with refused("--text-column"):
        read(odd)
    with refused("no column 'gits'"):
        read(odd, text_column="body text", summary_column="gits")
    assert read(saved("one.csv", "text\nA valve, a pipe.\n")) == [("one:1", "A valve, a pipe.", None)]


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('ab ,;"\t\n|é', min_size=1).filter(str.strip), min_size=1), st.sampled_from(",;\t|"))
def test_any_cell_survives(cells, separator):
    assume(separator != "\t" or not any(re.search(r"\n[^\n]*\t", cell) for cell in cells))  # those lines read as rows
    with TemporaryDirectory() as folder:
        content = table([{"id": i, "text": cell} for i, cell in enumerate(cells)], delimiter=separator)
        (path := Path(folder, "any.csv")).write_bytes(content.encode())
        assert [text for _, text, _ in read(path)] == list(map(clean, cells))


def test_a_folder_of_text_files_is_a_corpus(saved, folder):
    for name in ("texts/test/b.txt", "texts/train/a test of a train.txt", "texts/README.txt", "texts/.hidden/c.txt"):
        saved(name, "A valve.\r\n")
    assert [(d.id, d.split) for d in read_corpus(folder / "texts")] == [
        ("test/b", "test"),
        ("train/a test of a train", "train"),
    ]


def test_conllu_holds_several_documents(saved):
    word = "1\tGo\tgo\tVERB\tVB\t_\t0\troot\t_\t_\n\n"
    ready = saved("ready.conllu", f"# newdoc id = a\n# summary = Short.\n{word}# newdoc id = b\n{word}{word}")
    assert read(ready) == [("a", "Go", "Short."), ("b", "Go Go", None)]


@pytest.mark.parametrize("with_news", [False, True])
def test_wrapping_changes_nothing_and_a_heading_stays_a_heading(with_news):
    paragraphs = [d.text for d in read_corpus(PATENTS)]
    if with_news:
        paragraphs[1:] = [d.text for d in islice(read_corpus(real("corpora/other/cnndm.jsonl.gz")), 40)]
    for paragraph in paragraphs:
        for width in (30, 55, 72, 100):
            wrapped = textwrap.fill(paragraph, width, break_long_words=False, break_on_hyphens=False)
            assert clean(wrapped) == paragraph, wrapped
        assert clean("Harbour notes\n" + textwrap.fill(paragraphs[0], width)) == "Harbour notes\n\n" + paragraphs[0]


def test_layouts_of_json_read_alike(saved, folder):
    layouts = {
        "columns.json": json.dumps({"id": [7, 8, 9], "text": TEXTS, "summary": SUMMARIES}, indent=1),
        "pandas.json": json.dumps({"text": dict(enumerate(TEXTS)), "summary": dict(enumerate(SUMMARIES))}),
        "split.json": json.dumps({"columns": ["text", "summary"], "data": [list(row.values()) for row in ROWS]}),
        "under.json": json.dumps({"description": "Mill news", "authors": [{"name": "A"}], "items": ROWS}),
        "by_id.json": json.dumps(dict(zip("xyz", ROWS, strict=True))),
        "lines.json": lines(ROWS),
        "blurb.csv": table([{"description": "Mill news", **row} for row in ROWS]),
    }
    for name, content in layouts.items():
        assert pairs(saved(name, content)) == list(zip(TEXTS, SUMMARIES, strict=True)), name
    assert pairs(folder / "under.json", text_column="items") == pairs(folder / "under.json")
    assert pairs(saved("one.json", json.dumps({"id": "a", "text": TEXTS}))) == [("\n\n".join(TEXTS), None)]


def test_aligned_files_are_a_corpus(saved, folder):
    for number, names in enumerate(
        [("val.source", "val.target"), ("src-val.txt", "tgt-val.txt"), ("val.src.gz", "val.tgt.gz")]
    ):
        for name, column in zip(names, (TEXTS, SUMMARIES), strict=True):
            saved(f"aligned{number}/{name}", "\r\n".join(column) + "\r\n" * (1 + (column is TEXTS)))
        for source in (folder / f"aligned{number}", folder / f"aligned{number}" / names[0]):
            assert pairs(source) == list(zip(TEXTS, SUMMARIES, strict=True))
            assert {document.split for document in read_corpus(source)} == {"validation"}
    saved("aligned0/val.target", "Only one.\n")
    with refused("val.source has 3 and"):
        read(folder / "aligned0")


def test_a_story_has_its_highlights(saved):
    story = saved("mill.story", "The mill stopped.\n\n@highlight\n\nMill stops\n\n@highlight\n\nNo flour\n")
    assert pairs(story) == [("The mill stopped.", "Mill stops\nNo flour")]


def test_stray_quotes_in_a_tab_separated_file_are_characters(saved):
    for order in permutations(['"It is old', "It is new", 'It is 4"', '"It" is']):
        content = "id\ttext\tsummary\n" + "".join(f"{n}\t{text}\tNo. {n}\n" for n, text in enumerate(order))
        assert read(saved("stray.tsv", content)) == [(str(n), text, f"No. {n}") for n, text in enumerate(order)]
    assert pairs(saved("stray.tsv", 'text\tsummary\n"It is\tAbout 4"\n')) == [('"It is', 'About 4"')]


def test_what_was_chosen_or_passed_over_is_said(saved, folder):
    blurbs = table([{"description": "Mill news", **row} for row in ROWS])
    assert "the column 'text'" in warnings_of(read, saved("blurb.csv", blurbs))
    with refused("line 2: a quotation mark"):
        read(saved("stray.csv", 'id,text,summary\n1,"A,a\n2,B 4",b\n'))
    assert "Latin alphabet" in warnings_of(read, saved("greek.txt", "Ο μύλος σταμάτησε το μεσημέρι."))
    assert warnings_of(read, saved("plain.jsonl", lines(ROWS))) == ""

    saved("scans/mill.pptx", "%PDF")
    with refused("Skipped: mill.pptx. We read files that end in .jsonl"):
        read(folder / "scans")


def splits(source, split=None, **config):
    return [(d.split, d.summary) for d in read_corpus(source, CorpusConfig(**config), split)]


def test_a_hub_dataset_has_splits_and_configurations(saved, folder):
    card = {"train": "train.jsonl", "test": "test.jsonl", "eu_test": "eu.jsonl"}
    configurations = [
        {"config_name": "all", "default": True, "data_files": [{"split": s, "path": path} for s, path in card.items()]},
        {"config_name": "small", "data_files": [{"split": "test", "path": "eu.jsonl"}]},
    ]
    saved("bills/README.md", f"---\n{json.dumps({'configs': configurations})}\n---\n")
    for name, row in zip(card.values(), ROWS, strict=True):
        saved(f"bills/{name}", lines([row]))
    hub = f"hf:{folder / 'bills'}"
    assert "Leaving out eu_test" in warnings_of(splits, hub)
    assert splits(hub) == [("train", SUMMARIES[0]), ("test", SUMMARIES[1])]
    assert splits(hub, test_split="eu_test") == [("train", SUMMARIES[0]), ("test", SUMMARIES[2])]
    assert splits(hub, "eu_test") == splits(f"{hub}:small") == [("test", SUMMARIES[2])]


def test_one_split_of_the_hub_is_read_without_the_others():
    def only_test():
        yield ROWS[0]

    def never():
        raise AssertionError("the training split was read")
        yield

    with patch("datasets.load_dataset", return_value={"train": never(), "test": only_test()}) as load:
        assert splits("hf:owner/bills:small@refs/pr/1", "test") == [("test", SUMMARIES[0])]
    load.assert_called_once_with("owner/bills", "small", revision="refs/pr/1", streaming=True)


def test_a_bad_record_costs_only_itself_and_is_named(saved, folder):
    good = lines(RECORDS[:1]).encode()
    bad = [
        b'{"text": "cut\n',
        b"[1]\n",
        b'{"description": " "}\n',
        b'{"title": "x"}\n',
        b'{"description": 5}\n',
        b'{"description": "caf\xe9"}\n',
    ]
    found = list(scan_corpus(saved("bad.jsonl", good + b"".join(bad) + good)))
    assert [f.source.split(", ")[-1] for f in found if isinstance(f, Fault)] == [f"line {n}" for n in range(2, 8)]
    assert len(found) == 8 and "UTF-8" in found[6].reason

    (folder / "cut.jsonl.gz").write_bytes(gzip.compress(good * 1000)[:-9])
    assert "cut off" in list(scan_corpus(folder / "cut.jsonl.gz"))[-1].reason


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.txt", "", "empty"),
        ("empty.jsonl", "\n", "no document"),
        ("wide.txt", "A valve.".encode("utf-16"), "UTF-8"),
        ("lines.txt", lines(ROWS), "it holds JSON"),
        ("indented.txt", json.dumps(ROWS, indent=1), "it holds JSON"),
        ("indented.jsonl", json.dumps(ROWS, indent=1), "must end in .json"),
        ("table.txt", table(ROWS, delimiter="\t"), "it holds a table"),
        ("cut.json", '[{"text": "a"}, {"te', "not valid JSON"),
        ("false.parquet", "text", "not a Parquet file"),
        ("commas.csv", "id,text\n1,a, b\n", "line 2: 3 cells"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_a_bad_file_is_refused_with_its_cause(name, content, cause, saved):
    with refused(cause):
        read(saved(name, content))


def test_the_drawn_split_follows_its_seed(saved):
    many = saved("many.jsonl", lines(RECORDS[:1]) * 50)
    first, again, other = ([d.split for d in read_corpus(many, CorpusConfig(split_seed=seed))] for seed in (0, 0, 1))
    assert first == again != other
