"""`envdoctor matrix run`: run the repro in every cell, and write the report."""

import argparse
import logging
import sys
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_flags, add_matrix_argument, make_run_options
from envdoctor.errors import EnvdoctorError, Unavailable

if TYPE_CHECKING:
    from envdoctor.results.model import Results
    from envdoctor.runner.plan import Plan

log = logging.getLogger(__name__)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_matrix_argument(parser, "*")
    add_flags(parser)
    parser.add_argument(
        "--diagnose", action="store_true", help="if several packages changed in a regression, find the one at fault"
    )
    parser.epilog = """\
examples:
  envdoctor matrix run tesseract.yaml
  envdoctor matrix run numpy-remainder.yaml --engine local --only 'numpy>=1.23'

exit codes: 0 as expected, 1 unexpected, 2 bad usage or file, 3 could not measure, 130 interrupted"""


def handle_run(args: argparse.Namespace) -> int:
    """Run each matrix in turn, and return the highest exit code."""
    plans, code = _load_plans(args)

    from envdoctor.engines.supervisor_client import start_early

    with start_early() if args.engine == "local" else nullcontext():
        return max(code, _run_plans(plans, args))


def _run_plans(plans: list["Plan"], args: argparse.Namespace) -> int:
    from envdoctor.cli.outputs import check_extra_formats, print_json, write_extra_formats
    from envdoctor.cli.progress import show_progress
    from envdoctor.runner.cell_results import exit_code
    from envdoctor.runner.run import Interrupted, run_plan

    check_extra_formats(args)
    explain = None
    if args.diagnose:
        from envdoctor.doctor.regressions import add_causes

        explain = partial(add_causes, make_run_options(args))
    finished: list[Results] = []
    code = 0
    try:
        for plan in plans:
            with show_progress() as listener:
                results = run_plan(plan, make_run_options(args), listener, explain=explain)
            finished.append(results)
            _print_results(results, args)
            planned_ids = {cell.id for cell in plan.cells}
            planned_cells = [cell for cell in results.cells if cell.id in planned_ids]
            code = max(code, exit_code(planned_cells, strict=args.strict, is_shard=bool(args.shard)))
    except Interrupted as interruption:
        finished.append(interruption.results)
        pending = len(interruption.results.pending)
        rest = f"runs the other {pending}" if pending else "confirms the findings, and goes on with any search"
        log.info("The finished cells are stored. --resume %s.", rest)
        raise
    finally:
        if finished:
            write_extra_formats(args, Path(args.out), finished)
            if args.json:
                print_json(finished if len(args.file) > 1 else finished[0])
    return code


def _load_plans(args: argparse.Namespace) -> tuple[list["Plan"], int]:
    """Load and plan every matrix before any is built. Return the plans and the exit code so far.

    An outage of an index stops only the matrices that need it.
    """
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import make_plan

    plans, errors, code = [], [], 0
    for file in args.file:
        try:
            plans.append(make_plan(load(file), make_run_options(args)))
        except Unavailable as outage:
            log.error("%s", outage)
            code = outage.exit_code
        except EnvdoctorError as error:
            errors.append(str(error))
    for name, times in Counter(plan.matrix.name for plan in plans).items():
        if times > 1:
            errors.append(f'{times} of these matrices are named "{name}". Give each its own "name".')
    if errors:
        raise EnvdoctorError("\n".join(errors))
    return plans, code


def _print_results(results: "Results", args: argparse.Namespace) -> None:
    from envdoctor.report.formats.terminal import print_results

    stream = sys.stderr if args.json else sys.stdout
    print_results(results, stream)
    print(f"\nReport: {Path(args.out, results.name, 'index.html')}", file=stream, flush=True)
