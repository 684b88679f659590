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


_SWITCH = {"action": "store_true"}
_FLAGS: dict[str, dict[str, Any]] = {
    "--out": {"metavar": "DIR", "default": "reports", "help": "the site's root (default: reports)"},
    "--engine": {
        "choices": ["auto", "docker", "local"],
        "default": "auto",
        "help": "auto is Docker when an engine answers, else local",
    },
    "--only": {
        "metavar": "SELECTOR",
        "action": "append",
        "default": [],
        "help": "AXIS=V[,V…], 'AXIS<V' or a cell's id; several must all hold",
    },
    "--jobs": {
        "metavar": "N",
        "type": scalar_type("count"),
        "help": "builds and runs at once (default: the usable cores)",
    },
    "--repeat": {"metavar": "N", "type": scalar_type("count"), "help": "runs per cell"},
    "--resume": {**_SWITCH, "help": "finish an interrupted run"},
    "--rerun-failed": {**_SWITCH, "help": "only cells that were unexpected, flaky, unavailable or error"},
    "--refresh": {**_SWITCH, "help": "ask the indexes again, rather than reuse an answer for an hour"},
    "--pairwise": {**_SWITCH, "help": "few cells that still cover every allowed pair of values"},
    "--shard": {"metavar": "I/N", "type": _parse_shard, "help": "one of N disjoint parts, from 1"},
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
    "--strict": {**_SWITCH, "help": "an unavailable cell fails the run"},
    "--no-download": {
        **_SWITCH,
        "help": "contact no image registry, URL or git remote; package indexes are still used",
    },
    "--junit": {"metavar": "FILE", "type": Path, "help": "also write JUnit XML"},
    "--markdown": {"metavar": "FILE", "type": Path, "help": "also write Markdown"},
    "--json": {**_SWITCH, "help": "print JSON, and nothing else, on stdout"},
    "--verbose": {**_SWITCH, "help": "show the commands that envdoctor runs, on stderr"},
}


def add_flags(parser: argparse.ArgumentParser, names: str = " ".join(_FLAGS)) -> None:
    """Add shared flags, named in a space-separated string. The default is all of them."""
    for name in names.split():
        action = parser.add_argument(name, **_FLAGS[name])
        if action.metavar in ("DIR", "FILE", "PATH"):
            enable_path_completion(action)


def add_matrix_argument(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    """Add the argument that names a matrix."""
    help_text = "a path, a file under ./matrices, or a shipped matrix"
    options: dict[str, Any] = {"nargs": nargs, "help": help_text}
    if nargs == "+":
        options = {"nargs": "*", "default": ["matrix.yaml"], "help": f"{help_text} (default: matrix.yaml)"}
    enable_path_completion(parser.add_argument("file", metavar="FILE", **options))


def enable_path_completion(action: argparse.Action) -> None:
    """Make shell completion offer file names for this argument."""
    vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}


def make_run_options(args: argparse.Namespace) -> "RunOptions":
    """Return the `RunOptions` that the parsed arguments give."""
    from envdoctor.runner.options import RunOptions

    fields = {name: value for name, value in vars(args).items() if name in RunOptions.__struct_fields__}
    return RunOptions(**fields)
