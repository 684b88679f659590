"""Run one job in a container. Its arguments are in a file, and its answer is the last line of the output."""

import json
from pathlib import Path
from typing import Any

from .lay import copy_path, start_trial


def run_job(arguments_file: str) -> None:
    """Run the job that the file describes."""
    arguments = json.loads(Path(arguments_file).read_bytes())
    if arguments["job"] == "trial":
        start_trial(arguments)
    from . import scan  # trials should start quickly

    answer: Any = True
    if arguments["job"] == "probe":
        answer = scan.describe_image()
    elif arguments["job"] == "scan":
        answer = scan.Scanner(arguments["python_path"]).scan()
    elif arguments["job"] == "pack":
        answer = scan.pack_paths(arguments["paths"], arguments["archive"])
    else:
        for target, source in arguments["copy"].items():
            copy_path(source, target)
    print("\n" + json.dumps(answer))
