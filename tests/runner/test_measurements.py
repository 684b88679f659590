"""Measurements, from what a fake engine prints."""

import random
import threading
import time

import pytest

from envdoctor.evidence.model import StepResult
from envdoctor.runner.bisect import bisect
from envdoctor.runner.options import ProgressListener, RunOptions
from tests.support.fake_engine import FakeEngine


def matrix(tolerance=None, values="1, 2, 3, 4"):
    spec = f"{{match: 'v=(\\S+)', tolerance: '{tolerance}'}}" if tolerance else "'v=(\\S+)'"
    return f"run: '{{{{ n }}}}'\nmeasure: {{v: {spec}}}\naxes: {{n: [{values}]}}\n"


def printing(value):
    """Return an engine that prints `value(n, attempt)`, or nothing if that is None."""

    def outcome(cell, number):
        found = value(int(cell), number)
        return StepResult(0, output="" if found is None else f"v={found}\n", traced=True)

    return FakeEngine(outcome)


def groups(results):
    return [(group.when["n"], group.value) for variation in results.variations for group in variation.groups]


def test_a_changed_value_gets_a_condition_and_a_missing_one_is_no_zero(run, tmp_path):
    results = run(matrix(), printing(lambda n, _: [300, 300, 44, None][n - 1]))
    assert groups(results) == [(["1", "2"], "300"), (["3"], "44")]
    assert {cell.outcome for cell in results.cells} == {"pass"}
    assert results.cells[3].measurements == {} and "v was not measured" in results.cells[3].caveats[0]
    page = (tmp_path / "site/m/index.html").read_text()
    assert "v differs" in page and "v not measured" in page and page.count("<circle") == 3


@pytest.mark.parametrize(
    ("tolerance", "values", "expected"),
    [
        ("5x", [1, 4, 60, 50], [["1", "2"], ["3", "4"]]),
        ("5x", [1, 2, 3, 4.9], []),
        ("5x", [1, 2, 5, 9], [["1", "2"], ["3", "4"]]),
        ("2%", [100, 101, 101.9, 103], [["1", "2", "3"], ["4"]]),
        ("1e-9", [-1e-16, 5e-17, "nan", "nan"], [["1", "2"], ["3", "4"]]),
        ("5x", ["1ms", "2ms", "3ms", "4ms"], []),
        (None, [2**70, 2**70, 2**70, 2**70 + 1], [["1", "2", "3"], ["4"]]),
    ],
)
def test_the_tolerance_decides_what_differs(run, no_site, tolerance, values, expected):
    results = run(matrix(tolerance), printing(lambda n, _: values[n - 1]))
    assert [when for when, _ in groups(results)] == expected


@pytest.mark.parametrize("tolerance", [None, "2%", "2x"])
def test_noise_is_no_variation_but_a_slowdown_stands_out_from_it(run, no_site, tolerance):
    noise = random.Random(1)
    for _ in range(4):
        assert groups(run(matrix(tolerance), printing(lambda *_: noise.lognormvariate(0, 0.5)))) == []
    slower = run(matrix(tolerance), printing(lambda n, _: noise.uniform(1, 1.2) * (50 if n > 2 else 1)))
    assert [when for when, _ in groups(slower)] == [["1", "2"], ["3", "4"]]


def test_a_busy_spell_is_no_variation(run, no_site):
    assert groups(run(matrix("2x"), printing(lambda n, number: 9 if n == 2 and number < 3 else 1))) == []


def test_timings_run_alone(run, no_site):
    alone = threading.Lock()

    def value(n, number):
        assert alone.acquire(blocking=False)
        time.sleep(0.003)
        alone.release()
        return 1

    engine = printing(value)
    results = run(matrix("5x") + "setup: 'echo {{ n }}'", engine, jobs=4)
    assert [(cell.outcome, len(cell.attempts)) for cell in results.cells] == [("pass", 3)] * 4
    assert [kind for kind, _ in engine.calls] == ["build"] * 4 + ["attempt"] * 12


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (lambda n, _: 1 if n < 6 else 50, ("5", "6", [], False)),
        (lambda n, _: None if n == 5 else 1 if n < 6 else 50, ("4", "6", ["5"], False)),
        (lambda n, _: 1, ("8", None, [], False)),
        (lambda n, number: [1, 50][number % 2], (None, None, [], True)),
    ],
)
def test_bisect_searches_on_a_measurement(load_text, value, expected):
    text = matrix("5x", "1, 2, 3, 4, 5, 6, 7, 8")
    found = bisect(load_text(text), "n", RunOptions(), ProgressListener(), printing(value), measurement="v")
    assert (found.before, found.after, found.between, found.too_flaky) == expected
