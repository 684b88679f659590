"""Measure the time and memory of `envdoctor matrix expand --json`, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import Row

NAMES = ["numpy", "pandas", "scipy", "pillow", "torch"]
VERSIONS = [f"1.{minor}" for minor in range(10)]
EVERY_AXIS = " ".join(f"{{{{ {name} }}}}" for name in NAMES)
PIP_AXES = {name: {"pip": name, "values": VERSIONS} for name in NAMES}
LIMITS = "5 s, 500 MB"

# The work, its matrix, its options, the cells that it must give, and the target.
CASES = [
    ("100,000 cells", {"axes": dict.fromkeys(NAMES, VERSIONS), "run": "true"}, [], range(100_000, 100_001), LIMITS),
    (
        "100,000 environments, all five pip axes in a template",
        {"axes": PIP_AXES, "run": f"echo {EVERY_AXIS}"},
        [],
        range(100_000, 100_001),
        LIMITS,
    ),
    (
        "100,000 environments, the template with filters",
        {"axes": PIP_AXES, "run": f"echo {EVERY_AXIS.replace(' }}', ' | quote }}')}"},
        [],
        range(100_000, 100_001),
        LIMITS,
    ),
    (
        "--pairwise of 10 axes of 5 values",
        {"axes": {f"a{number}": VERSIONS[:5] for number in range(10)}, "run": "true"},
        ["--pairwise"],
        range(25, 56),
        "about 50 cells in seconds",
    ),
]


def measure(matrix: dict[str, object], options: list[str]) -> tuple[float, int, int]:
    """Expand a matrix, and return the seconds, the peak megabytes and the number of cells."""
    with tempfile.TemporaryDirectory() as folder:
        file, output = Path(folder, "grid.yaml"), Path(folder, "cells.json")
        file.write_text(json.dumps(matrix))
        command = [sys.executable, "-m", "envdoctor", "matrix", "expand", str(file), "--json", *options]
        with output.open("wb") as stream:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=stream)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return seconds, usage.ru_maxrss >> 10, output.read_bytes().count(b'"environment"')


def rows() -> list[Row]:
    """Measure every case, and return its row for the table of results."""
    found: list[Row] = []
    for work, matrix, options, wanted, target in CASES:
        seconds, megabytes, cells = measure(matrix, options)
        if cells not in wanted:
            raise RuntimeError(f"{work} gave {cells} cells")
        found.append((f"matrix expand, {work} ({megabytes} MB)", seconds, None, target))
    return found
