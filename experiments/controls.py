"""Controls for the miniatures: the nodes of `ppr`, with edges that mean nothing."""

import random

import networkx as nx

from bass_nb.usg import VARIANTS, build_graph


def shuffled(parsed):
    """Each node gets the edges of another, so the graph keeps its shape."""
    graph = build_graph(parsed, "ppr")
    other = random.Random(parsed.text).sample(list(graph), len(graph))
    control = nx.MultiDiGraph()
    control.add_nodes_from(graph.nodes(data=True))
    control.add_edges_from((other[head], other[dependent]) for head, dependent in graph.edges())
    return control


VARIANTS["shuffled"] = shuffled
