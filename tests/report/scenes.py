"""Runs whose reports are easy to get wrong. The tests of the text and those in the browser share them."""

from envdoctor.evidence.model import StepResult
from tests.runner.test_suites import junit

LONG_NAME = "computer_vision_library"
NIGHTLIES = [f"2.19.0.dev202601{day:02}" for day in range(1, 7)]


def run_with_include(nights):
    """24 cells in the grid, and one with a new value of c. Those with a = 2 crash."""
    axes = "axes: {a: [1, 2], b: [1, 2], c: [1, 2], d: [1, 2, 3]}\ninclude: [{a: 2, b: 1, c: 9, d: 1}]\n"
    return nights.run(axes + "repeat: 1\nrun: '{{ a }}'", {"2": "crash"})


def run_with_uninstallable(nights, more=""):
    """108 cells: 36 fail, and the 9 of one table cannot be installed."""
    axes = "axes: {a: [1, 2, 3], b: [1, 2, 3], c: [1, 2, 3], d: [w, x, y, z]}\n"
    matrix = axes + "repeat: 1\nsetup: echo {{ c }}{{ d }}\nrun: '{{ a }}{{ b }}{{ c }}{{ d }}'\n" + more

    def outcome(cell, _):
        if cell[2:] == "3z":
            return "uninstallable"
        return "fail" if cell[0] == "3" or (cell[:2] == "23" and cell[3] == "w") else "pass"

    return nights.run(matrix, outcome)


def run_with_measurements(nights):
    """Four measurements over eight lines. Only the last one changes, and only in the last two lines."""
    measure = ", ".join(f"{name}: '{name}=(\\S+)'" for name in ("one", "two", "three", "total"))
    axes = f"axes: {{lib: {NIGHTLIES}, a: [1, 2, 3, 4], b: [p, q]}}\n"

    def outcome(cell, _):
        total = 44 if cell[0] == "4" and cell[1:] > NIGHTLIES[2] else 300
        return StepResult(0, output=f"one=1 two=2 three=3 total={total}\n", traced=True)

    return nights.run(axes + f"repeat: 2\nmeasure: {{{measure}}}\nrun: '{{{{ a }}}}{{{{ lib }}}}'", outcome)


def run_suite(nights, reason=lambda number: "assert 0"):
    """Twelve cells. One fails before its tests start. In others, 120 cases of one test fail, and one other test."""
    values = "[opencv-python-headless-4.9, opencv-python-headless-4.10]"
    axes = f"axes: {{{LONG_NAME}: {values}, numpy: {NIGHTLIES[:3]}, threads: [1, 8]}}\n"

    def outcome(cell, _):
        name, numpy, threads = cell.split()
        if (name[-1], numpy, threads) == ("9", NIGHTLIES[0], "1"):
            return "fail"
        cases = {f"test_many[{n}]": reason(n) if numpy == NIGHTLIES[2] else "pass" for n in range(120)}
        last = "KeyError: colour" if (numpy, threads) == (NIGHTLIES[2], "8") else "pass"
        return junit(test_fine="pass", **cases, test_other=last)

    run = f"run: '{{{{ {LONG_NAME} }}}} {{{{ numpy }}}} {{{{ threads }}}}'"
    return nights.run(axes + "repeat: 1\njunit: r.xml\n" + run, outcome)


def run_sample(nights):
    """A sample of six axes."""
    axes = ", ".join(
        f"{name}: [1.26.4, 2.0.2, 2.1.3]" for name in ("numpy", "scipy", "pandas", "arrow", "dask", "last")
    )
    return nights.run(f"axes: {{{axes}}}\nrepeat: 1\nrun: '{{{{ last }}}}'", {"2.1.3": "crash"}, "--pairwise")
