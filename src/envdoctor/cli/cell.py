"""The commands for one cell: `envdoctor matrix shell`, `replay` and `export`."""

import argparse
import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_flags, add_matrix_argument, make_run_options
from envdoctor.errors import EnvdoctorError

if TYPE_CHECKING:
    from envdoctor.results.model import Results

log = logging.getLogger(__name__)

_CELL_HELP = "a cell's id, or enough of its AXIS=VALUE parts to match only one cell"


def add_shell_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.usage = "%(prog)s [options] FILE [CELL] [-- COMMAND …]"
    add_matrix_argument(parser)
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help=_CELL_HELP)
    parser.add_argument("--build", action="store_true", help="run the recipe's build step first")
    parser.add_argument("--gdb", action="store_true", help="build, then run the repro or COMMAND in gdb")
    add_flags(parser, "--engine --refresh --no-download --verbose")
    parser.epilog = """\
examples:
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system -- tesseract --version
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system --gdb"""


def handle_shell(args: argparse.Namespace) -> int:
    """Build the environment, run a shell or the command after `--` in it, and return its exit code."""
    from envdoctor.engines.build import Resolvers
    from envdoctor.engines.choose import open_engine
    from envdoctor.engines.shell_commands import after_build, under_gdb
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import discover_values, find_cell

    options = make_run_options(args)
    matrix = discover_values(load(args.file), options)
    recipe = find_cell(matrix, args.cell).recipe
    resolvers = Resolvers.create(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        resolvers.files.add_local(matrix.path.parent, recipe.local_files)
        environment = engine.prepare(recipe, lambda line: log.info("%s", line))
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


def _add_stored_cell_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that name a stored cell."""
    parser.add_argument("results", metavar="RESULTS", help="a results.json, a run's file, or their folder or URL")
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help=_CELL_HELP)


def _load_one_matrix(source: str) -> "Results":
    """Return the results that the user named, which must be those of one matrix."""
    from envdoctor.check.sources import load_results

    results, *others = load_results(source)
    if others:
        raise EnvdoctorError(f"{source} holds several matrices. Name one, such as its folder {results.name}.")
    return results


def add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    _add_stored_cell_arguments(parser)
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


def handle_replay(args: argparse.Namespace) -> int:
    """Replay the cell, and print its stored and its new outcome."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.evidence.comparison import is_same_failure
    from envdoctor.evidence.old_results import update_signatures
    from envdoctor.results.logs import find_main_log
    from envdoctor.runner.replay import replay
    from envdoctor.util.text import strip_control_codes

    results = update_signatures(_load_one_matrix(args.results), Path(args.results))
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


def add_export_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    _add_stored_cell_arguments(parser)
    parser.add_argument("--out", dest="folder", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add_flags(parser, "--verbose")
    parser.epilog = """\
It writes the repro's files, issue.md and run.sh, which needs only uv or only Docker. It runs nothing.

example:
  envdoctor matrix export reports/tesseract tesseract=4.1.1,model=system --out repro"""


def handle_export(args: argparse.Namespace) -> int:
    """Write the export, and say what did not carry over."""
    from envdoctor.engines.build import Resolvers
    from envdoctor.export.logs import find_log
    from envdoctor.export.write import export_cell
    from envdoctor.results.logs import find_main_log
    from envdoctor.runner.replay import find_stored_cell

    results = _load_one_matrix(args.results)
    cell = find_stored_cell(results, args.cell)
    main_log = find_main_log(cell)
    output = find_log(args.results, results.name, main_log) if main_log else ""
    resolvers = Resolvers.create(make_run_options(args).settings)
    for note in export_cell(results, cell, output, resolvers, args.folder):
        log.info("Note: %s", note)
    print(f"Wrote {args.folder / 'issue.md'}. To try the repro: bash {shlex.quote(str(args.folder / 'run.sh'))}")
    return 0
