"""`bass`, with the tests' stand-in parser and, if asked, a limit on the size of the files that it can write."""

import os
import resource
import signal

from stand_in_parser import slow_parser

from bass_nb.cli import main
from bass_nb.parsers.registry import PARSERS

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell makes its background jobs ignore Ctrl-C
    PARSERS["slow"] = slow_parser
    if limit := int(os.environ.get("LARGEST_FILE", 0)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    main()
