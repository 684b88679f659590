"""The commands for a matrix file, which run no cell: `envdoctor matrix expand`, `schema` and `init`."""

import argparse
import json
import logging
import shlex

from envdoctor.cli.common import make_run_options, print_json
from envdoctor.errors import SetupError
from envdoctor.matrix.load import load
from envdoctor.matrix.parse.schema import json_schema
from envdoctor.runner.plan import Plan, list_discovered_values, make_plan
from envdoctor.util.text import pluralize, strip_control_codes

log = logging.getLogger(__name__)


def handle_expand(args: argparse.Namespace) -> int:
    """Print the cells, and write their build contexts if --dockerfiles is given."""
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


def _write_contexts(plan: Plan, args: argparse.Namespace) -> int:
    """Write a Docker build context for each environment, and return the exit code."""
    from envdoctor.engines.common import Resolvers
    from envdoctor.export.dockerfile import write_context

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


def handle_schema(args: argparse.Namespace) -> int:
    """Print the schema."""
    print(json.dumps(json_schema(), indent=2))
    return 0


def handle_init(args: argparse.Namespace) -> int:
    """Write the matrix, and print the command that runs it."""
    from envdoctor.starter.write import write_starter

    written = write_starter(args.script, args.out, args.python)
    print(f"Wrote {written}. Look it over, then: envdoctor matrix run {shlex.quote(str(written))}")
    return 0
