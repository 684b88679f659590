"""A parser for commands, and the options that several of them share."""

import argparse
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

# Shell completion offers file names for these arguments.
_PATH_METAVARS = ("DIR", "FILE", "PATH", "RESULTS", "SCRIPT|FOLDER", "SIDE", "SOURCE")
REPEATED = {"action": "append", "default": []}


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


def parse_setting(text: str) -> tuple[str, str]:
    """Return the axis and the value of --set."""
    axis, _, value = text.partition("=")
    if not (axis.strip() and value.strip()):
        raise argparse.ArgumentTypeError(f"write AXIS=VALUE, not {text!r}")
    return axis.strip(), value.strip()


def parse_variable(text: str) -> tuple[str, str]:
    """Return the name and the value of --good-env or --bad-env."""
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier() and name.isascii()):
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE, such as TZ=UTC')
    return name, value


def _describe(metavar: str | None, help_text: str, **options: Any) -> dict[str, Any]:
    """Return the keywords of `add_argument`. An option with no `metavar` takes no value."""
    return {"help": help_text, **options} | ({"metavar": metavar} if metavar else {"action": "store_true"})


_COUNT = scalar_type("count")
FLAGS = {
    "--out": _describe("DIR", "the site's folder (default: reports)", default="reports"),
    "--engine": {
        "choices": ["auto", "docker", "local"],
        "default": "auto",
        "help": "auto (the default) is Docker if it is running, and local if not",
    },
    "--only": _describe(
        "SELECTOR",
        "only cells that match AXIS=V[,V…], 'AXIS<V' or a cell's id; if repeated, they must match all",
        **REPEATED,
    ),
    "--jobs": _describe(
        "N", "how many builds and attempts run in parallel (default: the number of cores)", type=_COUNT
    ),
    "--repeat": _describe("N", "attempts per cell, in place of the recipe's repeat", type=_COUNT),
    "--resume": _describe(None, "run only the cells that are unfinished, unmeasured or outdated"),
    "--rerun-failed": _describe(None, "run only the cells that were unexpected, flaky, unavailable or error"),
    "--refresh": _describe(None, "ask the package indexes again; their answers are cached for an hour"),
    "--pairwise": _describe(None, "only a sample of cells that has every allowed pair of values"),
    "--shard": _describe("I/N", "split the cells into N shards, and take shard I (1 to N)", type=_parse_shard),
    "--discovered": _describe(
        "PATH", "take discovered values from the output of `matrix expand --json`, or from NAME.json in a folder"
    ),
    "--scheduler": _describe("ADDRESS", "run on the workers of a Dask cluster"),
    "--keep": _describe("N", "keep the newest N runs and their logs (default: all)", type=_COUNT),
    "--site-url": _describe("URL", "where the site is published, for links", type=scalar_type("web_url")),
    "--strict": _describe(None, "exit with 3 if a cell is unavailable"),
    "--no-download": _describe(
        None, "pull no image, and fetch no URL or git source of a recipe; package indexes are still used"
    ),
    "--junit": _describe("FILE", "also write JUnit XML", type=Path),
    "--markdown": _describe("FILE", "also write Markdown", type=Path),
    "--json": _describe(None, "print JSON, and nothing else, on stdout"),
    "--verbose": _describe(None, "show the commands that envdoctor runs, on stderr"),
}


class Parser(argparse.ArgumentParser):
    """The parser of the program, of a group of commands, or of one command."""

    @cached_property
    def commands(self) -> "argparse._SubParsersAction[Parser]":
        """The commands under this one."""
        return self.add_subparsers(metavar="COMMAND", required=True)

    def add_command(self, name: str, module: str | None, summary: str) -> "Parser":
        """Add a command that `handle_NAME` in a module of this package runs. A group of commands has no module."""
        command = self.commands.add_parser(
            name, help=summary, description=summary, formatter_class=self.formatter_class, allow_abbrev=False
        )
        command.set_defaults(module=f"envdoctor.cli.{module}", handler=f"handle_{name}", command_parser=command)
        return command

    def add(self, name: str, metavar: str | None, help_text: str, **options: Any) -> None:
        """Add an argument of this command's own. An option with no `metavar` takes no value."""
        self.add_argument(name, **_describe(metavar, help_text, **options))

    def add_flags(self, names: str, **help_texts: str) -> None:
        """Add shared flags, named in a space-separated string.

        A keyword such as `repeat="…"` replaces the help text of a flag that means something else in this command.
        """
        for name in names.split():
            action = self.add_argument(name, **FLAGS[name])
            action.help = help_texts.get(action.dest, action.help)

    def _add_action(self, action: Any) -> Any:
        if action.metavar in _PATH_METAVARS:
            action.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}
        return super()._add_action(action)
