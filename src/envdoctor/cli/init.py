"""`envdoctor matrix init`: write a starter matrix for a repro or a project."""

import argparse
import shlex
from pathlib import Path

from envdoctor.cli.flags import add_flags, add_python_flag


def add_init_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.description = "Write a starter matrix for a project's tests, or for a repro and the packages it imports."
    parser.epilog = "examples:\n  envdoctor matrix init .\n  envdoctor matrix init repro.py --python .venv/bin/python"
    parser.add_argument(
        "script",
        type=Path,
        metavar="SCRIPT|FOLDER",
        help="a Python, shell, C or C++ file, which is not run, or a project's folder",
    )
    add_python_flag(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="where to write (default: SCRIPT as .yaml, or matrix.yaml in the folder)",
    )
    add_flags(parser, "--verbose")


def handle_init(args: argparse.Namespace) -> int:
    """Write the matrix, and print the command that runs it."""
    from envdoctor.starter.write import write_starter

    written = write_starter(args.script, args.out, args.python)
    print(f"Wrote {written}. Look it over, then: envdoctor matrix run {shlex.quote(str(written))}")
    return 0
