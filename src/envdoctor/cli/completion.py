"""`envdoctor completion`: print a shell's completion script."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    parser.epilog = 'example:\n  eval "$(envdoctor completion bash)"'


def run(args: argparse.Namespace) -> int:
    """Print the script."""
    import shtab

    from envdoctor.cli.main import build_parser

    print(shtab.complete(build_parser(), args.shell))
    return 0
