"""Run the shipped matrices, and compare them with outcomes that were measured without envdoctor."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.support.command import Done, User

MATRICES = Path(__file__).parents[2] / "matrices"
_TRUTHS = Path(__file__).parent / "truths"
_LONGEST_RUN = 2 * 3600


@dataclass
class MatrixRun:
    user: User
    name: str
    done: Done

    def cells(self, **values):
        found = [cell for cell in self.done.cells.values() if values.items() <= cell["values"].items()]
        assert found, values
        return found

    def cell(self, **values):
        [only] = self.cells(**values)
        return only

    def disagreements(self, wanted=lambda values: True):
        """By id, each cell whose outcome or signal is not the truth's."""
        truth = json.loads((_TRUTHS / f"{self.name}.json").read_text())
        pairs = [
            (self.cell(**expected["values"]), expected) for expected in truth["cells"] if wanted(expected["values"])
        ]
        assert pairs
        return {
            cell["id"]: cell.get("summary", cell["outcome"])
            for cell, expected in pairs
            if (cell["outcome"], cell.get("signal")) != (expected["outcome"], expected["signal"])
        }

    def check(self, paste):
        return self.user("check", f"reports/{self.name}", "--paste", "-", "--json", stdin=paste).json


def run(user, name, *options):
    """Run the matrix of that name in the user's folder, or else the shipped one."""
    command = ("matrix", "run", f"{name}.yaml", "--engine", user.engine, "--json", *options)
    return MatrixRun(user, name, user(*command, timeout=_LONGEST_RUN))


def run_variant(user, name, replacements, *options):
    """A shipped matrix, with stand-ins for what a machine without the internet cannot reach."""
    shutil.copytree(MATRICES, user.folder, dirs_exist_ok=True)
    text = (MATRICES / f"{name}.yaml").read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    user.write(f"{name}.yaml", text)
    return run(user, name, *options)
