"""The real parsers, their child process, and the resolver."""

import subprocess
import sys
from unittest.mock import patch

import psutil
import pytest
import stanza
from helpers import all_gone, refused
from saved_parses import read_saved
from stanza.protobuf import writeToDelimitedString

from bass_nb import parse, read_parse
from bass_nb.alignment import Reader
from bass_nb.data.cleaning import clean
from bass_nb.models.reading import InputConfig
from bass_nb.parsers import registry
from bass_nb.parsers.corenlp import shared_corenlp
from bass_nb.parsers.registry import PARSERS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("java"), pytest.mark.xdist_group("java")]


def test_the_saved_parses_are_todays():
    for (text, offset), chunk in read_saved().items():
        assert shared_corenlp("fast").annotate(text, offset) == chunk, "empty the file, and run with --save-parses"


def test_the_studys_parser_finds_a_chain_and_keeps_its_offsets():
    parsed = parse("The 📷 is new. The valve is old. It leaks.", "paper")
    (chunk,) = parsed.chunks
    assert ["The valve", "It"] in [[parsed.mention_text(chunk, m) for m in chain.mentions] for chain in chunk.chains]


@pytest.mark.parametrize(("parser", "limit"), [("paper", 2), ("fast", 0.001)])
def test_a_parser_that_runs_out_of_time_is_stopped_and_the_next_text_parses(parser, limit):
    endless = parse("the arm turns the valve and " * 100, parser, time_limit=limit)
    assert endless.failures == [f"CoreNLP took more than {limit} s"] and not list(endless.sentences())
    assert registry.shared_corenlp(parser).process is None
    assert not parse("The valve is old.", "fast").failures


def test_a_reader_parses_only_as_far_as_the_model_reads(tokenizer):
    text = "The valve turns the long arm. " * 1000
    with patch.dict(PARSERS, paper=PARSERS["none"]):
        assert len(Reader(tokenizer, InputConfig("paper")).parse(text).chunks) == 3
    opening = Reader(tokenizer, InputConfig(max_tokens=20)).parse(text)
    assert opening.text[: opening.read_to] == " ".join(["The valve turns the long arm."] * 3)


def test_no_sentence_ends_at_an_abbreviation_or_a_decimal_point():
    assert len(list(parse("See FIG. 2 for a gap, e.g. one of 0.5 mm or less.").sentences())) == 1


def chains(text):
    (chunk,) = (parsed := parse(text)).chunks
    return [[parsed.mention_text(chunk, mention) for mention in chain.mentions] for chain in chunk.chains]


def test_the_resolver_keeps_numerals_and_owners_apart_and_leaves_an_empty_it_alone():
    assert chains("The first arm 12 is long. The second arm 14 is short.") == []
    assert chains("An arm 12 is long. An arm 14 is short. We hold the arm 12.") == [["An arm 12", "the arm 12"]]
    assert chains("A substrate 10 is clean. A layer covers said substrate.") == [["A substrate 10", "substrate"]]
    assert chains("The end of a pipe is open. The end of a rod is closed.") == []
    assert chains("A pump is loud. It is clear that noise matters.") == []
    assert chains("A pump has two valves. They are small. It is large.") == [["A pump", "It"], ["two valves", "They"]]
    assert chains("a valve is open . the valve is hot .") == [["a valve", "the valve"]]


def test_headings_and_list_items_end_sentences_and_leave_no_token(tokenizer):
    notice = clean("Mill report\nWorkers oiled the shaft of the old mill.\n\n• Cogs need grease\n• Belts need wax")
    reader = Reader(tokenizer)
    ids, graph, alignment = reader.aligned(reader.parse(notice))
    assert len(list(reader.parse(notice).sentences())) == 4
    assert ids.tolist() == tokenizer(" ".join(notice.split())).input_ids
    for row, (_, text) in zip(alignment[1:], graph.nodes(data="text"), strict=True):
        assert tokenizer.decode(ids[row]).strip().startswith(text) and "report Workers" not in text


def test_text_from_a_pdf_parses_as_the_clean_text():
    typed = "The technician fits a self-cleaning filter. The filter traps fine particles."
    pasted = "The tech-\nnician ﬁts a self-\ncleaning ﬁlter. The ﬁlter traps ﬁne par\xad\nticles."
    assert parse(clean(pasted)) == parse(typed)


def test_a_killed_program_leaves_no_java_and_no_file(folder):
    program = "from bass_nb.parsing import parse; parse('Go.'); print(flush=True); parse('The arm turns. ' * 100_000)"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=folder) as parent:
        parent.stdout.readline()
        (java,) = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert all_gone([java]) and list(folder.iterdir()) == []


def test_utf_16_offsets_become_code_points_and_a_damaged_parse_is_refused(folder):
    document = stanza.protobuf.Document(text="📷 turns")
    sentence = document.sentence.add(tokenOffsetBegin=0, tokenOffsetEnd=2)
    sentence.token.add(beginChar=0, endChar=2, pos="NN")
    sentence.token.add(beginChar=3, endChar=8, pos="VBZ")
    (folder / "a.pb").write_bytes(content := writeToDelimitedString(document).getvalue())
    assert [word[:2] for word in next(read_parse(folder / "a.pb").sentences()).words] == [(0, 1), (2, 7)]

    for name, damaged in [
        ("b.pb", content[:9]),
        ("c.pb", b""),
        ("d.pb.gz", content),
        ("e.json", b"{}"),
        ("f.conllu", b""),
    ]:
        (folder / name).write_bytes(damaged)
        with refused(name):
            read_parse(folder / name)


def test_stanza_gets_our_chains():
    def stand_in(text):
        def word(number, start, end, tag, head, relation):
            span = {"start_char": start, "end_char": end}
            return {"id": number, "text": text[start:end], "xpos": tag, "head": head, "deprel": relation, **span}

        first = [word(1, 0, 5, "NNS", 2, "nsubj"), word(2, 6, 9, "VBP", 0, "root")]
        return stanza.Document(
            [first, [word(1, 10, 14, "PRP", 2, "nsubj"), word(2, 15, 19, "VBP", 0, "root")]], text=text
        )

    with patch.object(registry, "stanza_pipeline", return_value=stand_in):
        assert len(parse("  Pumps run They stop", "stanza").chunks[0].chains) == 1
        assert parse("Pumps run They stop", "stanza-coref").chunks[0].chains == ()


def test_stanza_without_its_models_says_so():
    with patch("stanza.Pipeline", side_effect=ConnectionError), refused("STANZA_RESOURCES_DIR"):
        parse("Pumps run.", "stanza")
