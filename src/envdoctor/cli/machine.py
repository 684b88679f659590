"""The commands about this machine: `envdoctor engines`, `clean`, `snapshot` and `completion`."""

import argparse
import logging

import msgspec

from envdoctor.cli.commands import build_parser
from envdoctor.cli.common import read_existing, write_output
from envdoctor.errors import EnvdoctorError
from envdoctor.settings import Settings
from envdoctor.util.text import one_line, pluralize

log = logging.getLogger(__name__)


def handle_engines(args: argparse.Namespace) -> int:
    """Print the status of each engine, and then of what a run needs. Return 3 if the required engine does not work."""
    from envdoctor.engines.availability import Status, check_cache, check_docker, check_indexes, check_local

    def print_statuses(statuses: list[Status]) -> None:
        for status in statuses:
            print(f"{status.name:6}  {status.state}: {one_line(status.detail)}", flush=True)
        for status in statuses:
            for warning in status.warnings:
                print(f"{status.name:6}  warning: {one_line(warning)}", flush=True)

    engines = [check_docker(thorough=not args.require), check_local()]
    print_statuses(engines)
    if args.require:
        return 0 if any(engine.name == args.require and engine.state == "works" for engine in engines) else 3
    folder = Settings.from_environment().cache
    cache = check_cache(folder)
    print_statuses([cache])
    print_statuses(check_indexes(folder if cache.state == "works" else None))
    return 0


def handle_clean(args: argparse.Namespace) -> int:
    """Remove the cache entries, and print each one."""
    from envdoctor.engines.clean import clean

    cache = Settings.from_environment().cache
    verb = "Would remove" if args.dry_run else "Removed"
    count = 0
    for entry in clean(cache, older_than=args.older_than, downloads=args.downloads, dry_run=args.dry_run):
        print(f"{verb} {entry}")
        count += 1
    if not count:
        print("Nothing to remove.")
    return 0


def handle_snapshot(args: argparse.Namespace) -> int:
    """Write or print the snapshot."""
    from envdoctor.doctor.sides.snapshot import Snapshot, take_snapshot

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


def handle_completion(args: argparse.Namespace) -> int:
    """Print the script."""
    import shtab

    print(shtab.complete(build_parser(), args.shell))
    return 0
