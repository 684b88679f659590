"""Simulate runs of a repro that fails by chance, and count how often the findings name the right condition."""

import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from envdoctor import load
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import make_plan
from envdoctor.runner.run import run_plan
from tests.runner.test_chance import GRIDS
from tests.runner.test_confirm import by_chance, conditions

RUNS = 100


def simulate(folder: Path, size: int, old_rate: float, new_rate: float) -> str:
    """Return the table's row for cells that fail at one rate below lib 1.2, and at another from there on."""
    (folder / "m.yaml").write_text(GRIDS[size])
    matrix = load(folder / "m.yaml")
    counts: Counter[str] = Counter()
    for seed in range(RUNS):
        engine = by_chance(seed, old_rate, new_rate)
        options = RunOptions(out=folder / str(seed), jobs=1)
        named = conditions(run_plan(make_plan(matrix, options), options, ProgressListener(), engine))
        counts["attempts"] += engine.attempts.total()
        if named:
            counts["right" if named == [{"lib": ["1.2", "1.3"]}] and not old_rate else "wrong"] += 1
    cells, right = ("All", "") if old_rate else ("lib ≥ 1.2", counts["right"])
    unnamed = RUNS - counts["right"] - counts["wrong"]
    row = [size, cells, f"{new_rate:.0%}", right, counts["wrong"], unnamed, counts["attempts"] // RUNS]
    return f"| {' | '.join(map(str, row))} |"


if __name__ == "__main__":
    rates = (0.3, 0.5, 0.7)
    rows = [(size, rate, rate) for size in GRIDS for rate in rates] + [(12, 0, rate) for rate in rates]
    for row in rows:
        with tempfile.TemporaryDirectory() as temporary, mock.patch("envdoctor.report.site.write.write_site"):
            print(simulate(Path(temporary), *row), flush=True)
