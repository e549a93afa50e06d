"""A graph that aims at the summary without seeing it: a chain through the nodes that a model of the text expects.

The page on pretrained models fits that model, on training patents that no arm learns from.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np

from bass_nb import build_graph
from bass_nb.models.controls import with_edges
from bass_nb.scoring.screening import TextModel
from bass_nb.support.formats import read_versioned
from bass_nb.usg import VARIANTS

_FITTED = read_versioned(Path(__file__).parents[1] / "data/results/text_model.json.gz", "results")
_MODEL = TextModel(**_FITTED["model"])


def expected(parsed):
    """The likeliest nodes, as many as are expected to reach the summary, chained in the order of the text."""
    graph = build_graph(parsed)
    chances = _MODEL.chances(graph)
    likeliest = np.argsort(-chances.round(9), kind="stable")[: round(chances.sum())]
    return with_edges(graph, pairwise(sorted(likeliest.tolist())))


VARIANTS["expected"] = expected
