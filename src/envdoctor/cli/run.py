import argparse
import logging
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_file, add_flags, run_options
from envdoctor.errors import EnvdoctorError, Unavailable

if TYPE_CHECKING:
    from envdoctor.results.model import Results
    from envdoctor.runner.plan import Plan

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser, "+")
    add_flags(parser)
    parser.epilog = """\
examples:
  envdoctor matrix run tesseract.yaml
  envdoctor matrix run numpy.yaml --engine local --only 'numpy>=1.23'

exit codes: 0 as expected, 1 unexpected, 2 bad usage or file, 3 could not measure, 130 interrupted"""


def run(args: argparse.Namespace) -> int:
    plans, code = _plans(args)

    from envdoctor.cli.outputs import print_json, write_extras
    from envdoctor.cli.progress import show_progress
    from envdoctor.runner.exit_codes import exit_code
    from envdoctor.runner.run import Interrupted, run_plan

    finished: list[Results] = []
    try:
        for plan in plans:
            with show_progress() as listener:
                finished.append(run_plan(plan, run_options(args), listener))
            _show(finished[-1], args)
            chosen = {cell.id for cell in plan.cells}
            code = max(code, exit_code([cell for cell in finished[-1].cells if cell.id in chosen], strict=args.strict))
    except Interrupted as interruption:
        finished.append(interruption.results)
        log.info("The finished cells are stored. --resume runs the other %d.", len(interruption.results.pending))
        raise
    finally:
        if finished:
            write_extras(args, Path(args.out), finished)
            if args.json:
                print_json(finished if len(args.file) > 1 else finished[0])
    return code


def _plans(args: argparse.Namespace) -> tuple[list["Plan"], int]:
    """Every file is checked before any is built. An index that is down stops only the matrix that needs it."""
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import make_plan

    plans, mistakes, code = [], [], 0
    for file in args.file:
        try:
            plans.append(make_plan(load(file), run_options(args)))
        except Unavailable as outage:
            log.error("%s", outage)
            code = outage.exit_code
        except EnvdoctorError as mistake:
            mistakes.append(str(mistake))
    names = Counter(found.matrix.name for found in plans)
    mistakes += [
        f'{times} of these matrices are named "{name}". Give each its own "name".'
        for name, times in names.items()
        if times > 1
    ]
    if mistakes:
        raise EnvdoctorError("\n".join(mistakes))
    return plans, code


def _show(results: "Results", args: argparse.Namespace) -> None:
    from envdoctor.report.formats.terminal import print_results

    stream = sys.stderr if args.json else sys.stdout
    print_results(results, stream)
    print(f"\nReport: {Path(args.out, results.name, 'index.html')}", file=stream, flush=True)
