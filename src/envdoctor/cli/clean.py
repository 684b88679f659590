"""`envdoctor clean`: remove envdoctor's own images and environments."""

import argparse

from envdoctor.cli.flags import add_flags, scalar_type


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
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
