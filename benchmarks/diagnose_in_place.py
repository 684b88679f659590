"""What a trial in a real environment costs: by the size of the environment and the project, and beside its repro."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

from timing import ENVDOCTOR, Row, race, seconds
from uv import find_uv_bin

from envdoctor.doctor.model import Question
from envdoctor.doctor.real.sides import RealSides
from envdoctor.doctor.real.trials import RealTrials
from envdoctor.doctor.sides.read import read_sides
from envdoctor.engines.common import Resolvers
from envdoctor.matrix.recipe import Recipe
from envdoctor.settings import Settings
from envdoctor.state import Key
from envdoctor.trials.in_place.runner import InPlaceRunner

_TARGET = "at most twice the peer"


def rows() -> list[Row]:
    """Return this benchmark's rows of the table."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
        small, large = _make_pair(root / "small", 10), _make_pair(root / "large", 300)
        few, many = _make_project(root / "few", 10), _make_project(root / "many", 20_000)
        found = []
        for way, has_overlays in (("overlays", True), ("no overlays", False)):
            ours, peer = _race_trials((large, few), (small, few), has_overlays)
            work = f"100 trials with {way}: 300 packages, 45,000 files and 3 GB; the peer has 10 packages"
            found.append((work, ours, peer, _TARGET))
        ours, peer = _race_trials((small, many), (small, few), has_overlays=True)
        found.append(("100 trials with overlays: a project of 20,000 files; the peer has 10", ours, peer, _TARGET))
        return [*found, _time_diagnosis(large, many)]


def _make_pair(folder: Path, count: int) -> Path:
    """Make two environments in which every tenth package differs, and the first one breaks."""
    for end in ("good", "bad"):
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, folder / end], check=True)
        [site] = folder.glob(f"{end}/lib/*/site-packages")
        for number in range(count):
            _install(site, f"p{number}", "2.0" if end == "bad" and number % 10 == 0 else "1.0")
    return folder


def _install(site: Path, name: str, version: str) -> None:
    info = f"{name}-{version}.dist-info"
    files = {f"{name}/part{number // 10}/m{number}.py": b"" for number in range(147)}
    files[f"{name}/__init__.py"] = f"works = {(name, version) != ('p0', '2.0')}".encode()
    files[f"{name}/data.bin"] = bytes(10 << 20)
    files[f"{info}/METADATA"] = f"Name: {name}\nVersion: {version}\n".encode()
    for path, content in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(content)
    # The digests are read only for a file whose size or time has changed.
    (site / info / "RECORD").write_text("".join(f"{path},sha256=0,{len(content)}\n" for path, content in files.items()))


def _make_project(folder: Path, count: int) -> Path:
    for number in range(count):
        path = folder / f"data{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("1")
    return folder


def _race_trials(ours: tuple[Path, Path], peer: tuple[Path, Path], has_overlays: bool) -> list[float]:
    with _open_trial(*ours, has_overlays) as first, _open_trial(*peer, has_overlays) as second:
        return [100 * median for median in race(first, second, times=41)]


@contextmanager
def _open_trial(pair: Path, project: Path, has_overlays: bool) -> Iterator[Callable[[], object]]:
    """Yield a function that runs `true` in the good environment, with one package of the bad one."""
    settings = Settings.from_environment()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as held, ThreadPoolExecutor(2) as executor:
        with chdir(project), ExitStack() as patched:
            if not has_overlays:
                patched.enter_context(mock.patch.object(InPlaceRunner, "_can_mount", return_value=False))
            good, bad = read_sides(Question(str(pair / "good"), str(pair / "bad"), ""), settings)
            resolvers, recipe = Resolvers.create(settings), Recipe("true", network=True)
            real = RealSides({"good": good, "bad": bad}, recipe, resolvers, Path(scratch), held, Path)
            assert real.host and real.host.runner.has_overlays == has_overlays
            trials = RealTrials(real, resolvers)
            problem = trials.prepare(executor, {"good": [], "bad": []})
        run = partial(trials.run, problem.good.edit({Key("pip", "p0"): "2.0"}))
        assert run().passed
        yield run


def _time_diagnosis(pair: Path, project: Path) -> Row:
    """One job, so that runs in parallel hide nothing."""
    repro = "import time, p0; time.sleep(2); assert p0.works"
    options = ["--good", pair / "good", "--bad", pair / "bad", "--jobs", "1", "--json", "--out", pair / "out"]
    command = [ENVDOCTOR, "diagnose", *options, "--", "python", "-c", repro]
    answers = []
    ours = seconds(lambda: answers.append(subprocess.run(command, cwd=project, capture_output=True, check=True)))
    runs = json.loads(answers[0].stdout)["runs"]
    alone = seconds(partial(subprocess.run, [pair / "good/bin/python", "-B", "-c", repro], check=True))
    work = f"diagnose, those 300 packages and 20,000 files, a repro of 2 s; the peer is its {runs} runs alone"
    return work, ours, runs * alone, "at most 1.5 times the peer"
