"""Ask one of the user's Pythons what it is. None of its packages is imported."""

import os
import shutil
import subprocess
from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError

_SECONDS = 30
# For any Python from 2.7 on. It drops the working folder from the path first, where a json.py may lie.
_QUESTION = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, os, pkgutil, platform
home = os.path.dirname(os.__file__)
folders = [folder for folder in sys.path if folder == home or folder.endswith("lib-dynload")]
standard = list(sys.builtin_module_names) + [module[1] for module in pkgutil.iter_modules(folders)]
print("\\n" + json.dumps(dict(
    version=platform.python_version(), system=platform.system(), machine=platform.machine(),
    prefix=sys.prefix, path=sys.path, standard=standard,
)))
"""


class Interpreter(msgspec.Struct, frozen=True):
    version: str
    system: str
    machine: str
    prefix: str
    path: list[str]
    # The modules that come with it.
    standard: frozenset[str]
    program: str = ""


def find_interpreter(named: str | None) -> Interpreter | None:
    """`named` is a program or an environment's folder. With none it is the `python` on PATH, if there is one."""
    program = named or next(filter(shutil.which, ("python", "python3")), None)
    if program is None:
        return None
    if named and Path(named).is_dir():
        program = str(Path(named, "Scripts/python.exe" if os.name == "nt" else "bin/python"))
    try:
        done = subprocess.run(
            [program, "-B", "-c", _QUESTION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
        answer = msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2], type=Interpreter)
    except OSError as error:
        raise EnvdoctorError(f"Cannot run {program}: {error.strerror}. Name a Python with --python.") from None
    except (subprocess.SubprocessError, ValueError):
        raise EnvdoctorError(f"{program} did not answer as a Python does. Name one with --python.") from None
    return msgspec.structs.replace(answer, program=program)
