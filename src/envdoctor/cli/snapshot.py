"""`envdoctor snapshot`: describe this machine in a file that `diagnose` can read."""

import argparse
import logging
from pathlib import Path

from envdoctor.cli.flags import add_flags, add_python_flag, enable_path_completion
from envdoctor.errors import EnvdoctorError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    enable_path_completion(
        parser.add_argument("--out", metavar="FILE", type=Path, help="where to write it (default: stdout)")
    )
    add_python_flag(parser)
    help_text = "include this variable's value, unless it could be a secret; can be repeated"
    parser.add_argument("--variable", metavar="NAME", action="append", default=[], help=help_text)
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor snapshot --out mine.json"


def run(args: argparse.Namespace) -> int:
    """Write or print the snapshot."""
    import msgspec

    from envdoctor.cli.outputs import read_existing, write_output
    from envdoctor.doctor.sides.snapshot import Snapshot, take_snapshot
    from envdoctor.util.text import pluralize

    existing = read_existing(args.out) if args.out else b""
    if existing:
        try:
            msgspec.json.decode(existing, type=Snapshot)
        except (msgspec.DecodeError, RecursionError):
            raise EnvdoctorError(f"{args.out} exists, and is not a snapshot. Choose another --out.") from None
    snapshot = take_snapshot(args.python, args.variable)
    content = msgspec.json.format(msgspec.json.encode(snapshot), indent=2) + b"\n"
    if args.out is None:
        print(content.decode(), end="")
        return 0
    write_output(args.out, content)
    log.info("Wrote %s.", args.out)
    if snapshot.hidden_env:
        count = pluralize(len(snapshot.hidden_env), "variable")
        log.info("Of %s it has only the name. If one may matter, add --variable NAME.", count)
    return 0
