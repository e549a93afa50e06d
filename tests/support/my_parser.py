"""Adds the parser `chain`, for commands that need a graph and no Java."""

from stand_in_parser import slow_parser

from bass_nb.parsers.registry import PARSERS

PARSERS["chain"] = slow_parser
