"""`envdoctor matrix expand`: list the cells and the environments that they share."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.cli.flags import (
    READ_ONLY_OUT_HELP,
    add_flags,
    add_matrix_argument,
    enable_path_completion,
    make_run_options,
)

if TYPE_CHECKING:
    from envdoctor.runner.plan import Plan

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    add_matrix_argument(parser, "?")
    add_flags(
        parser,
        "--only --pairwise --shard --discovered --refresh --no-download --out --json --verbose",
        out=READ_ONLY_OUT_HELP,
    )
    help_text = "write each environment's build context, for plain `docker build`"
    enable_path_completion(parser.add_argument("--dockerfiles", metavar="DIR", type=Path, help=help_text))
    parser.epilog = "example:\n  envdoctor matrix expand tesseract.yaml --dockerfiles contexts"


def run(args: argparse.Namespace) -> int:
    """Print the cells, and write their build contexts if --dockerfiles is given."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.matrix.load import load
    from envdoctor.runner.plan import list_discovered_values, make_plan
    from envdoctor.util.text import pluralize, strip_control_codes

    plan = make_plan(load(args.file), make_run_options(args))
    if args.json:
        cells = [{"id": cell.id, "values": cell.values, "environment": cell.environment} for cell in plan.cells]
        print_json({"name": plan.matrix.name, "discovered": list_discovered_values(plan.matrix), "cells": cells})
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
