"""Time `envdoctor --help`, beside the start-up of Python alone."""

import sys
from functools import partial
from pathlib import Path

from timing import ENVDOCTOR, Row, call, race


def rows() -> list[Row]:
    """Return this benchmark's rows of the table."""
    commands = ([ENVDOCTOR, "--help"], [sys.executable, "-c", "pass"])
    ours, bare = race(*(partial(call, command, Path()) for command in commands), times=9)
    return [(f"`envdoctor --help`; Python alone takes {bare:.2f} s", ours, None, "0.25 s")]
