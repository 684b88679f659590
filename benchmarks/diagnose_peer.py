"""`envdoctor diagnose` against ddmin on the real pairs, with warm caches, and on its own with 300 packages."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

import ddmin
from timing import ENVDOCTOR, JOBS, Row, race, seconds
from uv import find_uv_bin

from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Resolvers
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.settings import Settings

ROOT = Path(__file__).parents[1]
PAIRS = ROOT / "tests/real/pairs"


def rows() -> list[Row]:
    """Return this benchmark's rows of the table."""
    # Either would make the peer compile more than it does by default.
    for variable in ("PYTHONDONTWRITEBYTECODE", "UV_COMPILE_BYTECODE"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as name:
        return [_compare_with_ddmin(Path(name)), _measure_many_packages(Path(name))]


def _compare_with_ddmin(out: Path) -> Row:
    pythons = {}
    for pair in sorted(PAIRS.iterdir()):
        versions = json.loads((pair / "truth.json").read_text())["python"]
        if versions["good"] == versions["bad"]:  # ddmin cannot change the Python
            pythons[pair] = versions["good"]
    our_runs, peer_runs = {}, {}

    def run_ours(pair: Path) -> None:
        our_runs[pair] = _diagnose(pair, pythons[pair], out)

    def run_peer(pair: Path) -> None:
        peer_runs[pair] = _run_ddmin(pair, interpreters[pythons[pair]])

    interpreters = {version: _install_python(version) for version in set(pythons.values())}
    times = []
    for pair in pythons:
        race(partial(run_ours, pair), partial(run_peer, pair), times=1)  # warms the caches
        times.append(race(partial(run_ours, pair), partial(run_peer, pair), times=3))
    ours, peer = map(sum, zip(*times, strict=True))
    counts = f"{sum(our_runs.values())} runs of the repro, ddmin {sum(peer_runs.values())}"
    return f"diagnose, {len(pythons)} real pairs: {counts}", ours, peer, "3× faster"


def _measure_many_packages(folder: Path) -> Row:
    sys.path.append(str(ROOT))
    from tests.support.index import Index

    project = folder / "many"
    project.mkdir()
    with closing(Index()) as index:
        for number in range(300):
            for version in ("1.0", "1.1", "2.0", "2.1"):
                index.publish(f"p{number}", version, f"works = {number != 86 or version < '2'}")
        (project / "good.txt").write_text("".join(f"p{number}==1.0\n" for number in range(300)))
        (project / "bad.txt").write_text(
            "".join(f"p{number}=={'1.0' if number % 2 else '2.1'}\n" for number in range(300))
        )
        # It imports every package, and its error names none.
        (project / "repro.py").write_text("assert all([__import__(f'p{number}').works for number in range(300)])")
        run = partial(_diagnose, project, "3.11", folder, PIP_INDEX_URL=index.url)
        runs = run()
        return f"diagnose, 300 packages of which 150 differ: {runs} runs", seconds(run), None, "none"


def _diagnose(pair: Path, python: str, out: Path, **variables: str) -> int:
    """Diagnose a pair, and return the number of runs."""
    sides = ["--good", "good.txt", "--bad", "bad.txt", "--good-python", python]
    options = ["--engine", "local", "--jobs", str(JOBS), "--out", str(out), "--json"]
    command = [ENVDOCTOR, "diagnose", *sides, *options, "--", "python", "repro.py"]
    done = subprocess.run(command, cwd=pair, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{pair.name} exited {done.returncode}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout)["runs"]


def _run_ddmin(pair: Path, interpreter: Path) -> int:
    """Search a pair, and return the number of runs. A trial that cannot be installed is not a run."""
    results = []
    trial = ddmin.trial

    def count(*arguments: object) -> bool | None:
        results.append(trial(*arguments))
        return results[-1]

    good, bad = ddmin.pins(pair / "good.txt"), ddmin.pins(pair / "bad.txt")
    with mock.patch.object(ddmin, "trial", count):
        ddmin.causes(find_uv_bin(), interpreter, good, bad, pair / "repro.py")
    return len(results) - results.count(None)


def _install_python(version: str) -> Path:
    """Return the interpreter that envdoctor uses for a version, so that both tools have the same."""
    with open_engine("local", Resolvers.create(Settings.from_environment())) as engine:
        environment = engine.prepare(Recipe("true", EnvironmentSpec(python=version)), lambda _: None)
    return Path(environment.variables["CONDA_PREFIX"], "bin/python")
