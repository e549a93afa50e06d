"""A corpus's own coreference and graphs reach the model, each span on its words."""

import json
import re
from dataclasses import replace
from unittest.mock import patch

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import PATENTS, TOY, bass, lines_of, refused, stored_rows, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from bass_nb import Summarizer, ablate, build_graph, load_experiment, parse, prepare, read_parse, run
from bass_nb.alignment import Reader
from bass_nb.data.cleaning import CLEANINGS
from bass_nb.models.reading import InputConfig, source_of
from bass_nb.parsers.given_chains import with_given
from bass_nb.parsers.registry import PARSERS
from bass_nb.runs.ablation_results import ablation_tables
from bass_nb.runs.comparisons import Comparison
from bass_nb.runs.dataset import PreparedDataset

RECORD = {
    "text": "Ana Ruiz came. The surgeon left.",
    "summary": "She left.",
    "clusters": [[[0, 8], [15, 26]]],
    "graph": {"nodes": [[[0, 8], [15, 26]], [[9, 13]], [[27, 31]]], "edges": [[1, 0, "ARG0"], [2, 0, "ARG0"]]},
}
GRAPH, CHAINS = InputConfig(variant="given"), InputConfig(chains="given")
# Each as it stands in a file, and as it is read. A number follows, which tells it from every other.
WORDS = {"valve": "valve", "caf&eacute;": "café", "cafe\u0301": "café", "ﬁlter": "filter", "AT&amp;amp;T": "AT&T"}
WORDS |= {"re-\nplaced": "replaced", "pu\u200bmp": "pump", "🙂ok": "🙂ok", "The arm": "The arm"}
GAPS = [" ", "  ", "\r\n", "\n\n", ". The ", ".[12] A ", "\xa0", "\n• ", " &nbsp; ", ". It turns. ", " ||||| ", "\t"]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    parts=st.lists(st.tuples(st.sampled_from(list(WORDS)), st.sampled_from(GAPS)), min_size=1, max_size=40),
    read=st.sampled_from(["opening", "central", "windows"]),
    cleaning=st.sampled_from(list(CLEANINGS)),
    tokens=st.sampled_from([24, 70, 1024]),
)
def test_each_span_is_carried_to_its_own_words_or_counted(parts, read, cleaning, tokens, readers):
    text, nodes = "", []
    for number, (word, gap) in enumerate(parts):
        nodes.append([[len(text), len(text := f"{text}{word} no{number}x")]])
        text += gap
    reader = readers(replace(GRAPH, read=read, cleaning=cleaning, max_tokens=tokens))
    (clean,), annotation = source_of(
        {"text": text, "graph": {"nodes": nodes, "edges": []}}, reader.config, CLEANINGS[cleaning][0]
    )
    parsed = reader.text_reader.annotated(reader.parse(clean), clean, annotation)
    end = reader.text_reader.read_to(parsed.text)
    for number, ((word, _), spans) in enumerate(zip(parts, parsed.given.nodes, strict=True)):
        words = f"{WORDS[word] if cleaning == 'structured' else CLEANINGS['flat'][0](word)} no{number}x"
        if words in parsed.text[:end]:
            assert [parsed.text[start:stop] for start, stop in spans] == [words]
        else:
            assert all(stop == end and words.startswith(parsed.text[start:stop]) for start, stop in spans)
    assert parsed.given.lost == parsed.given.nodes.count(())


@pytest.fixture(scope="module")
def readers(tokenizer):
    reader = Reader(tokenizer)

    def with_config(config):  # copying a tokenizer takes longer than an example
        reader.config = reader.text_reader.config = config
        reader.text_reader._room = config.max_tokens - 2
        return reader

    return with_config


def phrases(graph):
    text = graph.graph["text"]
    return [[text[own[0][0] : own[-1][1]] for own in found] for _, found in graph.nodes(data="phrases")]


def test_json_parquet_the_hub_and_python_give_one_input(folder, tokenizer):
    PARSERS["fast"] = lambda *_: pytest.fail("A given graph needs no parser.")
    edges = [dict(zip(("head", "dependent", "label"), edge, strict=True)) for edge in RECORD["graph"]["edges"]]
    typed = RECORD | {"graph": RECORD["graph"] | {"edges": edges}}
    pq.write_table(pa.Table.from_pylist([typed]), folder / "train.parquet")
    on_the_hub = {"train": datasets.Dataset.from_list([RECORD | {"graph": json.dumps(RECORD["graph"])}])}
    expected = Reader(tokenizer, GRAPH)(RECORD)
    assert len(expected.adjacency) == 4 and expected.edges.labels.tolist() == ["ARG0"] * 2
    for number, source in enumerate(
        [write_lines(folder / "train.jsonl", [RECORD]), folder / "train.parquet", "hf:a/b"]
    ):
        with patch("datasets.load_dataset", return_value=on_the_hub):
            prepare(source, folder / str(number), GRAPH, workers=1)
        item = PreparedDataset(folder / str(number)).split("train")[0]
        assert (item.alignment == expected.alignment).all() and (
            item.edges.numbered() == expected.edges.numbered()
        ).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"clusters": [[[0, 8], [15, 99]]]}, "not within the text's 32 characters"),
        ({"clusters": None}, "it has no 'clusters'"),
        ({"clusters": [[0, 8]]}, "clusters[0][0] does not fit the form"),
        ({"clusters": [[[0, 7], [15, 25]]]}, "cut through a word"),
        ({"text": ["Ana Ruiz came.", "The surgeon left."]}, "its text is a list"),
        ({"graph": {"nodes": [[[0, 8]]], "edges": [[0, 1]]}}, "names a node that is not among the 1"),
        ({"graph": {"nodes": [[]], "edges": []}}, "node 0 has no span"),
    ],
)
def test_wrong_annotation_is_a_bad_record_only_if_it_is_asked_for(change, cause, folder):
    corpus = write_lines(folder / "train.jsonl", [RECORD, RECORD | change])
    assert prepare(corpus, folder / "asked", GRAPH if "graph" in change else CHAINS, workers=1).failed == 1
    (failure,) = lines_of(folder / "asked/failures.jsonl")
    assert failure["source"].endswith("line 2") and cause in failure["reason"]
    assert not prepare(corpus, folder / "unasked", InputConfig("none"), workers=1).failed


def test_edited_annotation_is_another_corpus(folder):
    prepare(write_lines(folder / "train.jsonl", [RECORD]), folder / "data", CHAINS, workers=1)
    with refused("line 1 is different"):
        prepare(write_lines(folder / "train.jsonl", [RECORD | {"clusters": []}]), folder / "data", CHAINS, workers=1)


@pytest.mark.parametrize("variant", ["src", "ppr", "entity"])
def test_a_chain_crosses_chunks_and_swallows_no_clause(variant, folder):
    text = "Ana Ruiz came. " + "Rain fell hard. " * 170 + "The surgeon who treated a boy left."
    parsed = with_given(parse(text), [[[0, 8], [text.index("The surgeon"), text.index(" left")]]])
    parsed.save(folder / "parse.json")
    nodes = phrases(build_graph(read_parse(folder / "parse.json"), variant))
    assert len(parsed.chunks) == 2 and ["Ana Ruiz", "The surgeon"] in nodes and ["a boy"] in nodes


def test_a_given_coordination_is_not_its_first_member():
    parsed = with_given(
        parse("Nora and Felix opened a shop. They sang. Nora left."), [[[0, 14], [30, 34]], [[0, 4], [41, 45]]]
    )
    assert all(own in phrases(build_graph(parsed, "entity")) for own in (["Nora", "Nora"], ["Felix"], ["They"]))


@pytest.fixture
def annotated(folder):
    """The sample patents with untidy spaces. A chain joins six early words, and a graph links all long ones."""
    for path in PATENTS.glob("*.jsonl"):
        records = [own | {"description": "  " + own["description"].replace(" a ", "  a ")} for own in lines_of(path)]
        for record in records:
            spans = [found.span() for found in re.finditer(r"[a-z]{6,}", record["description"])]
            record["clusters"] = [[span] for span in spans[-1:]] + [spans[2:8]]
            record["graph"] = {"nodes": [[span] for span in spans], "edges": [[0, n] for n in range(1, len(spans))]}
        write_lines(folder / "corpus" / path.name, records)
    return folder / "corpus"


ARMS = {
    "ours": {},
    "chains": {"input.chains": "given"},
    "graph": {"input.variant": "given"},
    "text": {"model.system": "rts2s"},
}


@pytest.mark.slow
def test_a_comparison_shows_what_each_arm_was_given_and_its_models_ask_for_it(annotated, folder):
    toy = load_experiment(TOY, {"training.steps": 1})
    arms = {"graph": ARMS["graph"]} | ARMS  # whose unparsed dataset comes first, and must give the others no parses
    found = ablate(Comparison(toy, arms), annotated, folder / "out", workers=1)
    table = ablation_tables(found)["graphs"].to_frame()
    assert list(table.index) == ["graph", "ours", "chains"] and (table["documents"] == 24).all()
    assert (
        table["no chain"].tolist() == [24, 0, 0]
        and table.loc["ours", "spans not read"] == 0 < table.loc["chains", "spans not read"]
    )
    rows = [row for _, row in stored_rows(next((folder / "out/datasets").glob("given-*")))]
    assert table.loc["graph", "nodes"] == sum(row["nodes"] - 1 for row in rows) / 24
    assert all(
        "tokens covered" in (folder / "out" / page).read_text() for page in ("report.html", "chains-seed-0/report.html")
    )

    record = lines_of(annotated / "test.jsonl")[0]
    for arm, column in {"chains": "clusters", "graph": "graph"}.items():
        summarizer = Summarizer.from_pretrained(model := folder / f"out/{arm}-seed-0/model")
        written = lines_of(model.with_name("summaries.jsonl"))[0]["summary"]
        assert summarizer({"text": record["description"], column: record[column]}) == [written]
        assert not bass("summarize", annotated / "test.jsonl", "--model", model).returncode
        assert not bass(
            "summarize", annotated / "test.jsonl", "--model", model, "--explain", "-o", folder / "a.html"
        ).returncode
        assert f"it has no '{column}'" in bass("summarize", PATENTS / "test.jsonl", "--model", model).stderr
        with refused(f"it has no '{column}'"):
            summarizer(record["description"])


@pytest.mark.slow
def test_an_arm_whose_graphs_are_mostly_empty_stops_before_any_training(annotated, folder):
    empty = {"clusters": [], "graph": {"nodes": [], "edges": []}}
    write_lines(annotated / "train.jsonl", [record | empty for record in lines_of(annotated / "train.jsonl")])
    with refused("The arm 'chains' has no given chain in 18 of its 24 documents"):
        ablate(Comparison(TOY, ARMS), annotated, folder / "out", workers=1)
    with refused("has no graph in 18 of its 24 documents"):
        run(load_experiment(TOY, ARMS["graph"]), annotated, folder / "run", workers=1)
    assert not list(folder.rglob("checkpoints"))


def test_the_commands_take_annotation_and_say_what_the_graphs_hold(folder):
    corpus = write_lines(folder / "train.jsonl", [RECORD])
    for option in ("--chains", "--variant"):
        assert len(json.loads(bass("graph", corpus, option, "given").stdout)["nodes"]) == 3
    said = bass("prepare", corpus, "--out", folder / "data", "--set", "input.variant=given", "--workers", 1).stdout
    assert "A graph has 3.0 nodes and 2.0 edges on average. 33.3% of the nodes have several mentions" in said


@pytest.mark.slow
def test_a_parser_that_looks_texts_up_is_told_of_the_test_sentence_and_may_be_mended(folder):
    comparison = lambda: Comparison(load_experiment(TOY, {"input.parser": "mine", "training.steps": 1}), {"mine": {}})  # noqa: E731
    PARSERS["mine"] = lambda text, *_: {}[text[:9]]
    with refused("We then tried it on a sentence of our own, 'The valve turns.'"):
        ablate(comparison(), PATENTS, folder, workers=1)
    PARSERS["mine"] = PARSERS["fast"]
    assert not ablate(comparison(), PATENTS, folder, workers=1)["missing"]
