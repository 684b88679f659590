"""Simulate runs of a repro that fails by chance, and count how often the findings name the right condition."""

import tempfile
from collections import Counter
from pathlib import Path

from envdoctor import load
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import make_plan
from envdoctor.runner.progress import ProgressListener
from envdoctor.runner.run import run_plan
from tests.runner.test_confirm import GRID, NEW_LIB, by_chance, conditions

RUNS = 100


def simulate(folder: Path, old_rate: float, new_rate: float) -> str:
    """Return the table's row for cells that fail at one rate below lib 1.2, and at another from there on."""
    (folder / "m.yaml").write_text(GRID)
    matrix = load(folder / "m.yaml")
    counts: Counter[str] = Counter()
    for seed in range(RUNS):
        engine = by_chance(seed, old_rate, new_rate)
        options = RunOptions(out=folder / str(seed), jobs=1)
        named = conditions(run_plan(make_plan(matrix, options), options, ProgressListener(), engine))
        counts["attempts"] += engine.attempts.total()
        if named:
            counts["right" if named == [NEW_LIB] and not old_rate else "wrong"] += 1
    cells, right = ("All", "") if old_rate else ("lib ≥ 1.2", counts["right"])
    unnamed = RUNS - counts["right"] - counts["wrong"]
    return f"| {cells} | {new_rate:.0%} | {right} | {counts['wrong']} | {unnamed} | {counts['attempts'] // RUNS} |"


if __name__ == "__main__":
    for rates in [(0.05, 0.05), (0.3, 0.3), (0.7, 0.7), (0, 0.3), (0, 0.6)]:
        with tempfile.TemporaryDirectory() as temporary:
            print(simulate(Path(temporary), *rates), flush=True)
