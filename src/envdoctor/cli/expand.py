import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_file, add_flags, completes_paths, run_options

if TYPE_CHECKING:
    from envdoctor.runner.plan import Plan

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add_flags(parser, "--only --pairwise --shard --discovered --refresh --no-download --out --engine --json")
    about = "write each environment's build context, for plain `docker build`"
    completes_paths(parser.add_argument("--dockerfiles", metavar="DIR", type=Path, help=about))
    parser.epilog = "example:\n  envdoctor matrix expand tesseract.yaml --dockerfiles contexts"


def run(args: argparse.Namespace) -> int:
    from envdoctor.cli.outputs import print_json
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import discovered_values, make_plan
    from envdoctor.util.text import strip_control_codes

    planned = make_plan(load(args.file), run_options(args))
    if args.json:
        cells = [{"id": cell.id, "values": cell.values, "environment": cell.environment} for cell in planned.cells]
        print_json({"name": planned.matrix.name, "discovered": discovered_values(planned.matrix), "cells": cells})
    else:
        print(
            "\n".join(
                f"{cell.environment}  {strip_control_codes(cell.id) or '(the only cell)'}" for cell in planned.cells
            )
        )
        total, shared = len(planned.cells), len({cell.environment for cell in planned.cells})
        print(f"\n{total:,} cell{'s' * (total != 1)} in {shared:,} environment{'s' * (shared != 1)}")
    return _write_contexts(planned, args) if args.dockerfiles else 0


def _write_contexts(planned: "Plan", args: argparse.Namespace) -> int:
    from envdoctor.engines.build import Resolvers
    from envdoctor.engines.docker.export import write_context
    from envdoctor.errors import SetupError

    resolvers = Resolvers.of(run_options(args).settings)
    code = 0
    for environment, cell in {cell.environment: cell for cell in planned.cells}.items():
        resolvers.inputs.add_local(planned.matrix.path.parent, cell.recipe.local_files)
        try:
            write_context(resolvers, cell.recipe.environment, args.dockerfiles / environment)
            log.info("Wrote %s", args.dockerfiles / environment / "Dockerfile")
        except SetupError as error:
            log.warning("No context for %s: %s", cell.id, error)
            code = error.exit_code
    return code
