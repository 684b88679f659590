"""`envdoctor matrix shell`: open a shell in a cell's environment."""

import argparse
import logging

from envdoctor.cli.flags import add_flags, add_matrix_argument, make_run_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_matrix_argument(parser)
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help="its id, as `matrix expand` lists it")
    add_flags(parser, "--engine --refresh --no-download --verbose")
    parser.epilog = """\
examples:
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system -- tesseract --version"""


def run(args: argparse.Namespace) -> int:
    """Build the environment, run a shell or the command after `--` in it, and return its exit code."""
    from envdoctor.engines.build import Resolvers
    from envdoctor.engines.choose import open_engine
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import discover_values, find_cell

    options = make_run_options(args)
    matrix = discover_values(load(args.file), options)
    recipe = find_cell(matrix, args.cell).recipe
    resolvers = Resolvers.create(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        resolvers.files.add_local(matrix.path.parent, recipe.local_files)
        environment = engine.prepare(recipe, lambda line: log.info("%s", line))
        if not args.after_dashes:
            repro = f"{recipe.build}\n{recipe.run}" if recipe.build else recipe.run
            log.info("This folder is deleted when you exit. The repro is:\n%s", repro)
        return engine.shell(environment, recipe, args.after_dashes or ["bash", "--norc"])
