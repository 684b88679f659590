import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    parser.epilog = 'example:\n  eval "$(envdoctor completion bash)"'


def run(args: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(args.root_parser, args.shell))
    return 0
