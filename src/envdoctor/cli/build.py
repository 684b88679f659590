"""`envdoctor report build`: write the site again from stored results."""

import argparse
from contextlib import suppress
from pathlib import Path

from envdoctor.cli.flags import add_flags, enable_path_completion
from envdoctor.errors import EnvdoctorError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    enable_path_completion(
        parser.add_argument(
            "site", metavar="DIR", nargs="?", type=Path, default="reports", help="the site's folder (default: reports)"
        )
    )
    add_flags(parser, "--site-url --junit --markdown")
    parser.epilog = "example:\n  envdoctor report build reports --markdown summary.md"


def run(args: argparse.Namespace) -> int:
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
