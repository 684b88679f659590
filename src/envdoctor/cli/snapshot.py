"""`envdoctor snapshot`: describe this machine in a file that `diagnose` can read."""

import argparse
import logging
from pathlib import Path

from envdoctor.cli.flags import add_flags, add_python_flag, enable_path_completion

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    enable_path_completion(
        parser.add_argument("--out", metavar="FILE", type=Path, help="where to write it (default: stdout)")
    )
    add_python_flag(parser)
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
    left_out = ""
    if snapshot.hidden_env:
        left_out = f", without the values of {pluralize(len(snapshot.hidden_env), 'variable')} that could be secret"
    log.info("Wrote %s%s. Read it before you share it.", args.out, left_out)
    return 0
