import argparse
import logging

from envdoctor.cli.flags import add_file, add_flags, run_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help="its id, as `matrix expand` lists it")
    add_flags(parser, "--engine --refresh --no-download")
    parser.epilog = """\
examples:
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system -- tesseract --version"""


def run(args: argparse.Namespace) -> int:
    from envdoctor.engines.build import Resolvers
    from envdoctor.engines.choose import open_engine
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import discover_values, find_cell

    options = run_options(args)
    matrix = discover_values(load(args.file), options)
    recipe = find_cell(matrix, args.cell).recipe
    resolvers = Resolvers.of(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        resolvers.inputs.add_local(matrix.path.parent, recipe.local_files)
        environment = engine.prepare(recipe, lambda line: log.info("%s", line))
        if not args.after_dashes:
            log.info(
                "This folder is thrown away when you exit. The repro is:\n%s",
                "\n".join(filter(None, (recipe.build, recipe.run))),
            )
        return engine.shell(environment, recipe, args.after_dashes or ["bash", "--norc"])
