"""Any dependency graph, and the real references."""

import gzip
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import stanza
from helpers import ROOT, VALVE, real
from hypothesis import given, settings
from hypothesis import strategies as st
from stanza.protobuf import writeToDelimitedString

from bass_nb import build_graph, read_parse
from bass_nb.augmentation import augment
from bass_nb.display.graph_files import graph_json
from bass_nb.display.plots import plot_graph
from bass_nb.parsers.annotation import Chain, Chunk, Dependency, Mention, Parse, Sentence, Word
from bass_nb.parsers.coreference import resolve
from bass_nb.parsing import chunk_spans
from bass_nb.usg import VARIANTS

quick = settings(max_examples=250, derandomize=True, database=None, deadline=None)
TAGS = ["NN", "NNS", "NNP", "JJ", "VBZ", "VBN", "CD", "IN", "DT", "PRP", "POS", ".", ","]
LABELS = "det compound compound:prt amod cop nsubj case aux aux:pass mark cc punct mwe fixed ccomp xcomp dep nmod appos"

OF_A_PARSE = [name for name in VARIANTS if not callable(VARIANTS[name])]


@st.composite
def parses(draw):
    """CoreNLP's messages, so that copy nodes go through the real reader. Edges and mentions are arbitrary."""
    text, document = "", stanza.protobuf.Document()
    for size in draw(st.lists(st.integers(1, 8), min_size=1, max_size=3)):
        message, index = document.sentence.add(tokenOffsetBegin=0, tokenOffsetEnd=size), st.integers(1, size)
        for _ in range(size):
            form = draw(st.sampled_from(["a", "it", "said", "of", "10", "📷", "."]))
            span = {"codepointOffsetBegin": len(text), "codepointOffsetEnd": len(text) + len(form)}
            message.token.add(pos=draw(st.sampled_from(TAGS)), **span)
            text += form + " "
        edges = st.tuples(index, index, st.sampled_from(LABELS.split()), st.integers(0, 1))
        for head, dependent, label, copy in draw(st.lists(edges, max_size=16)):
            message.enhancedPlusPlusDependencies.edge.add(source=head, target=dependent, dep=label, targetCopy=copy)
            message.basicDependencies.edge.add(source=head, target=dependent, dep=label)
        message.enhancedPlusPlusDependencies.root.extend(draw(st.lists(index, max_size=2)))
    document.text = text
    with TemporaryDirectory() as folder:
        Path(folder, "drawn.pb").write_bytes(writeToDelimitedString(document).getvalue())
        sentences = list(read_parse(Path(folder, "drawn.pb")).sentences())

    def mention():
        number = draw(st.integers(0, len(sentences) - 1))
        start, head, last = sorted(draw(st.integers(0, len(sentences[number].words) - 1)) for _ in range(3))
        return Mention(number, start, last + 1, head)

    chains = [sorted(mention() for _ in range(size)) for size in draw(st.lists(st.integers(1, 3), max_size=4))]
    chains = tuple(Chain(tuple(chain), draw(st.integers(0, len(chain) - 1))) for chain in chains)
    return Parse(text, (Chunk(0, len(text), tuple(sentences), chains),), "random")


@quick
@given(parses())
def test_building_is_sound(parsed):
    spans = {word[:2] for sentence in parsed.sentences() for word in sentence.words}
    resolved = Parse(parsed.text, (resolve(parsed.text, parsed.chunks[0]),), "random")
    for variant, source in [*((variant, parsed) for variant in OF_A_PARSE), ("src", resolved)]:
        graph = build_graph(source, variant)
        assert graph_json(graph) == graph_json(build_graph(Parse.from_json(source.to_json()), variant))
        assert list(graph) == list(range(len(graph))) and all(head != node for head, node in graph.edges())
        assert variant == "entity" or len({text for _, text in graph.nodes(data="text")}) == len(graph)
        for _, node in graph.nodes(data=True):
            assert all(phrase and set(phrase) <= spans for phrase in node["phrases"])
            assert node["text"] == " ".join(parsed.text[start:end] for start, end in node["phrases"][0])
        assert augment(graph).diagonal().all()


@settings(quick, max_examples=15)
@given(parses())
def test_any_graph_can_be_drawn(parsed):
    graph = build_graph(parsed, "src")
    drawn = [text.get_text() for text in plot_graph(graph).axes[0].texts]
    assert len(drawn) == len(graph) + len(set(graph.edges()))


@quick
@given(st.lists(st.sampled_from(["word ", "end. ", "FIG. 2 ", " . ", "\n", "word " * 300, "“Go!” "])).map("".join))
def test_chunks_cover_the_text(text):
    chunks = [text[start:end].split() for start, end in chunk_spans(text)]
    assert sum(chunks, []) == text.split() and all(490 <= len(chunk) <= 1000 for chunk in chunks[:-1])


def test_a_sentence_deeper_than_pythons_stack_is_walked():
    words = tuple(Word(2 * i, 2 * i + 1, "NN") for i in range(5000))
    deep = Sentence(words, tuple(Dependency(i, i + 1, "compound") for i in range(4999)), (0,))
    assert len(build_graph(Parse("a " * 5000, (Chunk(0, 10000, (deep,)),), "deep"))) == 1


def test_a_graph_does_not_depend_on_the_hash_seed():
    command = [sys.executable, "-m", "bass_nb", "graph", VALVE, "--variant", "src"]
    assert len({subprocess.check_output(command, env={"PYTHONHASHSEED": seed}) for seed in "12"}) == 1


def test_the_graphs_agree_with_the_released_codes():
    reference = real("reference")
    sys.path.append(str(ROOT / "nbs/replication"))
    from measuring import graph_parts

    rows = list(map(json.loads, gzip.decompress((reference / "graphs.jsonl.gz").read_bytes()).splitlines()))
    parsed = [read_parse(reference / row["parse"]) for row in rows]
    for variant, target in {"src": 0.98, "ppr": 0.995}.items():
        ours = [
            graph_parts(dict(g.nodes(data="phrases")), g.edges()) for g in (build_graph(p, variant) for p in parsed)
        ]
        theirs = [graph_parts(dict(enumerate(row[variant]["nodes"])), row[variant]["edges"]) for row in rows]
        for measure in ours[0]:
            pairs = [(a[measure], b[measure]) for a, b in zip(ours, theirs, strict=True)]
            assert sum(2 * len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs) >= target


def test_every_gum_file_loads():
    gum = real("corpora/gum")
    assert len(files := sorted(gum.glob("*.conllu"))) == 42
    for path in files:
        gold, lines = read_parse(path), path.read_text().splitlines()
        assert gold.text == " ".join(line.removeprefix("# text = ") for line in lines if line.startswith("# text = "))
        assert sum(len(s.words) for s in gold.sentences()) == sum(line.split("\t")[0].isdigit() for line in lines)
        assert gold.chunks[0].chains and all(len(build_graph(gold, variant)) for variant in OF_A_PARSE)
