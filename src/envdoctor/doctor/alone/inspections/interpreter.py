"""Suspect that the command runs with another Python than the one that has its packages."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envdoctor.doctor.alone.model import Scene, Suspect
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.files import Thing
from envdoctor.state import Key


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Start the command's program with this environment's Python, or from an environment in the project."""
    if scene.environment.root or not re.search(r"No module named|command not found", scene.log):
        return
    for name in dict.fromkeys(re.findall(r"(?:^|[;&|]\s*)([a-z][\w.-]*)", scene.case.command)):
        found = shutil.which(name, path=scene.environment.variables.get("PATH"))
        module = name.replace("-", "_")
        is_installed = any(module in each.modules for each in scene.packages.values())
        if is_installed and not (found and os.path.realpath(os.path.dirname(found)) == scene.environment.bin):
            sentence = f"{found} is not this environment's {name}" if found else f"{name} is not on PATH"
            line = f"{shlex.quote(str(scene.environment.interpreter))} -m {module}"
            yield _redirect(scene, name, line, sentence, Fix(advice=[f"Write python -m {module} in place of {name}"]))
        for venv in (".venv", "venv", "env"):
            program = os.path.abspath(f"{venv}/bin/{name}")
            if os.path.isfile(program) and os.path.realpath(venv) != scene.environment.prefix:
                sentence = f"{venv} is not activated, so {name} is {found or 'not found'}"
                yield _redirect(scene, name, shlex.quote(program), sentence, Fix(settings=[f". {venv}/bin/activate"]))


def _redirect(scene: Scene, name: str, line: str, sentence: str, remedy: Fix) -> Suspect:
    script = Path(tempfile.mkdtemp(dir=scene.case.states.scratch), name)
    script.write_text(f'#!/bin/sh\nexec {line} "$@"\n', encoding="utf-8")
    script.chmod(0o755)
    thing = Thing(Key("program", name), {"good": line, "bad": None}, ("bin", name))
    return Suspect(f"{line} as {name}", [scene.supply(thing, str(script), sentence, remedy)])
