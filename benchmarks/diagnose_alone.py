"""`envdoctor diagnose` with no good side, against reinstalling everything as of earlier and earlier dates."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from timing import ENVDOCTOR, Row, race, seconds

BROKEN = Path(__file__).parents[1] / "tests/real/broken"
# The day on which the cases were installed, and how far back each try by hand goes.
_START, _STEP = date(2026, 12, 1), timedelta(days=182)


def rows() -> list[Row]:
    """Return this benchmark's rows of the table."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        cases = [_Case(source, Path(name, source.name)) for source in sorted(BROKEN.glob("aged-*"))]
        times = []
        for case in cases:
            race(case.diagnose, case.go_back_by_hand, times=1)  # warms the caches
            times.append(race(case.diagnose, case.go_back_by_hand, times=1))
        ours, peer = map(sum, zip(*times, strict=True))
        runs = statistics.median(case.answer["runs"] for case in cases)
        fixed, by_hand = sum(case.count_fixed() for case in cases), sum(case.by_hand for case in cases)
        changed = f"{fixed} packages changed, by hand {by_hand}"
        own_bug = _Case(BROKEN / "own-bug", Path(name, "own-bug"))
        return [
            (
                f"diagnose alone, {len(cases)} aged cases: a median of {runs:g} runs; {changed}",
                ours,
                peer,
                "20 runs, half the packages, 3 times the peer",
            ),
            ("diagnose alone, a mistake in the user's script", seconds(own_bug.diagnose), None, "1 minute"),
        ]


class _Case:
    """A broken environment, in which its user has run the command once."""

    def __init__(self, source: Path, folder: Path) -> None:
        self._folder = folder
        self._command = json.loads((source / "truth.json").read_text())["command"]
        shutil.copytree(source, folder / "project")
        self._run(f". {BROKEN}/lib.sh; . ./setup.sh").check_returncode()
        self._run(self._command)
        self._packages = self._list_packages("bad")
        self.answer: dict = {}
        self.by_hand = 0

    def diagnose(self) -> None:
        done = self._run(f'{ENVDOCTOR} diagnose --json --out ../out -- "$COMMAND"')
        self.answer = json.loads(done.stdout)

    def count_fixed(self) -> int:
        self._run(f"{self.answer['fix']} && {self._command}").check_returncode()
        return len(self._packages - self._list_packages("bad"))

    def go_back_by_hand(self) -> None:
        day = _START
        while (day := day - _STEP).year > 2015:
            install = "uv venv -q --clear --python ../bad/bin/python ../hand"
            install += f" && uv pip install -q --exclude-newer {day} -r requirements.txt"
            if not self._run(f"{install} && {self._command}", "hand").returncode:
                self.by_hand = len(self._packages - self._list_packages("hand"))
                return
        raise SystemExit(f"No date helps in {self._folder.name}.")

    def _run(self, script: str, venv: str = "bad") -> subprocess.CompletedProcess[str]:
        path = f"{self._folder / venv}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = {
            "DIR": str(self._folder),
            "PATH": path,
            "VIRTUAL_ENV": str(self._folder / venv),
            "COMMAND": self._command,
        }
        project = self._folder / "project"
        return subprocess.run(
            ["bash", "-c", script], cwd=project, env=os.environ | variables, capture_output=True, text=True
        )

    def _list_packages(self, venv: str) -> set[str]:
        return {path.name.lower() for path in self._folder.glob(f"{venv}/lib/*/site-packages/*.dist-info")}
