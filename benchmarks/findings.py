"""Time findings and fixes for 10,000 cells on 6 axes, from simple rules to random failures."""

import random
import time
from collections.abc import Callable
from itertools import product

from timing import Row

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import cell_id
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Host, Lock, Results

SIZES = {"a": 5, "b": 5, "c": 5, "d": 5, "e": 4, "f": 4}
TIMESTAMP = "2026-01-01T00:00:00Z"


def build_results(signature_for: Callable[..., str | None]) -> Results:
    """Return a full grid. A cell fails if `signature_for` returns a signature for its position."""
    cells = []
    for point in product(*map(range, SIZES.values())):
        values = {axis: f"1.{number}" for axis, number in zip(SIZES, point, strict=True)}
        signature = signature_for(*point)
        outcome = Outcome.FAIL if signature else Outcome.PASS
        lock = Lock(pip={f"package-{number}": "1.0" for number in range(30)} | values)
        cells.append(CellResult(cell_id(values), values, TIMESTAMP, outcome, signature=signature, lock=lock))
    axes = {axis: [f"1.{number}" for number in range(size)] for axis, size in SIZES.items()}
    return Results(name="benchmark", started=TIMESTAMP, host=Host("linux", "x86_64"), axes=axes, cells=cells)


def three_causes(a: int, b: int, c: int, d: int, e: int, f: int) -> str | None:
    if a >= 3 and b < 2 and c != 2:
        return "interaction"
    return "shared" if d == 0 or (e, f) == (1, 2) else None


def rows() -> list[Row]:
    """Run the benchmark and return its rows for the results table."""
    rng = random.Random(0)
    grids: dict[str, Callable[..., str | None]] = {
        "three causes": three_causes,
        "half fail at random": lambda *_: rng.choice([None, "noise"]),
        "half fail, each in its own way": lambda *point: rng.choice([None, str(point)]),
    }
    measured: list[Row] = []
    for name, signature_for in grids.items():
        results = build_results(signature_for)
        started = time.perf_counter()
        analyze(results)
        measured.append((f"Findings and fixes, 10,000 cells: {name}", time.perf_counter() - started, None, "2 s"))
    return measured
