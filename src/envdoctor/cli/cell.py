"""The commands for single cells, which store no results: `envdoctor matrix shell`, `replay`, `export` and `bisect`."""

import argparse
import logging
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from envdoctor.check.sources import find_log, load_results
from envdoctor.cli.common import make_run_options, print_json
from envdoctor.cli.progress import show_progress
from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Resolvers
from envdoctor.engines.machine import after_build, under_gdb
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.comparison import diff_locks, is_same_failure
from envdoctor.evidence.old_results import update_signatures
from envdoctor.export.write import export_cell
from envdoctor.matrix.load import load
from envdoctor.results.document import find_main_log
from envdoctor.results.model import CellResult, Results
from envdoctor.runner.bisect import bisect
from envdoctor.runner.plan import discover_values, find_cell
from envdoctor.runner.replay import find_stored_cell, replay
from envdoctor.search.bisection import Bisection
from envdoctor.search.chance import describe_few_runs
from envdoctor.util.text import pluralize, shorten_commits, strip_control_codes

log = logging.getLogger(__name__)


def handle_shell(args: argparse.Namespace) -> int:
    """Build the environment, run a shell or the command after `--` in it, and return its exit code."""
    options = make_run_options(args)
    matrix = discover_values(load(args.file), options)
    recipe = find_cell(matrix, args.cell).recipe
    resolvers = Resolvers.create(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        resolvers.files.add_local(matrix.path.parent, recipe.local_files)
        environment = engine.prepare(recipe, partial(log.info, "%s"))
        command = args.after_dashes or ["bash", "--norc"]
        build = recipe.build if args.build or args.gdb else None
        opens_shell = not (args.gdb or args.after_dashes)
        if args.gdb:
            command = under_gdb(recipe, args.after_dashes)
            log.info("gdb stops at the first crash signal, or at Ctrl-C. `next-crash` goes on to the next one.")
        elif opens_shell:
            repro = f"{recipe.build}\n{recipe.run}" if recipe.build and not build else recipe.run
            log.info("This folder is deleted when you exit. The repro is:\n%s", repro)
        if build:
            command = after_build(build, command, keep_going=opens_shell)
        return engine.shell(environment, recipe, command, gdb=args.gdb)


def _load_one_matrix(source: str) -> Results:
    """Return the results that the user named, which must be those of one matrix."""
    results, *others = load_results(source)
    if others:
        raise EnvdoctorError(f"{source} holds several matrices. Name one, such as its folder {results.name}.")
    return results


def handle_replay(args: argparse.Namespace) -> int:
    """Replay the cell, and print its stored and its new outcome."""
    results = update_signatures(_load_one_matrix(args.results), Path(args.results))
    replayed = replay(results, args.cell, make_run_options(args), partial(log.info, "%s"), args.allow_variable)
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


def handle_export(args: argparse.Namespace) -> int:
    """Write the export, and say what did not carry over."""
    results = _load_one_matrix(args.results)
    cell = find_stored_cell(results, args.cell)
    main_log = find_main_log(cell)
    output = find_log(args.results, results.name, main_log) if main_log else ""
    resolvers = Resolvers.create(make_run_options(args).settings)
    for note in export_cell(results, cell, output, resolvers, args.folder):
        log.info("Note: %s", note)
    print(f"Wrote {args.folder / 'issue.md'}. To try the repro: bash {shlex.quote(str(args.folder / 'run.sh'))}")
    return 0


def handle_bisect(args: argparse.Namespace) -> int:
    """Bisect the axis and print the result."""
    matrix = load(args.file)
    with show_progress() as listener:
        bisection = bisect(matrix, args.axis, make_run_options(args), listener, measurement=args.measure)
    if args.json:
        names = ("before", "after", "skipped", "runs", "between", "attempts", "too_flaky", "few_runs")
        fields = {name: getattr(bisection, name) for name in names}
        shown = [bisection.before, *bisection.between, bisection.after]
        titles = {value: title for value, title in bisection.titles.items() if value in shown}
        if args.measure:
            fields["measurements"] = {
                value: cell.measurements.get(args.measure) for value, cell in bisection.cells.items()
            }
        print_json({"axis": args.axis, **fields, "titles": titles})
    else:
        lines = map(strip_control_codes, _describe_bisection(bisection, args.axis, args.measure))
        print(shorten_commits("\n".join(lines)))
    if bisection.after:
        return 0
    values_measured = bisection.runs - len(bisection.skipped)
    return 1 if values_measured > 1 and not bisection.too_flaky else 3


def _describe_bisection(bisection: Bisection, axis: str, measurement: str | None) -> Iterator[str]:
    """Yield the lines that describe the result."""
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
            for value in [*bisection.between, bisection.after]:
                yield f"  {value} {bisection.titles.get(value, '')}"
    skipped = f"; skipped: {', '.join(bisection.skipped)}" if bisection.skipped else ""
    yield f"{bisection.runs} cells were run{skipped}."


def _describe_measurement(name: str, value: str, cell: CellResult) -> str:
    texts = dict.fromkeys(attempt.measurements.get(name, "not measured") for attempt in cell.attempts)
    return f"  {value}: {name} {', '.join(texts)} ({cell.outcome})"


def _describe_cell(value: str, cell: CellResult) -> str:
    summary = f" ({cell.summary})" if cell.summary else ""
    alike = sum(attempt.outcome is cell.outcome for attempt in cell.attempts)
    return f"  {value}: {cell.outcome}{summary}, in {alike} of {len(cell.attempts)} attempts"
