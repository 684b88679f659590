"""Every command's arguments and help text. Nothing heavy is imported here, so that `--help` is fast."""

import argparse
from pathlib import Path

from envdoctor.cli.flags import FLAGS, REPEATED, Parser, parse_setting, parse_variable, scalar_type

_FILE_HELP = "a path, a file under ./matrices, or a shipped matrix"
_OPTIONAL_FILE_HELP = f"{_FILE_HELP} (default: matrix.yaml)"
_RESULTS_HELP = "a results.json, a run's file, or their folder or URL"
_CELL_HELP = "a cell's id, or enough of its AXIS=VALUE parts to match only one cell"
_PYTHON_HELP = "read the packages of this Python, or of the environment in this folder (default: the Python on PATH)"
# For the commands that store nothing.
_OUT_HELP = "the site whose stored versions are used if discover cannot reach its index (default: reports)"


def build_parser() -> Parser:
    """Return the parser of all commands."""
    parser = Parser("envdoctor", formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.description = (
        "Find out why a command works in one environment and fails in another, and which ones are affected."
    )
    parser.epilog = """\
examples:
  envdoctor diagnose -- python app.py                           find why it fails here, and a fix
  envdoctor diagnose --good freeze.txt --bad .venv -- pytest    compare with a list that works
  envdoctor matrix init repro.py                                write a matrix for a script that crashes
  envdoctor matrix run jinja2-markupsafe.yaml                   run a shipped matrix, and write reports/
  envdoctor check reports                                       see if this machine is affected
"""
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    _add_diagnose(parser)
    matrix = parser.add_command("matrix", None, "Run, inspect and write matrices.")
    _add_grid_commands(matrix)
    _add_cell_commands(matrix)
    command = matrix.add_command("schema", "matrix", "Print the JSON Schema of matrix files, for an editor.")
    command.epilog = "example:\n  envdoctor matrix schema > matrix.schema.json"
    _add_check_and_snapshot(parser)
    _add_report_commands(parser.add_command("report", None, "Rebuild or merge reports."))
    _add_upkeep_commands(parser)
    return parser


def _add_diagnose(parser: Parser) -> None:
    summary = "Find and prove why a command fails in an environment, and give a fix that was run."
    command = parser.add_command("diagnose", "diagnose", summary)
    command.usage = "%(prog)s [--good SIDE] [--bad SIDE] [options] -- COMMAND …"
    for end, verb in (("good", "passes (default: search for that)"), ("bad", "fails (default: here)")):
        command.add(f"--{end}", "SIDE", f"where the command {verb}")
        command.add(f"--{end}-python", "V", f"the {end} side's Python, for a listing or a date")
        command.add(f"--{end}-env", "K=V", f"add a variable to the {end} side", type=parse_variable, **REPEATED)
    for flag, help_text in (
        ("--timeout", "the time limit for one run of the command (default: 10m)"),
        ("--budget", "with no --good: start no new trial of the search after this long (default: 10m)"),
    ):
        command.add(flag, "TIME", help_text, type=scalar_type("duration"), default=600)
    help_text = "with no --good: first try the fixes of a matrix's results, from a file, a folder or a URL"
    command.add("--known", "SOURCE", help_text, **REPEATED)
    help_text = "search for a changed value, not a failure; the first group finds it in the output"
    command.add("--measure", "REGEX", help_text, type=scalar_type("capturing_pattern"))
    help_text = "how far that value may move, such as 5x, 2%% or 1e-9 (default: not at all)"
    command.add("--tolerance", "T", help_text, type=scalar_type("tolerance"))
    command.add_flags(
        "--engine --out --jobs --repeat --json --no-download --verbose",
        engine="auto (the default) is Docker if it is running, unless a side is on this machine and none is an image",
        out="write the report in DIR/diagnosis (default: .envdoctor)",
        jobs="how many trials run in parallel (default: the number of cores)",
        repeat="believe a pass only after N runs, for a rare failure",
        no_download="pull no image; package indexes are still used",
    )
    command.set_defaults(bad="here", out=None)
    command.epilog = """\
a SIDE is one of:
  .venv, /usr/bin/python3   an environment's folder or interpreter
  here                      this machine: the Python on PATH, its packages, the variables and the settings
  freeze.txt, uv.lock, -    a listing or a lock file, also from a pipe
  git:HEAD~1                the project's lock file at a revision; git:REV:PATH names the file
  mine.json                 what `envdoctor snapshot` wrote on another machine
  image:NAME                a Docker image
  2023-06-01                (--good only) the bad side's packages as they were on that date

examples:
  envdoctor diagnose -- python app.py
  envdoctor diagnose --good git:HEAD -- pytest
  envdoctor diagnose --good colleague-freeze.txt --bad .venv -- pytest -x

exit codes: 0 found, 1 it passes or both sides are alike, 2 bad usage, 3 not found or inconclusive, 130 interrupted"""


def _add_grid_commands(matrix: Parser) -> None:
    command = matrix.add_command("run", "site", "Run the repro in every cell, and write the report.")
    command.add("file", "FILE", _OPTIONAL_FILE_HELP, nargs="*", default=["matrix.yaml"])
    command.add_flags(" ".join(FLAGS))
    command.add("--diagnose", None, "if several packages changed in a regression, find the one at fault")
    command.epilog = """\
examples:
  envdoctor matrix run tesseract.yaml
  envdoctor matrix run numpy-remainder.yaml --engine local --only 'numpy>=1.23'

exit codes: 0 as expected, 1 unexpected, 2 bad usage or file, 3 could not measure, 130 interrupted"""

    command = matrix.add_command("expand", "matrix", "List the cells and their environments, and run nothing.")
    command.add("file", "FILE", _OPTIONAL_FILE_HELP, nargs="?", default="matrix.yaml")
    command.add_flags(
        "--only --pairwise --shard --discovered --refresh --no-download --out --json --verbose", out=_OUT_HELP
    )
    command.add("--dockerfiles", "DIR", "write each environment's build context, for plain `docker build`", type=Path)
    command.epilog = "example:\n  envdoctor matrix expand tesseract.yaml --dockerfiles contexts"

    command = matrix.add_command("init", "matrix", "Write a starter matrix for a repro or a project.")
    command.description = "Write a starter matrix for a project's tests, or for a repro and the packages it imports."
    help_text = "a Python, shell, C or C++ file, which is not run, or a project's folder"
    command.add("script", "SCRIPT|FOLDER", help_text, type=Path)
    command.add("--python", "PATH", _PYTHON_HELP)
    command.add("--out", "FILE", "where to write (default: SCRIPT as .yaml, or matrix.yaml in the folder)", type=Path)
    command.add_flags("--verbose")
    command.epilog = "examples:\n  envdoctor matrix init .\n  envdoctor matrix init repro.py --python .venv/bin/python"

    command = matrix.add_command("bisect", "cell", "Find the neighbouring values between which the outcome changes.")
    command.add("file", "FILE", _OPTIONAL_FILE_HELP, nargs="?", default="matrix.yaml")
    command.add("--axis", "NAME", "the axis to search; use --only for the others", required=True)
    command.add("--measure", "NAME", "search for a change in this measurement, not in the outcome")
    command.add_flags("--only --engine --repeat --refresh --no-download --out --jobs --json --verbose", out=_OUT_HELP)
    command.epilog = """\
example:
  envdoctor matrix bisect jinja2-markupsafe.yaml --axis markupsafe --only jinja2=2.11.3

exit codes: 0 found, 1 both ends behave alike, 2 bad usage or file, 3 too few usable results, or too flaky"""


def _add_cell_commands(matrix: Parser) -> None:
    command = matrix.add_command("shell", "cell", "Open a shell in a cell's environment.")
    command.usage = "%(prog)s [options] FILE [CELL] [-- COMMAND …]"
    command.add("file", "FILE", _FILE_HELP)
    command.add("cell", "CELL", _CELL_HELP, nargs="?", default="")
    command.add("--build", None, "run the recipe's build step first")
    command.add("--gdb", None, "build, then run the repro or COMMAND in gdb")
    command.add_flags("--engine --refresh --no-download --verbose")
    command.epilog = """\
examples:
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system -- tesseract --version
  envdoctor matrix shell tesseract.yaml tesseract=4.1.1,model=system --gdb"""

    command = matrix.add_command("replay", "cell", "Rebuild a stored cell from its lock, and run it.")
    command.add("results", "RESULTS", _RESULTS_HELP)
    command.add("cell", "CELL", _CELL_HELP, nargs="?", default="")
    help_text = "give the cell this variable of your shell, for its pass_env or its index URLs; can be repeated"
    command.add("--allow-variable", "NAME", help_text, **REPEATED)
    command.add_flags("--engine --repeat --refresh --no-download --json --verbose")
    command.epilog = """\
This runs the commands stored in RESULTS: replay only results that you trust as you would a matrix.

example:
  envdoctor matrix replay reports/tesseract/results.json tesseract=4.1.1,model=system

exit codes: 0 the stored outcome again, 1 another one, 2 bad usage or file, 3 could not measure"""

    command = matrix.add_command("export", "cell", "Write a stored cell as files that run without envdoctor.")
    command.add("results", "RESULTS", _RESULTS_HELP)
    command.add("cell", "CELL", _CELL_HELP, nargs="?", default="")
    command.add("--out", "DIR", "a new or empty folder", dest="folder", type=Path, required=True)
    command.add_flags("--verbose")
    command.epilog = """\
It writes the repro's files, issue.md and run.sh, which needs only uv or only Docker. It runs nothing.

example:
  envdoctor matrix export reports/tesseract tesseract=4.1.1,model=system --out repro"""


def _add_check_and_snapshot(parser: Parser) -> None:
    command = parser.add_command("check", "check", "Check this machine, or pasted text, against measured results.")
    command.add("source", "SOURCE", "a results.json, the folder of a matrix's report or of a site, or the URL of one")
    help_text = "your value for an axis, in place of the detected one; can be repeated"
    command.add("--set", "AXIS=VALUE", help_text, dest="settings", type=parse_setting, **REPEATED)
    source = command.add_mutually_exclusive_group()
    source.add_argument("--python", metavar="PATH", help=_PYTHON_HELP)
    help_text = "check this text, not this machine: a listing, a lock file, a log or a bug report; - is stdin"
    source.add_argument("--paste", metavar="FILE", help=help_text)
    command.add("--run-probes", None, "run the results' probe commands without asking")
    command.add_flags("--json --verbose")
    command.epilog = """examples:
  envdoctor check reports/jinja2-markupsafe
  envdoctor check https://example.org/reports/ --python .venv/bin/python
  envdoctor check reports/tesseract --run-probes --set model=tessdata
  pip freeze | envdoctor check reports --paste -

exit codes: 0 ok, 1 broken, 2 bad usage or file, 3 unknown, or it depends on an axis that was not read
"""

    summary = "Describe this machine in a file that diagnose can compare with another."
    command = parser.add_command("snapshot", "machine", summary)
    command.add("--out", "FILE", "where to write it (default: stdout)", type=Path)
    command.add("--python", "PATH", _PYTHON_HELP)
    help_text = "include this variable's value, unless it could be a secret; can be repeated"
    command.add("--variable", "NAME", help_text, **REPEATED)
    command.add_flags("--verbose")
    command.epilog = "example:\n  envdoctor snapshot --out mine.json"


def _add_report_commands(report: Parser) -> None:
    command = report.add_command("build", "site", "Write the site again from stored results.")
    command.add("site", "DIR", "the site's folder (default: reports)", nargs="?", type=Path, default="reports")
    command.add_flags("--site-url --junit --markdown")
    command.epilog = "example:\n  envdoctor report build reports --markdown summary.md"

    command = report.add_command("merge", "site", "Merge shards, or runs from several machines.")
    command.add("sources", "DIR", "the --out folder of each shard or run", nargs="+", type=Path)
    help_text = "the folder that the shards had as --discovered; each matrix in it must have been run"
    command.add("--plan", "PATH", help_text, type=Path)
    command.add_flags("--out --keep --site-url --strict --junit --markdown")
    command.epilog = """\
example:
  envdoctor report merge shard-1 shard-2 --out site

The site is written whatever the exit code, which is that of `matrix run`; a missing shard gives 3."""


def _add_upkeep_commands(parser: Parser) -> None:
    summary = "Show whether the engines and package indexes work here, and how to fix them."
    command = parser.add_command("engines", "machine", summary)
    help_text = "check only the engines, and exit 3 unless this one works"
    command.add_argument("--require", choices=["docker", "local"], help=help_text)
    command.add_flags("--verbose")
    command.epilog = "example:\n  envdoctor engines --require docker"

    command = parser.add_command("clean", "machine", "Remove envdoctor's own images and environments.")
    help_text = "keep what was used within this time, such as 7d"
    command.add("--older-than", "AGE", help_text, type=scalar_type("duration", zero=True), default=0)
    command.add("--downloads", None, "empty the package caches too")
    command.add("--dry-run", None, "only list what would be removed")
    command.add_flags("--verbose")
    command.epilog = "example:\n  envdoctor clean --older-than 7d"

    command = parser.add_command("completion", "machine", "Print a shell's completion script.")
    command.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    command.epilog = 'example:\n  eval "$(envdoctor completion bash)"'


class _PrintVersion(argparse.Action):
    """Prints the version. Unlike argparse's own action, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"envdoctor {version('envdoctor')}")
        parser.exit()
