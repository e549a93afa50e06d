"""Positive controls for the miniature: the nodes of `ppr`, with edges that come from the reference."""

import random
from functools import partial
from itertools import pairwise

import networkx as nx

from bass_nb.data.language import content_words
from bass_nb.parsers.annotation import Parse
from bass_nb.parsers.outside_graphs import Oracle
from bass_nb.scoring.screening import reaching_nodes
from bass_nb.usg import VARIANTS, build_graph


def chain_through_reference(parsed: Parse, reference: str, wrong: float) -> nx.MultiDiGraph:
    """One chain through the nodes whose content words are all in the reference, in its order.

    Each of its nodes gives way, with the chance `wrong`, to one that is not in the reference.
    """
    graph, said = build_graph(parsed, "ppr"), content_words(reference)
    words = {node: content_words(text) for node, text in graph.nodes(data="text")}
    right = sorted(reaching_nodes(graph, reference), key=lambda node: (said.index(words[node][0]), node))
    chance = random.Random(parsed.text)
    others = chance.sample(sorted(set(graph) - set(right)), len(graph) - len(right))
    chain = [others.pop() if chance.random() < wrong and others else node for node in right]
    control = nx.MultiDiGraph()
    control.add_nodes_from(graph.nodes(data=True))
    control.add_edges_from(pairwise(chain))
    return control


VARIANTS["oracle"] = Oracle(partial(chain_through_reference, wrong=0))
VARIANTS["oracle-25"] = Oracle(partial(chain_through_reference, wrong=0.25))
VARIANTS["oracle-50"] = Oracle(partial(chain_through_reference, wrong=0.5))


def shuffled_chain(parsed: Parse, reference: str) -> nx.MultiDiGraph:
    """A chain as long as the oracle's, through nodes drawn at random."""
    control = chain_through_reference(parsed, reference, wrong=0)
    other = random.Random(parsed.text).sample(list(control), len(control))
    edges = [(other[head], other[dependent]) for head, dependent in control.edges()]
    control.clear_edges()
    control.add_edges_from(edges)
    return control


VARIANTS["oracle-shuffled"] = Oracle(shuffled_chain)
