"""`envdoctor matrix shell`: open a shell in a cell's environment."""

import argparse
import logging

from envdoctor.cli.flags import CELL_HELP, add_flags, add_matrix_argument, make_run_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.usage = "%(prog)s [options] FILE [CELL] [-- COMMAND …]"
    add_matrix_argument(parser)
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help=CELL_HELP)
    parser.add_argument("--build", action="store_true", help="run the recipe's build step first")
    parser.add_argument("--gdb", action="store_true", help="build, then run the repro or COMMAND in gdb")
    add_flags(parser, "--engine --refresh --no-download --verbose")
    parser.epilog = """\
examples:
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system -- tesseract --version
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system --gdb"""


def run(args: argparse.Namespace) -> int:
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
