"""Run one job in a container. Its arguments are in a file, and its answer is the last line of the output."""

import json
from pathlib import Path
from typing import Any


def run_job(arguments_file: str) -> None:
    """Run the job that the file describes. Each job imports only its own code, since trials should start quickly."""
    arguments = json.loads(Path(arguments_file).read_bytes())
    answer: Any = True
    if arguments["job"] == "probe":
        from .probe import describe_image

        answer = describe_image()
    elif arguments["job"] == "scan":
        from .scan import Scanner

        answer = Scanner(arguments["python_path"]).scan()
    elif arguments["job"] == "pack":
        from .pack import pack_paths

        answer = pack_paths(arguments["paths"], arguments["archive"])
    elif arguments["job"] == "save":
        from .lay import copy_path

        for target, source in arguments["copy"].items():
            copy_path(source, target)
    else:
        from .lay import start_trial

        start_trial(arguments)
    print("\n" + json.dumps(answer))
