import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  envdoctor matrix schema > matrix.schema.json"


def run(args: argparse.Namespace) -> int:
    import json

    from envdoctor.matrix.parse.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0
