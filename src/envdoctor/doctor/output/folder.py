"""Choose the folder of a diagnosis, so that it replaces no other that still matters."""

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, lock_folder, remove, scratch_folder
from envdoctor.util.own_files import SITE_MARKER, add_stamp, is_replaceable

# Not in the site of the matrices, which gets published.
DEFAULT_OUT = ".envdoctor"
_NAME = "diagnosis"


class ReportFolder:
    """Create it before the diagnosis starts. It then knows which reports were written in the meantime."""

    def __init__(self, out: Path) -> None:
        self._out = out
        nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise EnvdoctorError(f"Cannot write the report in {out}. Choose another --out.")
        self._earlier = {path: _identify(path) for path in out.glob(f"{_NAME}*")}

    def write(self, files: Mapping[str, str]) -> Path:
        """Write the files as one folder, and return it: `diagnosis`, or else the first free one with a number."""
        is_new = not self._out.exists()
        self._out.mkdir(parents=True, exist_ok=True)
        if is_new and self._out.name == DEFAULT_OUT:
            atomic_write(self._out / ".gitignore", "*\n")
        with lock_folder(self._out), scratch_folder(self._out, PARTIAL_PREFIX) as scratch:
            atomic_write(scratch / "new" / SITE_MARKER, "")
            for name, text in files.items():
                atomic_write(scratch / "new" / name, add_stamp(name, text))
            names = (_NAME if number == 1 else f"{_NAME}-{number}" for number in count(1))
            folder = next(self._out / name for name in names if self._is_free(self._out / name))
            remove(folder)
            return (scratch / "new").rename(folder)

    def _is_free(self, folder: Path) -> bool:
        if not os.path.lexists(folder):
            return True
        if folder.is_symlink() or not folder.is_dir() or self._earlier.get(folder) != _identify(folder):
            return False
        own = (SITE_MARKER, "index.html", "issue.md", "matrix.yaml")
        return all(path.name in own and is_replaceable(path) for path in folder.iterdir())


def _identify(folder: Path) -> tuple[int, int]:
    status = folder.lstat()
    return status.st_ino, status.st_ctime_ns
