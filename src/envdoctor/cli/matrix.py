"""The commands that explore a matrix and store no results: `envdoctor matrix expand`, `bisect` and `schema`."""

import argparse
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import READ_ONLY_OUT_HELP, add_flags, add_matrix_argument, make_run_options

if TYPE_CHECKING:
    from envdoctor.results.model import CellResult
    from envdoctor.runner.plan import Plan
    from envdoctor.search.bisection import Bisection

log = logging.getLogger(__name__)


def add_expand_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_matrix_argument(parser, "?")
    add_flags(
        parser,
        "--only --pairwise --shard --discovered --refresh --no-download --out --json --verbose",
        out=READ_ONLY_OUT_HELP,
    )
    help_text = "write each environment's build context, for plain `docker build`"
    parser.add_argument("--dockerfiles", metavar="DIR", type=Path, help=help_text)
    parser.epilog = "example:\n  envdoctor matrix expand tesseract.yaml --dockerfiles contexts"


def handle_expand(args: argparse.Namespace) -> int:
    """Print the cells, and write their build contexts if --dockerfiles is given."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import list_discovered_values, make_plan
    from envdoctor.util.text import pluralize, strip_control_codes

    plan = make_plan(load(args.file), make_run_options(args))
    if args.json:
        cells = [{"id": cell.id, "values": cell.values, "environment": cell.environment} for cell in plan.cells]
        print_json({"name": plan.matrix.name, "discovered": list_discovered_values(plan.matrix.axes), "cells": cells})
    else:
        lines = [f"{cell.environment}  {strip_control_codes(cell.id) or '(the only cell)'}" for cell in plan.cells]
        print("\n".join(lines))
        environments = {cell.environment for cell in plan.cells}
        print(f"\n{pluralize(len(plan.cells), 'cell')} in {pluralize(len(environments), 'environment')}")
    return _write_contexts(plan, args) if args.dockerfiles else 0


def _write_contexts(plan: "Plan", args: argparse.Namespace) -> int:
    """Write a Docker build context for each environment, and return the exit code."""
    from envdoctor.engines.build import Resolvers
    from envdoctor.errors import SetupError
    from envdoctor.export.context import write_context

    resolvers = Resolvers.create(make_run_options(args).settings)
    code = 0
    cell_by_environment = {cell.environment: cell for cell in plan.cells}
    for environment, cell in cell_by_environment.items():
        resolvers.files.add_local(plan.matrix.path.parent, cell.recipe.local_files)
        try:
            write_context(resolvers, cell.recipe.environment, args.dockerfiles / environment)
            log.info("Wrote %s", args.dockerfiles / environment / "Dockerfile")
        except SetupError as error:
            log.warning("No context for %s: %s", cell.id, error)
            code = error.exit_code
    return code


def add_bisect_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_matrix_argument(parser, "?")
    parser.add_argument("--axis", metavar="NAME", required=True, help="the axis to search; use --only for the others")
    parser.add_argument("--measure", metavar="NAME", help="search for a change in this measurement, not in the outcome")
    add_flags(
        parser, "--only --engine --repeat --refresh --no-download --out --jobs --json --verbose", out=READ_ONLY_OUT_HELP
    )
    parser.epilog = """\
example:
  envdoctor matrix bisect jinja2-markupsafe.yaml --axis markupsafe --only jinja2=2.11.3

exit codes: 0 found, 1 both ends behave alike, 2 bad usage or file, 3 too few usable results, or too flaky"""


def handle_bisect(args: argparse.Namespace) -> int:
    """Bisect the axis and print the result."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.cli.progress import show_progress
    from envdoctor.matrix.load import load
    from envdoctor.runner.bisect import bisect
    from envdoctor.util.text import shorten_commits, strip_control_codes

    matrix = load(args.file)
    with show_progress() as listener:
        bisection = bisect(matrix, args.axis, make_run_options(args), listener, measurement=args.measure)
    if args.json:
        fields = {
            name: getattr(bisection, name)
            for name in ("before", "after", "skipped", "runs", "between", "attempts", "too_flaky", "few_runs")
        }
        shown = [bisection.before, *bisection.between, bisection.after]
        titles = {value: title for value, title in bisection.titles.items() if value in shown}
        if args.measure:
            fields["measurements"] = {
                value: cell.measurements.get(args.measure) for value, cell in bisection.cells.items()
            }
        print_json({"axis": args.axis, **fields, "titles": titles})
    else:
        print(
            shorten_commits(
                "\n".join(map(strip_control_codes, _describe_bisection(bisection, args.axis, args.measure)))
            )
        )
    if bisection.after:
        return 0
    values_measured = bisection.runs - len(bisection.skipped)
    return 1 if values_measured > 1 and not bisection.too_flaky else 3


def _describe_bisection(bisection: "Bisection", axis: str, measurement: str | None) -> Iterator[str]:
    """Yield the lines that describe the result."""
    from envdoctor.evidence.cells import diff_locks
    from envdoctor.search.chance import describe_few_runs
    from envdoctor.util.text import pluralize

    describe_cell = partial(_describe_measurement, measurement) if measurement else _describe_cell
    if bisection.too_flaky:
        problem = f"{measurement} changes too much by itself" if measurement else "The repro is too flaky"
        yield f"{problem} to tell where along {axis} it changes."
        yield from (describe_cell(value, cell) for value, cell in bisection.cells.items())
    elif bisection.before is None:
        yield f"No value of {axis} printed {measurement}." if measurement else f"No value of {axis} could be judged."
    elif bisection.after is None:
        outcome = f"the same {measurement}" if measurement else bisection.cells[bisection.before].outcome
        runs = pluralize(bisection.attempts, "run")
        yield f"No change: {axis} gives {outcome} at both ends of what could be judged, in {runs}."
        yield from (describe_cell(value, cell) for value, cell in bisection.cells.items() if cell.evidence)
    else:
        before, after = bisection.cells[bisection.before], bisection.cells[bisection.after]
        yield f"{measurement or 'The outcome'} changes between {axis} {bisection.before} and {bisection.after}."
        yield describe_cell(bisection.before, before)
        yield describe_cell(bisection.after, after)
        if bisection.few_runs:
            yield f"This {describe_few_runs(bisection.few_runs)}. --repeat runs more."
        changes = []
        for name, (old, new) in diff_locks(before.lock, after.lock).items():
            changes.append(f"{name} {old or 'absent'} → {new or 'absent'}")
        if changes:
            yield f"Packages that differ: {', '.join(changes)}"
        if bisection.between:
            yield f"It may be at any of these, which could not be judged: {', '.join(bisection.between)}."
        if bisection.after in bisection.titles:
            yield "It changed in one of these commits:" if bisection.between else "It changed in this commit:"
            yield from (
                f"  {value} {bisection.titles.get(value, '')}" for value in [*bisection.between, bisection.after]
            )
    if bisection.skipped:
        yield f"{bisection.runs} cells were run; skipped: {', '.join(bisection.skipped)}."
    else:
        yield f"{bisection.runs} cells were run."


def _describe_measurement(name: str, value: str, cell: "CellResult") -> str:
    texts = dict.fromkeys(attempt.measurements.get(name, "not measured") for attempt in cell.attempts)
    return f"  {value}: {name} {', '.join(texts)} ({cell.outcome})"


def _describe_cell(value: str, cell: "CellResult") -> str:
    summary = f" ({cell.summary})" if cell.summary else ""
    alike = sum(attempt.outcome is cell.outcome for attempt in cell.attempts)
    return f"  {value}: {cell.outcome}{summary}, in {alike} of {len(cell.attempts)} attempts"


def add_schema_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.epilog = "example:\n  envdoctor matrix schema > matrix.schema.json"


def handle_schema(args: argparse.Namespace) -> int:
    """Print the schema."""
    import json

    from envdoctor.matrix.parse.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0
