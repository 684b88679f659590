"""The commands that write a site from stored results: `envdoctor report build` and `merge`."""

import argparse
import logging
import sys
from contextlib import suppress
from pathlib import Path

from envdoctor.cli.flags import add_flags
from envdoctor.errors import EnvdoctorError

log = logging.getLogger(__name__)


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument(
        "site", metavar="DIR", nargs="?", type=Path, default="reports", help="the site's folder (default: reports)"
    )
    add_flags(parser, "--site-url --junit --markdown")
    parser.epilog = "example:\n  envdoctor report build reports --markdown summary.md"


def handle_build(args: argparse.Namespace) -> int:
    """Write the site. Return 2 if some results could not be read."""
    from msgspec.structs import replace

    from envdoctor.cli.outputs import write_extra_formats
    from envdoctor.report.site.write import write_site
    from envdoctor.results.document import find_matrix_folders, read_results

    folders = find_matrix_folders(args.site)
    if not folders:
        raise EnvdoctorError(f"{args.site} holds no results. Give the folder that a run had as --out.")
    unreadable = write_site(args.site, site_url=args.site_url)
    readable = []
    for folder in folders:
        with suppress(EnvdoctorError):
            readable.append(replace(read_results(folder), name=folder.name))
    write_extra_formats(args, args.site, readable)
    print(f"Report: {args.site / 'index.html'}")
    return EnvdoctorError.exit_code if unreadable else 0


def add_merge_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument("sources", metavar="DIR", nargs="+", type=Path, help="the --out folder of each shard or run")
    help_text = "the folder that the shards had as --discovered; each matrix in it must have been run"
    parser.add_argument("--plan", metavar="PATH", type=Path, help=help_text)
    add_flags(parser, "--out --keep --site-url --strict --junit --markdown")
    parser.epilog = """\
example:
  envdoctor report merge shard-1 shard-2 --out site

The site is written whatever the exit code, which is that of `matrix run`; a missing shard gives 3."""


def handle_merge(args: argparse.Namespace) -> int:
    """Merge the parts, print the results, and warn about anything that is missing."""
    from envdoctor.cli.outputs import check_extra_formats, write_extra_formats
    from envdoctor.report.formats.terminal import print_results
    from envdoctor.runner.cell_results import exit_code
    from envdoctor.runner.merging.merge import merge
    from envdoctor.runner.plan import read_expansions

    check_extra_formats(args)
    planned = read_expansions(args.plan) if args.plan else ()
    merged = merge(args.sources, Path(args.out), planned=planned, keep=args.keep, site_url=args.site_url)
    write_extra_formats(args, Path(args.out), merged.matrices)
    for results in merged.matrices:
        print_results(results, sys.stdout)
    print(f"\nReport: {Path(args.out, 'index.html')}", flush=True)
    for gap in merged.gaps:
        log.warning("%s", gap)
    if merged.gaps:
        return 3
    return max(exit_code(cells, strict=args.strict) for cells in merged.cells)
