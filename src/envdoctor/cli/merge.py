"""`envdoctor report merge`: merge shards, or runs from several machines."""

import argparse
import logging
import sys
from pathlib import Path

from envdoctor.cli.flags import add_flags, enable_path_completion

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    enable_path_completion(
        parser.add_argument(
            "sources", metavar="DIR", nargs="+", type=Path, help="the --out folder of each shard or run"
        )
    )
    help_text = "the folder that the shards had as --discovered; each matrix in it must have been run"
    enable_path_completion(parser.add_argument("--plan", metavar="PATH", type=Path, help=help_text))
    add_flags(parser, "--out --keep --site-url --strict --junit --markdown")
    parser.epilog = """\
example:
  envdoctor report merge shard-1 shard-2 --out site

The site is written whatever the exit code, which is that of `matrix run`; a missing shard gives 3."""


def run(args: argparse.Namespace) -> int:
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
