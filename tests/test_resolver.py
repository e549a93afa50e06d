"""Speakers, coordinations, gaps and pronouns that point ahead, in revision 3 and before it."""

import pytest

from bass_nb import build_graph, parse
from bass_nb.data.cleaning import clean
from bass_nb.parsers.coreference import resolve
from bass_nb.parsers.registry import PARSERS
from bass_nb.parsers.universal import from_conllu

TALK = "{0}: I painted the fence. Did you notice?\n{1}: I walked past it. You missed a board.\n{0}: I promise more."


def node_at(graph, words):
    """The node that holds the first of these words."""
    start = graph.graph["text"].index(words)
    (node,) = (
        node for node, found in graph.nodes(data="phrases") if any(span[0] == start for own in found for span in own)
    )
    return node


@pytest.mark.parametrize("variant", ["ppr", "entity"])
@pytest.mark.parametrize("labels", [("#Person1#", "#Person2#"), ("Ines", "Mr. Cole")])
def test_each_speaker_is_one_node(labels, variant):
    def nodes(revision):
        graph = build_graph(parse(clean(TALK.format(*labels)), revision=revision), variant)
        speakers = (["I painted", "You missed", "I promise"], ["you notice", "I walked"])
        return [{node_at(graph, words) for words in own} for own in speakers]

    first, second = nodes(3)
    assert len(first) == len(second) == 1 and first != second
    assert set.intersection(*nodes(2))


def test_a_parser_of_ones_own_resolves_by_its_models_revision():
    PARSERS["mine"] = lambda text, *more: resolve(text, PARSERS["fast"](text, *more))
    text = clean(TALK.format("Ines", "Mr. Cole"))
    for revision in (2, 3):
        assert parse(text, "mine", revision=revision).chunks == parse(text, revision=revision).chunks


@pytest.mark.parametrize(
    ("text", "pronoun", "wrong"),
    [
        ("The porter locked the gate. When he was young, Omar Reyes lived here.", "he was", "porter"),
        ("Cats and dogs share the yard. They sleep there.", "They", "Cats"),
    ],
)
def test_a_pronoun_that_points_ahead_or_at_a_coordination_stays_alone(text, pronoun, wrong):
    graphs = [build_graph(parse(text, revision=revision)) for revision in (2, 3)]
    assert [node_at(graph, pronoun) == node_at(graph, wrong) for graph in graphs] == [True, False]


def treebank(*sentences):
    """Each word is written as form/tag/head/relation, and then any marks of mentions."""
    lines = ["# newdoc", "# global.Entity = eid"]
    for sentence in sentences:
        for number, word in enumerate(sentence.split(), 1):
            form, tag, head, relation, *marks = word.split("/", 4)
            lines.append(
                f"{number}\t{form}\t_\t_\t{tag}\t_\t{head}\t{relation}\t_\t{f'Entity={marks[0]}' if marks else '_'}"
            )
        lines.append("")
    return "\n".join(lines)


COUPLE = treebank(
    "Ida/NNP/4/nsubj/(e3(e1) and/CC/3/cc Per/NNP/1/conj/(e2)e3) danced/VBD/0/root",
    "They/PRP/2/nsubj/(e3) saw/VBD/0/root her/PRP$/4/nmod:poss/(e1) boat/NN/2/obj",
)
GAP = treebank(
    "Someone/NN/2/nsubj/(e1[1/2]) called/VBD/0/root who/WP/4/nsubj/(e1[2/2] sings/VBZ/1/acl:relcl/e1[2/2])",
    "She/PRP/2/nsubj/(e1) waited/VBD/0/root",
)


@pytest.mark.parametrize("variant", ["ppr", "entity"])
def test_a_treebanks_coordination_is_not_its_member_and_a_gap_is_not_swallowed(variant):
    couple, gap = (build_graph(from_conllu(content), variant) for content in (COUPLE, GAP))
    assert len({node_at(couple, word) for word in ("Ida", "Per", "They")}) == 3 and node_at(couple, "her") == node_at(
        couple, "Ida"
    )
    assert node_at(gap, "Someone") == node_at(gap, "She") != node_at(gap, "called")


def test_a_treebank_is_read_as_before_for_an_older_model():
    gap = build_graph(from_conllu(GAP, revision=2))
    assert node_at(gap, "Someone") == node_at(gap, "called")
