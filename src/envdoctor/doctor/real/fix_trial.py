"""Set up the trial in which a fix runs in a real environment."""

import os
import shlex
import tempfile

from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.doctor.lock_files import NO_SYNC
from envdoctor.doctor.real.plan import Base
from envdoctor.doctor.real.sides import RealSides
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.pip.settings import read_indexes

_CACHES = ("CONDA_PKGS_DIRS", *(f"{tool}_CACHE_DIR" for tool in ("UV", "PIP", "POETRY", "PDM", "PIPENV", "PIXI")))


def prepare_fix(recipe: Recipe, base: Base, real: RealSides, python: str, *, changes_lock: bool) -> Recipe:
    """Let `uv run` sync as it does for the user, and fail a fix that replaces the user's project or this Python."""
    variables = {name: value for name, value in recipe.env.items() if name not in NO_SYNC}
    if not base.environment.root:
        # uv must not ask the default index for what the user gets from another. A lock has its own settings.
        variables = variables if changes_lock else read_indexes().variables() | variables
        tools = tempfile.mkdtemp(dir=real.scratch)
        os.symlink(find_uv_bin(), f"{tools}/uv")
        variables["PATH"] = f"{variables.get('PATH', os.defpath)}:{tools}"
        if real.host and not real.host.runner.has_overlays:
            variables |= {name: f"{tools}/{name}" for name in _CACHES}
    return replace(recipe, env=variables, build=f"{{ {recipe.build}; }} || exit\n{_write_guards(base, python)}")


def _write_guards(base: Base, python: str) -> str:
    """Return a script that fails if an editable project, or conda's series of Python, is no longer there."""
    environment = base.environment
    tests = {}
    for installed in base.contents.packages.values():
        if installed.record and installed.record["editable"]:
            name = os.path.basename(installed.record["path"]).partition("-")[0]
            start = shlex.quote(f"{installed.folder}/{name}")
            tests[installed.key.name] = f"grep -qs editable {start}-*/direct_url.json"
    if environment.is_conda and environment.minor and not environment.root:
        tests["Python"] = f"ls {shlex.quote(f'{environment.prefix}/conda-meta/python-{python}')}.*"
    return "\n".join(
        f"{test} || {{ echo error: it replaces {shlex.quote(name)} >&2; exit 1; }}" for name, test in tests.items()
    )
