"""`envdoctor snapshot`: describe this machine in a file that `diagnose` can read."""

import argparse
import logging
from pathlib import Path

from envdoctor.cli.flags import add_flags, enable_path_completion

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    enable_path_completion(parser.add_argument("--out", metavar="FILE", type=Path, help="default: print it"))
    python_help = "a Python or an environment's folder (default: the Python on PATH)"
    enable_path_completion(parser.add_argument("--python", metavar="PATH", help=python_help))
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor snapshot --out mine.json"


def run(args: argparse.Namespace) -> int:
    """Write or print the snapshot."""
    import msgspec

    from envdoctor.diagnose.sides.snapshot import take_snapshot
    from envdoctor.util.text import pluralize

    snapshot = take_snapshot(args.python)
    text = msgspec.json.format(msgspec.json.encode(snapshot).decode(), indent=2)
    if args.out is None:
        print(text)
        return 0
    args.out.write_text(text + "\n", encoding="utf-8")
    hidden = pluralize(len(snapshot.hidden_env), "variable")
    log.info("Wrote %s, without the values of %s that could be secret. Read it before you share it.", args.out, hidden)
    return 0
