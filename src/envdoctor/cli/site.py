"""The commands that write a site: `envdoctor matrix run`, `report build` and `report merge`."""

import argparse
import logging
import sys
from collections import Counter
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envdoctor.cli.common import check_extra_formats, exit_code, make_run_options, print_json, write_extra_formats
from envdoctor.engines.supervisor_client import start_early
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.matrix.load import load
from envdoctor.results.document import find_matrix_folders, read_results
from envdoctor.results.model import Results
from envdoctor.runner.plan import Plan, make_plan

log = logging.getLogger(__name__)


def handle_run(args: argparse.Namespace) -> int:
    """Run each matrix in turn, and return the highest exit code."""
    plans, code = _load_plans(args)
    with start_early() if args.engine == "local" else nullcontext():
        return max(code, _run_plans(plans, args))


def _run_plans(plans: list[Plan], args: argparse.Namespace) -> int:
    # These load while the supervisor starts.
    from envdoctor.cli.progress import show_progress
    from envdoctor.report.formats.terminal import print_results
    from envdoctor.runner.run import Interrupted, run_plan

    check_extra_formats(args)
    explain = None
    if args.diagnose:
        from envdoctor.doctor.regressions import add_causes

        explain = partial(add_causes, make_run_options(args))
    stream = sys.stderr if args.json else sys.stdout
    finished: list[Results] = []
    code = 0
    try:
        for plan in plans:
            with show_progress() as listener:
                results = run_plan(plan, make_run_options(args), listener, explain=explain)
            finished.append(results)
            print_results(results, stream)
            print(f"\nReport: {Path(args.out, results.name, 'index.html')}", file=stream, flush=True)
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


def _load_plans(args: argparse.Namespace) -> tuple[list[Plan], int]:
    """Load and plan every matrix before any is built. Return the plans and the exit code so far.

    An outage of an index stops only the matrices that need it.
    """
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
    from envdoctor.report.formats.terminal import print_results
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
