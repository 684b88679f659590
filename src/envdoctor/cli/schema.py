"""`envdoctor matrix schema`: print the JSON Schema of matrix files."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.epilog = "example:\n  envdoctor matrix schema > matrix.schema.json"


def run(args: argparse.Namespace) -> int:
    """Print the schema."""
    import json

    from envdoctor.matrix.parse.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0
