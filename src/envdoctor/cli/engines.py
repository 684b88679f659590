"""`envdoctor engines`: say which engines work here, and whether a run has what it needs."""

import argparse
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_flags

if TYPE_CHECKING:
    from envdoctor.engines.availability.model import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument(
        "--require", choices=["docker", "local"], help="check only the engines, and exit 3 unless this one works"
    )
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor engines --require docker"


def run(args: argparse.Namespace) -> int:
    """Print the status of each engine, and then of what a run needs. Return 3 if the required engine does not work."""
    from envdoctor.engines.availability.engines import check_docker, check_local

    engines = [check_docker(thorough=not args.require), check_local()]
    _print_statuses(engines)
    if args.require:
        return 0 if any(engine.name == args.require and engine.state == "works" for engine in engines) else 3

    from envdoctor.engines.availability.cache import check_cache
    from envdoctor.engines.availability.indexes import check_indexes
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
