"""envdoctor on the Pythons that the tests do not run on, installed by envdoctor from this source."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INNER = """
files: repro.sh
run: bash repro.sh {{ signal }}
trace: false
axes: {signal: [0, SEGV]}
expect: {when: {signal: SEGV}, outcome: crash}
"""
OUTER = """
pip: ./project
files: [inner.yaml, repro.sh]
run: |
  envdoctor matrix init repro.sh
  envdoctor matrix run inner.yaml --engine local --junit junit.xml --markdown summary.md
  envdoctor report merge reports --out merged
  rm -r inner.yaml repro.sh ~/.cache
  envdoctor matrix replay merged/inner signal=SEGV --engine local
  envdoctor check merged --set signal=0
ignore_crashes: bash
axes: {python: [%s]}
"""


@pytest.mark.parametrize("python", [*(pytest.param(each, marks=pytest.mark.slow) for each in ("3.12", "3.13")), "3.14"])
def test_the_commands_work_on_newer_pythons(user, python):
    for folder in ("src", "matrices", "dockerfiles"):
        shutil.copytree(ROOT / folder, user.folder / "project" / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, user.folder / "project")
    user.write("inner.yaml", INNER)
    user.write("repro.sh", "kill -$1 $$")
    cells = user.run(OUTER % python).cells.values()
    assert [user.log(cell) for cell in cells if cell["outcome"] != "pass"] == []
    assert [cell["lock"]["conda"]["python"][:4] for cell in cells] == [python]
