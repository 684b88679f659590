"""What a Python environment holds, read from its files. None of its packages is imported."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from envdoctor.disk import text_of
from envdoctor.doctor.model import Pip
from envdoctor.doctor.packages import plain_name
from envdoctor.errors import EnvdoctorError
from envdoctor.report.doctor_guide import platform_name

SECONDS = 20
# For any Python from 2.7 on. It drops the working folder from the path first, where a json.py may lie.
_DESCRIBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, platform
print("\\n" + json.dumps([platform.python_version(), platform.system(), platform.machine(), sys.prefix, sys.path]))
"""


@dataclass(frozen=True)
class Interpreter:
    program: str
    version: str
    platform: str
    prefix: Path
    folders: list[Path]

    def pip_packages(self) -> dict[str, list[Path]]:
        """Each package's metadata files, from the first folder that has it, as `import` would choose."""
        packages: dict[str, list[Path]] = {}
        for folder in reversed(self.folders):
            here: dict[str, list[Path]] = {}
            for file in _metadata_files(folder):
                entry = file if file.suffix == ".egg-info" else file.parent
                name = (folder if entry.name == "EGG-INFO" else entry).stem.partition("-")[0]
                here.setdefault(plain_name(name), []).append(file)
            packages |= here
        return packages

    def pip(self, *, has_pip: bool) -> Pip:
        program = shlex.quote(self.program)
        if has_pip or not shutil.which("uv"):
            return Pip(f"{program} -m pip install", f"{program} -m pip uninstall -y")
        program = shlex.quote(shutil.which(self.program) or self.program)
        return Pip(f"uv pip install --python {program}", f"uv pip uninstall --python {program}")


def find_interpreter(named: str | None) -> Interpreter | None:
    """`named` is a program or an environment's folder. With none it is the `python` on PATH, if there is one."""
    program = named or next(filter(shutil.which, ("python", "python3")), None)
    if program is None:
        return None
    if named and Path(named).is_dir():
        program = str(Path(named, "Scripts/python.exe" if os.name == "nt" else "bin/python"))
    try:
        done = subprocess.run(
            [program, "-B", "-c", _DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS, check=True
        )
        version, system, architecture, prefix, folders = json.loads(done.stdout.splitlines()[-1])
        return Interpreter(program, version, platform_name(system, architecture), Path(prefix), [*map(Path, folders)])
    except OSError as error:
        raise EnvdoctorError(f"Cannot run {program}: {error.strerror}. Name a Python with --python.") from None
    except (subprocess.SubprocessError, ValueError, TypeError, IndexError):
        raise EnvdoctorError(f"{program} did not answer as a Python does. Name one with --python.") from None


def version_in(metadata: Path) -> str | None:
    with suppress(OSError), metadata.open("rb") as file:
        return HeaderParser().parsestr(text_of(file.read(8192))).get("Version", "").strip() or None
    return None


def _metadata_files(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for entry in folder.iterdir():
            if entry.suffix == ".dist-info":
                yield entry / "METADATA"
            elif entry.suffix == ".egg-info" or entry.name == "EGG-INFO":
                yield entry / "PKG-INFO" if entry.is_dir() else entry
