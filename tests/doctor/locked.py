"""A project in git whose lock a real tool keeps, against an index on loopback."""

import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.doctor.pair import BROKEN, WORKS
from tests.nightly.github import git
from tests.support.command import Done, User

GO = "python -c 'import myproj, lib; lib.go()'"
# A backend with no requirements, so that the index needs none.
BACKEND = """
import os, zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/myproj-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("myproj.pth", os.path.abspath("src"))
        wheel.writestr("myproj-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: myproj\\nVersion: 1\\n")
        wheel.writestr("myproj-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("myproj-1.dist-info/RECORD", "myproj.pth,,\\n")
    return "myproj-1-py3-none-any.whl"
build_wheel = build_editable
"""
PYPROJECT = """
[project]
name = "myproj"
version = "1"
requires-python = ">=3.11"
dependencies = ["lib>=1", "other"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[[tool.uv.index]]
name = "own"
url = "{url}"
default = true
[[tool.poetry.source]]
name = "own"
url = "{url}"
[[tool.pdm.source]]
name = "pypi"
url = "{url}"
"""
PIPFILE = '[[source]]\nname = "pypi"\nurl = "{url}"\n[packages]\nlib = ">=1"\nother = "*"\n'
# By tool: the commands that sync, and that upgrade only the lock.
COMMANDS = {
    "uv": ("uv sync", "uv lock --upgrade"),
    "poetry": ("poetry install", "poetry update --lock --no-cache"),
    "pdm": ("pdm install", "pdm lock"),
    "pipenv": ("pipenv install", "pipenv lock --clear"),
}


class LockedProject:
    """Its first commit has lib 1.0, which works. No environment is activated."""

    def __init__(self, folder, index, tool="uv", tools=()):
        self.folder, self.index, self.tool = folder / "project", index, tool
        path = os.pathsep.join(map(str, [*tools, folder / "bin", "/usr/bin:/bin"]))
        (folder / "bin").mkdir()
        (folder / "home").mkdir()
        (folder / "bin/uv").symlink_to(find_uv_bin())
        (folder / "bin/python").symlink_to(Path(sys.executable).resolve())
        # Only the project's own files name its index.
        variables = {"PIP_INDEX_URL": f"{index.url}/none", "UV_NO_CACHE": "1"}
        self.user = User(self.folder, variables | {"PATH": path, "HOME": folder / "home", "VIRTUAL_ENV": None})
        self.user.write("pyproject.toml", PYPROJECT.format(url=index.url))
        self.user.write("backend.py", BACKEND)
        self.user.write("src/myproj/__init__.py", "")
        self.user.write(".gitignore", ".venv\n.pdm-python\n__pycache__\n")
        if tool == "pipenv":
            self.user.write("Pipfile", PIPFILE.format(url=index.url))
            self.user.write("myproj.py", "")
        index.publish("lib", "1.0", WORKS)
        index.publish("other", "1.0")
        self.sync()
        git(self.folder, "init")
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--message", "Lock")

    def run(self, script):
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self.user.variables({}), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def sync(self):
        self.run(COMMANDS[self.tool][0])

    def upgrade(self, *, is_broken=True):
        """Lock lib 2.0 and an innocent upgrade, and leave the environment as it is."""
        self.index.publish("lib", "1.5", WORKS)
        self.index.publish("other", "2.0")
        if is_broken:
            self.index.publish("lib", "2.0", BROKEN)
        self.run(COMMANDS[self.tool][1])

    def diagnose(self, *options, command=GO, through=()):
        """Return the finished command, once it is seen to have changed neither the project nor its environment."""
        before = git(self.folder, "diff"), sorted(self.folder.parent.rglob("*.dist-info"))
        arguments = "diagnose", "--json", *(options or ("--good", "git:HEAD")), "--", command
        process = self.user.start(*arguments, through=through)
        out, err = process.communicate(timeout=500)
        assert (git(self.folder, "diff"), sorted(self.folder.parent.rglob("*.dist-info"))) == before
        return Done(process.returncode, out, err)

    def check_fix(self, done):
        """Run the fix, the tool's own sync, and the command."""
        assert done.json["fix_tested"], done.err
        self.run(done.json["fix"])
        self.sync()
        self.run(f"{self.tool} run {GO}")
