"""`envdoctor matrix replay`: rebuild a stored cell from its lock, and run it."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import CELL_HELP, add_flags, enable_path_completion, make_run_options
from envdoctor.errors import EnvdoctorError

if TYPE_CHECKING:
    from envdoctor.results.model import Results

log = logging.getLogger(__name__)


def add_cell_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that name a stored cell."""
    enable_path_completion(
        parser.add_argument("results", metavar="RESULTS", help="a results.json, a run's file, or their folder or URL")
    )
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help=CELL_HELP)


def load_one_matrix(source: str) -> "Results":
    """Return the results that the user named, which must be those of one matrix."""
    from envdoctor.check.sources import load_results

    results, *others = load_results(source)
    if others:
        raise EnvdoctorError(f"{source} holds several matrices. Name one, such as its folder {results.name}.")
    return results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_cell_arguments(parser)
    parser.add_argument(
        "--allow-variable",
        metavar="NAME",
        action="append",
        default=[],
        help="give the cell this variable of your shell, for its pass_env or its index URLs; can be repeated",
    )
    add_flags(parser, "--engine --repeat --refresh --no-download --json --verbose")
    parser.epilog = """\
This runs the commands stored in RESULTS: replay only results that you trust as you would a matrix.

example:
  envdoctor matrix replay reports/tesseract/results.json tesseract=4.1.1,model=system

exit codes: 0 the stored outcome again, 1 another one, 2 bad usage or file, 3 could not measure"""


def run(args: argparse.Namespace) -> int:
    """Replay the cell, and print its stored and its new outcome."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.evidence.comparison import is_same_failure
    from envdoctor.evidence.old_results import update_signatures
    from envdoctor.report.views.logs import find_main_log
    from envdoctor.runner.replay import replay
    from envdoctor.util.text import strip_control_codes

    results = update_signatures(load_one_matrix(args.results), Path(args.results))
    replayed = replay(
        results, args.cell, make_run_options(args), lambda line: log.info("%s", line), args.allow_variable
    )
    stored, now = replayed.stored, replayed.measured.result
    same = is_same_failure(stored, now)
    if args.json:
        print_json({"cell": now, "same": same, "not_restored": replayed.not_restored})
    else:
        lines = replayed.measured.logs[str(find_main_log(now))].splitlines()[-20:]
        lines.append(f"Stored {stored.measured}: {stored.outcome}  {stored.summary}")
        lines.append(f"Now: {now.outcome}  {now.summary}")
        lines += [f"Not restored: {difference}" for difference in replayed.not_restored]
        print("\n".join(map(strip_control_codes, lines)))
    if not now.outcome.measured:
        return 3
    return 0 if same else 1
