"""Controls beyond the built-in ones."""

from bass_nb import build_graph
from bass_nb.models.controls import oracle, shuffled
from bass_nb.parsers.outside_graphs import Oracle
from bass_nb.usg import VARIANTS

VARIANTS["oracle-25"] = Oracle(lambda parsed, reference: oracle(build_graph(parsed), reference, wrong=0.25))
VARIANTS["oracle-50"] = Oracle(lambda parsed, reference: oracle(build_graph(parsed), reference, wrong=0.5))
VARIANTS["entity-shuffled"] = lambda parsed: shuffled(build_graph(parsed, "entity"))
