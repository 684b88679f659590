"""`envdoctor engines`: say which engines work here."""

import argparse

from envdoctor.cli.flags import add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument("--require", choices=["docker", "local"], help="exit 3 unless this engine works")
    add_flags(parser, "--verbose")
    parser.epilog = "example:\n  envdoctor engines --require docker"


def run(args: argparse.Namespace) -> int:
    """Print each engine's status. Return 3 if the required engine does not work."""
    from envdoctor.engines.availability import check_engines

    code = 0
    for name, (works, detail) in check_engines().items():
        status = "works" if works else "unavailable"
        print(f"{name:6}  {status}: {detail}")
        if name == args.require and not works:
            code = 3
    return code
