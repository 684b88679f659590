"""Measure how long `envdoctor check` takes, from start to answer, on made-up results of 2,000 cells."""

import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from timing import Row

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import AxisTarget, cell_id
from envdoctor.outcome import Outcome
from envdoctor.results.document import encode
from envdoctor.results.model import AxisInfo, CellResult, Host, Lock, Results, ValueInfo

WHEN = "2026-01-01T00:00:00Z"
AXES = {name: [f"1.{minor}" for minor in range(size)] for name, size in (("one", 20), ("two", 10), ("three", 10))}


def _make_cell(row: tuple[str, ...]) -> CellResult:
    values = dict(zip(AXES, row, strict=True))
    outcome = Outcome.FAIL if row[1] >= "1.5" and row[2] < "1.7" else Outcome.PASS
    lock = Lock(pip=values | {f"dependency-{number}": "1.0" for number in range(30)})
    return CellResult(cell_id(values), values, WHEN, outcome, signature="s", lock=lock)


def _make_results() -> Results:
    info = {name: AxisInfo(values=dict.fromkeys(AXES[name], ValueInfo(AxisTarget("pip", name)))) for name in AXES}
    cells = [_make_cell(row) for row in product(*AXES.values())]
    return analyze(
        Results(name="m", started=WHEN, host=Host("linux", "x86_64"), axes=AXES, axis_info=info, cells=cells)
    )


def _time_check(arguments: list[str], exit_code: int) -> float:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "envdoctor", "check", *arguments], capture_output=True, text=True)
    if done.returncode != exit_code or not done.stdout:
        raise SystemExit(f"check exited {done.returncode}: {done.stderr}")
    return time.perf_counter() - began


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "results.json").write_bytes(encode(_make_results()))
        Path(folder, "paste").write_text("one==1.3\ntwo==1.6\nthree==1.0\n" + "A line of a long log.\n" * 2000)
        cases = {
            "this machine": ([folder, "--python", sys.executable], 3),
            "a paste of 2,000 lines": ([folder, "--paste", f"{folder}/paste"], 1),
        }
        return [
            (f"check, 2,000 cells, {name}", sorted(_time_check(*case) for _ in range(3))[1], None, "1 s")
            for name, case in cases.items()
        ]
