"""Run the command in a user's own environment, without changing it."""

import os
import shlex
import tempfile
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envdoctor.diagnose.model import Side
from envdoctor.engines.build import ACTIVATE, SYSTEM_PATH
from envdoctor.engines.protocol import BuiltEnvironment, Engine
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.model import Lock
from envdoctor.search.runs import Run
from envdoctor.trials.run_once import run_once
from envdoctor.util.scratch import scratch_folder
from envdoctor.util.text import is_utf8


def run_on_this_machine(side: Side, recipe: Recipe, engine: Engine) -> Run:
    """Run the command once in an environment, or `here`. `engine` is a local one."""
    prefix = find_prefix(side)
    with scratch_folder(Path(tempfile.gettempdir()), "envdoctor-") as folder:
        if side.source == "here":
            # A request to the supervisor is UTF-8.
            variables = {name: value for name, value in os.environ.items() if is_utf8(name + value)}
            unset = tuple(name for name in ("LANG",) if name not in variables | (side.env or {}))
        else:
            variables, unset = _activate(side, prefix, folder), ()
        env = (side.env or {}) | {"PYTHONDONTWRITEBYTECODE": "1"}
        recipe = replace(recipe, env=env, unset_env=unset)
        if side.source != "here" and "CONDA_PREFIX" in variables:
            recipe = replace(recipe, run=f"{{ {ACTIVATE}; }} >/dev/null 2>&1; {recipe.run}")
        environment = BuiltEnvironment(str(prefix or ""), Lock(), variables, "", borrowed=True)
        return run_once(partial(engine.attempt, environment, recipe), recipe).run


def find_prefix(side: Side) -> Path | None:
    """Return the folder of the side's virtual or conda environment. A system's Python has none."""
    prefix = Path(side.interpreter).parent.parent if side.interpreter else Path(side.label).absolute()
    if (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir():
        return prefix
    return None


def _activate(side: Side, prefix: Path | None, folder: Path) -> dict[str, str]:
    """Return the variables with which `python` is the side's interpreter."""
    if prefix:
        name = "VIRTUAL_ENV" if (prefix / "pyvenv.cfg").is_file() else "CONDA_PREFIX"
        return {name: str(prefix), "PATH": f"{prefix / 'bin'}:{SYSTEM_PATH}"}
    interpreter = str(side.interpreter)
    for name in ("python", "python3"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(interpreter)} "$@"\n', encoding="utf-8")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{Path(interpreter).parent}:{SYSTEM_PATH}"}
