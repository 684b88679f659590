"""Options that several commands share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envdoctor.runner.options import RunOptions


def scalar_type(parser_name: str, **options: bool) -> Callable[[str], Any]:
    """Return an argparse `type` that parses a value with the named function of `matrix.scalars`."""

    def convert(text: str) -> Any:
        from envdoctor.matrix import scalars

        try:
            return getattr(scalars, parser_name)(text, **options)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f'"{text}" is not I/N with I from 1 to N, such as 1/3')
    return int(match[1]), int(match[2])


# For the commands that store nothing.
READ_ONLY_OUT_HELP = "the site whose stored versions are used if discover cannot reach its index (default: reports)"
_SWITCH = {"action": "store_true"}
_FLAGS: dict[str, dict[str, Any]] = {
    "--out": {"metavar": "DIR", "default": "reports", "help": "the site's folder (default: reports)"},
    "--engine": {
        "choices": ["auto", "docker", "local"],
        "default": "auto",
        "help": "auto (the default) is Docker if it is running, and local if not",
    },
    "--only": {
        "metavar": "SELECTOR",
        "action": "append",
        "default": [],
        "help": "only cells that match AXIS=V[,V…], 'AXIS<V' or a cell's id; if repeated, they must match all",
    },
    "--jobs": {
        "metavar": "N",
        "type": scalar_type("count"),
        "help": "how many builds and attempts run in parallel (default: the number of cores)",
    },
    "--repeat": {
        "metavar": "N",
        "type": scalar_type("count"),
        "help": "attempts per cell, in place of the recipe's repeat",
    },
    "--resume": {**_SWITCH, "help": "run only the cells that are unfinished, unmeasured or outdated"},
    "--rerun-failed": {**_SWITCH, "help": "run only the cells that were unexpected, flaky, unavailable or error"},
    "--refresh": {**_SWITCH, "help": "ask the package indexes again; their answers are cached for an hour"},
    "--pairwise": {**_SWITCH, "help": "only a sample of cells that has every allowed pair of values"},
    "--shard": {
        "metavar": "I/N",
        "type": _parse_shard,
        "help": "split the cells into N shards, and take shard I (1 to N)",
    },
    "--discovered": {
        "metavar": "PATH",
        "help": "take discovered values from the output of `matrix expand --json`, or from NAME.json in a folder",
    },
    "--scheduler": {"metavar": "ADDRESS", "help": "run on the workers of a Dask cluster"},
    "--keep": {
        "metavar": "N",
        "type": scalar_type("count"),
        "help": "keep the newest N runs and their logs (default: all)",
    },
    "--site-url": {"metavar": "URL", "type": scalar_type("web_url"), "help": "where the site is published, for links"},
    "--strict": {**_SWITCH, "help": "exit with 3 if a cell is unavailable"},
    "--no-download": {
        **_SWITCH,
        "help": "pull no image, and fetch no URL or git source of a recipe; package indexes are still used",
    },
    "--junit": {"metavar": "FILE", "type": Path, "help": "also write JUnit XML"},
    "--markdown": {"metavar": "FILE", "type": Path, "help": "also write Markdown"},
    "--json": {**_SWITCH, "help": "print JSON, and nothing else, on stdout"},
    "--verbose": {**_SWITCH, "help": "show the commands that envdoctor runs, on stderr"},
}


def add_flags(parser: argparse.ArgumentParser, names: str = " ".join(_FLAGS), **help_texts: str) -> None:
    """Add shared flags, named in a space-separated string. The default is all of them.

    A keyword such as `repeat="…"` replaces the help text of a flag that means something else in this command.
    """
    for name in names.split():
        action = parser.add_argument(name, **_FLAGS[name])
        action.help = help_texts.get(action.dest, action.help)


def add_matrix_argument(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    """Add the argument that names a matrix. With an `nargs` of "?" or "*", it may be left out."""
    help_text = "a path, a file under ./matrices, or a shipped matrix"
    if nargs:
        help_text += " (default: matrix.yaml)"
    default = ["matrix.yaml"] if nargs == "*" else "matrix.yaml"
    parser.add_argument("file", metavar="FILE", nargs=nargs, default=default, help=help_text)


def add_python_flag(parser: "argparse._ActionsContainer") -> None:
    """Add --python, which says whose installed packages a command reads."""
    help_text = "read the packages of this Python, or of the environment in this folder (default: the Python on PATH)"
    parser.add_argument("--python", metavar="PATH", help=help_text)


def make_run_options(args: argparse.Namespace) -> "RunOptions":
    """Return the `RunOptions` that the parsed arguments give."""
    from envdoctor.runner.options import RunOptions

    fields = {name: value for name, value in vars(args).items() if name in RunOptions.__struct_fields__}
    return RunOptions(**fields)
