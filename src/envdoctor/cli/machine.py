"""The commands about this machine: `envdoctor engines`, `clean`, `snapshot` and `completion`."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_flags, add_python_flag, scalar_type
from envdoctor.errors import EnvdoctorError

if TYPE_CHECKING:
    from envdoctor.engines.availability.machine import Status

log = logging.getLogger(__name__)


def add_engines_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument(
        "--require", choices=["docker", "local"], help="check only the engines, and exit 3 unless this one works"
    )
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor engines --require docker"


def handle_engines(args: argparse.Namespace) -> int:
    """Print the status of each engine, and then of what a run needs. Return 3 if the required engine does not work."""
    from envdoctor.engines.availability.machine import check_docker, check_local

    engines = [check_docker(thorough=not args.require), check_local()]
    _print_statuses(engines)
    if args.require:
        return 0 if any(engine.name == args.require and engine.state == "works" for engine in engines) else 3

    from envdoctor.engines.availability.indexes import check_indexes
    from envdoctor.engines.availability.machine import check_cache
    from envdoctor.settings import Settings

    folder = Settings.from_environment().cache
    cache = check_cache(folder)
    _print_statuses([cache])
    _print_statuses(check_indexes(folder if cache.state == "works" else None))
    return 0


def _print_statuses(statuses: "list[Status]") -> None:
    from envdoctor.util.text import one_line

    for status in statuses:
        print(f"{status.name:6}  {status.state}: {one_line(status.detail)}", flush=True)
    for status in statuses:
        for warning in status.warnings:
            print(f"{status.name:6}  warning: {one_line(warning)}", flush=True)


def add_clean_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=scalar_type("duration", zero=True),
        default=0,
        help="keep what was used within this time, such as 7d",
    )
    parser.add_argument("--downloads", action="store_true", help="empty the package caches too")
    parser.add_argument("--dry-run", action="store_true", help="only list what would be removed")
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor clean --older-than 7d"


def handle_clean(args: argparse.Namespace) -> int:
    """Remove the cache entries, and print each one."""
    from envdoctor.engines.clean import clean
    from envdoctor.settings import Settings

    cache = Settings.from_environment().cache
    verb = "Would remove" if args.dry_run else "Removed"
    count = 0
    for entry in clean(cache, older_than=args.older_than, downloads=args.downloads, dry_run=args.dry_run):
        print(f"{verb} {entry}")
        count += 1
    if not count:
        print("Nothing to remove.")
    return 0


def add_snapshot_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument("--out", metavar="FILE", type=Path, help="where to write it (default: stdout)")
    add_python_flag(parser)
    help_text = "include this variable's value, unless it could be a secret; can be repeated"
    parser.add_argument("--variable", metavar="NAME", action="append", default=[], help=help_text)
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor snapshot --out mine.json"


def handle_snapshot(args: argparse.Namespace) -> int:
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


def add_completion_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    parser.epilog = 'example:\n  eval "$(envdoctor completion bash)"'


def handle_completion(args: argparse.Namespace) -> int:
    """Print the script."""
    import shtab

    from envdoctor.cli.main import build_parser

    print(shtab.complete(build_parser(), args.shell))
    return 0
