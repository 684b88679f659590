"""The commands that write a site from stored results: `envdoctor report build` and `merge`."""

import argparse
import logging
import sys
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envdoctor.cli.common import check_extra_formats, write_extra_formats
from envdoctor.errors import EnvdoctorError
from envdoctor.report.formats.terminal import print_results
from envdoctor.results.document import find_matrix_folders, read_results

log = logging.getLogger(__name__)


def handle_build(args: argparse.Namespace) -> int:
    """Write the site. Return 2 if some results could not be read."""
    from envdoctor.report.site.write import write_site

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


def handle_merge(args: argparse.Namespace) -> int:
    """Merge the parts, print the results, and warn about anything that is missing."""
    from envdoctor.runner.cell_results import exit_code
    from envdoctor.runner.merge import merge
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
