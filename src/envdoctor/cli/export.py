"""`envdoctor matrix export`: write a stored cell as files that run without envdoctor."""

import argparse
import logging
import shlex
from pathlib import Path

from envdoctor.cli.flags import add_flags, enable_path_completion, make_run_options
from envdoctor.cli.replay import add_cell_arguments, load_one_matrix

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_cell_arguments(parser)
    enable_path_completion(
        parser.add_argument(
            "--out", dest="folder", metavar="DIR", type=Path, required=True, help="a new or empty folder"
        )
    )
    add_flags(parser, "--verbose")
    parser.epilog = """\
It writes the repro's files, issue.md and run.sh, which needs only uv or only Docker. It runs nothing.

example:
  envdoctor matrix export reports/tesseract tesseract=4.1.1,model=system --out repro"""


def run(args: argparse.Namespace) -> int:
    """Write the export, and say what did not carry over."""
    from envdoctor.engines.build import Resolvers
    from envdoctor.export.logs import find_log
    from envdoctor.export.write import export_cell
    from envdoctor.report.views.logs import find_main_log
    from envdoctor.runner.replay import find_stored_cell

    results = load_one_matrix(args.results)
    cell = find_stored_cell(results, args.cell)
    main_log = find_main_log(cell)
    output = find_log(args.results, results.name, main_log) if main_log else ""
    resolvers = Resolvers.create(make_run_options(args).settings)
    for note in export_cell(results, cell, output, resolvers, args.folder):
        log.info("Note: %s", note)
    print(f"Wrote {args.folder / 'issue.md'}. To try the repro: bash {shlex.quote(str(args.folder / 'run.sh'))}")
    return 0
