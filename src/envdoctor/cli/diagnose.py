"""`envdoctor diagnose`: find and prove why a command passes on one side and fails on the other."""

import argparse

from envdoctor.cli.flags import add_flags, enable_path_completion, scalar_type
from envdoctor.errors import EnvdoctorError

_SIDES = """\
a SIDE is one of:
  .venv, /usr/bin/python3   an environment's folder or interpreter
  here                      this machine: its Python, variables, Debian packages and settings
  freeze.txt, uv.lock, -    a listing or a lock file, also from a pipe
  mine.json                 what `envdoctor snapshot` wrote on another machine
  image:NAME                a Docker image
  2023-06-01                (--good only) the bad side's packages as they were on that date
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.usage = "%(prog)s --good SIDE --bad SIDE [options] -- COMMAND …"
    parser.epilog = _SIDES
    for end, verb in (("good", "passes"), ("bad", "fails")):
        side = parser.add_argument(f"--{end}", metavar="SIDE", required=True, help=f"where the command {verb}")
        enable_path_completion(side)
        parser.add_argument(f"--{end}-python", metavar="V", help=f"the Python of a {end} side that names none")
        parser.add_argument(
            f"--{end}-env",
            metavar="K=V",
            type=_parse_variable,
            action="append",
            default=[],
            help=f"add a variable to the {end} side",
        )
    parser.add_argument(
        "--timeout", metavar="TIME", type=scalar_type("duration"), help="for one run of the command (default: 10m)"
    )
    add_flags(parser, "--engine --out --jobs --repeat --json --no-download --verbose")


def run(args: argparse.Namespace) -> int:
    """Diagnose, print the answer, and write the report."""
    raise EnvdoctorError("diagnose is not available yet.")


def _parse_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier() and name.isascii()):
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE, such as TZ=UTC')
    return name, value
