"""Time writing the site, from a small repeat run to a year of daily runs, and opening a large page in Chromium."""

import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

from msgspec import structs
from timing import Row

from envdoctor.analysis.analyze import analyze
from envdoctor.history.record import MatrixHistory, compare
from envdoctor.matrix.model import cell_id
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.results.document import encode
from envdoctor.results.model import Attempt, CellResult, Host, Lock, Results
from envdoctor.util.clock import format_timestamp
from envdoctor.util.fs import atomic_write, content_hash

# About what a Debian image with a compiler holds.
SYSTEM_PACKAGES = {f"libpackage-{number}": "1.2.3-4+deb12u1" for number in range(150)}

# In a process of its own, so that imports and peak memory are counted. A run has loaded the model by then.
WRITE = """
import io, pathlib, re, sys, time, jinja2
from envdoctor.results.document import read_results
root = pathlib.Path(sys.argv[1])
results = read_results(root / "benchmark")
started = time.perf_counter()
from envdoctor.report.site.write import write_site
from envdoctor.report.formats.terminal import print_results
write_site(root, only="benchmark")
print_results(results, io.StringIO())
print(time.perf_counter() - started, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def build_results(sizes: tuple[int, ...], broken: int) -> Results:
    """Return an analyzed grid in which one value of the first axis crashes."""
    axes = {f"axis{at}": [f"1.{number}" for number in range(size)] for at, size in enumerate(sizes)}
    cells = []
    for row in product(*axes.values()):
        values = dict(zip(axes, row, strict=True))
        outcome = Outcome.CRASH if row[0] == f"1.{broken}" else Outcome.PASS
        failure = {"signal": "SIGSEGV", "signature": "bug", "frames": [f"lib::step{n}" for n in range(20)]}
        cell = CellResult(
            cell_id(values),
            values,
            "",
            outcome,
            attempts=[Attempt(outcome, 0, 1.0, f"logs/{content_hash(row)}.txt")],
            lock=Lock(apt=SYSTEM_PACKAGES, pip=values),
            recipe=Recipe("python repro.py"),
        )
        cells.append(structs.replace(cell, **failure) if outcome.failure else cell)
    return analyze(Results(name="benchmark", started="", host=Host("linux", "x86_64"), axes=axes, cells=cells))


def store_runs(root: Path, sizes: tuple[int, ...], days: int) -> None:
    """Store one run for each day. The bug moves once a week, so that the history has changes."""
    folder, before = root / "benchmark", None
    history = MatrixHistory()
    weeks = [build_results(sizes, broken) for broken in range(min(days, 2))]
    for day in range(days):
        moment = datetime.now(UTC) - timedelta(days=days - day)
        at, week = format_timestamp(moment), weeks[day // 7 % 2]
        cells = [structs.replace(cell, measured=at) for cell in week.cells]
        results = structs.replace(week, started=at, finished=at, cells=cells)
        compared = compare(history, [results])
        before, history = structs.replace(results, changes=compared.changes), compared.history
        atomic_write(folder / "runs" / f"{moment:%Y%m%dT%H%M%SZ}.json", encode(before))
    assert before
    atomic_write(folder / "results.json", encode(before))
    (folder / "logs").mkdir()
    for cell in before.cells:
        (folder / str(cell.attempts[0].log)).write_text(f"{cell.id}: a line of output\n" * 10)


def time_writing(root: Path, work: str, target: str) -> Row:
    output = subprocess.run([sys.executable, "-c", WRITE, root], capture_output=True, text=True, check=True).stdout
    seconds, kilobytes = output.split()
    return f"{work} (peak {int(kilobytes) / 1000:.0f} MB)", float(seconds), None, target


def time_opening(page_file: Path, chromium: str) -> Row:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(page_file.as_uri())
        painted = "() => new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        seconds = page.evaluate(painted) / 1000
    return f"Open a page of 2,000 cells ({page_file.stat().st_size / 1e6:.2f} MB)", seconds, None, "1 s, 2 MB"


def rows() -> list[Row]:
    """Run the benchmark and return its rows for the results table."""
    measured = []
    cases = [
        ("Report a repeat run of 12 cells", (4, 3), 2, "0.1 s"),
        ("Write the site: 2,000 cells", (20, 10, 10), 1, "linear"),
        ("Write the site: 10,000 cells", (10, 10, 10, 10), 1, "linear"),
        ("Write the site: 365 runs of 200 cells", (20, 10), 365, "5 s, 500 MB"),
    ]
    for work, sizes, days, target in cases:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            store_runs(root, sizes, days)
            if "repeat" in work:
                time_writing(root, work, target)
            measured.append(time_writing(root, work, target))
            if "2,000" in work and (chromium := shutil.which("chromium")):
                measured.append(time_opening(root / "benchmark" / "index.html", chromium))
    return measured
