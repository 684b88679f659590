"""Find one of the user's Pythons and ask it about itself. None of its packages is imported."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from subprocess import CalledProcessError

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.programs import drop_loader_variables, run_program

_TIMEOUT_SECONDS = 30
# Runs on any Python from 2.7 on. It imports only from the standard library's folders, as another may hold a json.py.
_DESCRIBE_SCRIPT = """
import os, sys
path = [folder for folder in sys.path if folder]
home = os.path.dirname(os.__file__)
sys.path[:] = folders = [folder for folder in path if folder == home or folder.endswith("lib-dynload")]
import json, pkgutil, platform
standard = list(sys.builtin_module_names) + [module[1] for module in pkgutil.iter_modules(folders)]
print("\\n" + json.dumps(dict(
    version=platform.python_version(), system=platform.system(), machine=platform.machine(),
    prefix=sys.prefix, path=path, executable=sys.executable, standard_modules=standard,
)))
"""


class Interpreter(msgspec.Struct, frozen=True):
    """What a Python says about itself. `program` is the command that starts it."""

    version: str
    system: str
    machine: str
    prefix: str
    path: list[str]
    standard_modules: frozenset[str]
    program: str = ""
    executable: str | None = None


def find_interpreter(location: str | None, variables: Mapping[str, str] = os.environ) -> Interpreter | None:
    """Describe the Python at `location`, a program or an environment's folder.

    Without a location, describe the Python on PATH, or return None if there is none.
    """
    program = _find_program(location)
    if program is None:
        return None
    advice = "Something may block its start, such as a .pth file, sitecustomize or a network drive."
    try:
        # A variable that keeps this Python from starting may be the very thing that is being diagnosed.
        fewer = {name: value for name, value in drop_loader_variables(variables).items() if name != "PYTHONHOME"}
        for env in (variables, fewer):
            process = run_program([program, "-B", "-c", _DESCRIBE_SCRIPT], _TIMEOUT_SECONDS, advice, env=env)
            if not process.returncode:
                break
        process.check_returncode()
        interpreter = msgspec.json.decode(process.stdout.strip().rpartition("\n")[2], type=Interpreter)
    except OSError as error:
        raise EnvdoctorError(f"Cannot run {program}: {error.strerror}. Name a Python with --python.") from None
    except (CalledProcessError, ValueError):
        raise EnvdoctorError(f"{program} did not answer as a Python does. Name one with --python.") from None
    return msgspec.structs.replace(interpreter, program=program)


def _find_program(location: str | None) -> str | None:
    if not location:
        return next(filter(shutil.which, ("python", "python3")), None)
    if Path(location).is_dir():
        return str(Path(location, "Scripts/python.exe" if os.name == "nt" else "bin/python"))
    return location
