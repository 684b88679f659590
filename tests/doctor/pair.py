"""Two real environments, a project and a home folder, and a diagnosis of them through the installed command."""

import hashlib
import io
import json
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

from tests.faults.runs import RESTRICTED
from tests.support.command import Done, User
from tests.support.index import wheel

WORKS = "def go(): pass"
BROKEN = "def go(): raise ValueError('broken')"
GO = "python -c 'import lib; lib.go()'"
# An ordinary user, with no rights over anything but its own files.
ORDINARY = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
PLACES = {"overlays": [], "ordinary user": ORDINARY, "no namespaces": RESTRICTED}


class Pair:
    """The bad environment is the project's .venv. Each package is only on the disk, unless it is also published."""

    def __init__(self, folder, index, through=()):
        self.folder, self.index, self.through = folder, index, through
        self.project, self.home = folder / "work/my project", folder / "home"
        self.good, self.bad = folder / "good", self.project / ".venv"
        self.home.mkdir()
        for venv in (self.good, self.bad):
            subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, venv], check=True)
        variables = {"HOME": self.home, "PIP_INDEX_URL": index.url, "PYTHONDONTWRITEBYTECODE": None}
        variables["VIRTUAL_ENV"] = None
        self.user = User(self.project, variables | {"PATH": f"{Path(find_uv_bin()).parent}:/usr/bin:/bin"})

    def install(self, target, name, version, code="", requires=(), **files):
        """Unpack a wheel in an environment or a folder, over whatever is there."""
        with zipfile.ZipFile(io.BytesIO(wheel(name, version, code, requires, files)[1])) as archive:
            archive.extractall(self.find_site(target))

    def find_site(self, target):
        return next(target.glob("lib/*/site-packages"), target)

    def break_lib(self):
        """Make lib the cause, beside an innocent difference."""
        for venv, version, code in ((self.good, "1.0", WORKS), (self.bad, "2.0", BROKEN)):
            self.index.publish("lib", version, code)
            self.install(venv, "lib", version, code)
            self.install(venv, "other", version)

    def start(self, command, *options, good=None, bad=".venv", **variables):
        good = good or self.good
        sides = (*(("--good", good) if good else ()), "--bad", bad, "--json", "--out", self.folder.parent / "out")
        return self.user.start("diagnose", *sides, *options, "--", command, through=self.through, **variables)

    def diagnose(self, command, *options, **keywords):
        """Return the finished command, once it is seen to have changed nothing."""
        before = self.read_files()
        process = self.start(command, *options, **keywords)
        out, err = process.communicate(timeout=200)
        assert out and "Traceback (most recent call last)" not in err, err
        assert self.read_files() == before
        return Done(process.returncode, out, err)

    def read_files(self):
        paths = [path for path in self.folder.rglob("*") if not path.is_symlink()]
        return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in paths}

    def check_fix(self, done, command, **variables):
        """Run the printed fix and then the command, as the user would."""
        assert done.json["fix_tested"], done.err
        script = f". {shlex.quote(str(self.bad))}/bin/activate; {done.json['fix']} && {command}"
        subprocess.run(["bash", "-c", script], cwd=self.project, env=self.user.variables(variables), check=True)


def list_blamed(done):
    """Return the kind and the name of each change of each cause."""
    assert json.loads(done.out)["verdict"] == "found", done.err
    return [(change["kind"], change["name"]) for cause in done.json["causes"] for change in cause["changes"]]
