"""Run the tools that own a project's files: tox, hatch and the build backend. uv fetches each when it is needed."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.matrix.recipe import EnvironmentSpec, Requirements
from envdoctor.packages.debug_log import log_command
from envdoctor.packages.network import client_variables
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.privacy.redaction import redact
from envdoctor.settings import Settings
from envdoctor.starter.project.sources import read_sources
from envdoctor.util.programs import run_program

_TIMEOUT_SECONDS = 300


class ToolError(EnvdoctorError):
    """A tool could not be fetched, or gave no answer."""


def read_install_variables(folder: Path) -> dict[str, str]:
    """Return the variables with which uv installs from the user's indexes and the project's."""
    spec = EnvironmentSpec(pip=Requirements(options=tuple(read_sources(folder).options)))
    own = {name: os.environ[name] for name in ("PATH", "HOME", "NETRC") if name in os.environ}
    cache = {"UV_CACHE_DIR": str(Settings.from_environment().cache / "packages" / "uv")}
    return own | cache | client_variables() | read_environment_indexes(spec).variables()


class Tool:
    """A Python module, with the packages that provide it, for the project in `folder`. Its home is `scratch`."""

    def __init__(self, module: str, packages: Sequence[str], folder: Path, scratch: Path) -> None:
        self._module = module
        self._folder = folder
        self._scratch = scratch
        options = ["--isolated", "--no-config", f"--python={sys.executable}", f"--from={packages[0]}"]
        options += [*(f"--with={package}" for package in packages[1:]), "python", "-c"]
        options.append("import sys; print(sys.executable)")
        fetch, variables = [find_uv_bin(), "tool", "run"], read_install_variables(folder)
        try:
            self._python = _run([*fetch, "--offline", *options], scratch, variables).strip()
        except ToolError:
            self._python = _run([*fetch, *options], scratch, variables).strip()

    def run(self, *arguments: str, variables: Mapping[str, str] = {}, despite_error: str = "") -> str:
        """Return the tool's output. Its exit code does not count if the output has the text `despite_error`."""
        # With the user's variables, {env:TOKEN} would put a secret into the matrix.
        path = os.pathsep.join([str(Path(find_uv_bin()).parent), variables.get("PATH", os.defpath)])
        env = {"HOME": str(self._scratch), "UV_PYTHON_DOWNLOADS": "never", **variables, "PATH": path}
        return _run([self._python, "-I", "-B", "-m", self._module, *arguments], self._folder, env, despite_error)


def _run(command: list[str], folder: Path, env: dict[str, str], despite_error: str = "") -> str:
    log_command(command)
    try:
        done = run_program(command, _TIMEOUT_SECONDS, "", name="it", cwd=folder, env=env)
    except Unavailable as error:
        raise ToolError(error.summary) from None
    if done.returncode and not (despite_error and despite_error in done.stdout):
        raise ToolError(redact(summarize_build_log(done.stdout + done.stderr)))
    return done.stdout
