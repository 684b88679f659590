"""Run the tools that own a project's files: tox, hatch and the build backend. uv fetches each when it is needed."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.matrix.git_history import VERSION_VARIABLES
from envdoctor.matrix.local_files import list_file_names
from envdoctor.matrix.recipe import EnvironmentSpec, Requirements
from envdoctor.packages.debug_log import log_command
from envdoctor.packages.network import client_variables
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.privacy.redaction import redact
from envdoctor.settings import Settings
from envdoctor.starter.project.metadata import Project
from envdoctor.starter.project.sources import read_sources, read_toml
from envdoctor.util.fs import copy
from envdoctor.util.package_names import canonical_name
from envdoctor.util.programs import run_program

_TIMEOUT_SECONDS = 300
_EXTRA = re.compile(r"""\bextra == ["']([^"']+)["']""")
# hatch installs these for every project, and turns them on only if it is told to.
_TURNED_OFF = ("pytest-randomly", "coverage-enable-subprocess")


class ToolError(EnvdoctorError):
    """A tool could not be fetched, or gave no answer."""


def _read_install_variables(folder: Path) -> dict[str, str]:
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
        fetch, variables = [find_uv_bin(), "tool", "run"], _read_install_variables(folder)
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


def ask_backend(folder: Path, declared: Project, scratch: Path) -> Project:
    """Return the project with the metadata that its build backend gives. That runs in a copy, as it writes files."""
    place = scratch / "project"
    for name in list_file_names(folder):
        copy(folder / name, place / name)
    variables = _read_install_variables(folder) | dict.fromkeys(VERSION_VARIABLES, "0")
    output = Tool("build", ["build>=1.4,<2"], place, scratch).run("--metadata", "--installer=uv", variables=variables)
    try:
        built = msgspec.json.decode(output[output.rfind("\n{") + 1 :], type=Project)
    except ValueError:
        raise ToolError("it did not print the metadata") from None
    dependencies = [line for line in built.dependencies if not _EXTRA.search(line)]
    extras: dict[str, list[str]] = {}
    for line in built.dependencies:
        # The test for the extra is removed from the end of a marker, and is made true elsewhere.
        plain = _EXTRA.sub('python_version >= "3"', re.sub(rf"(;| and) *{_EXTRA.pattern}$", "", line))
        for extra in _EXTRA.findall(line):
            extras.setdefault(canonical_name(extra), []).append(plain.strip())
    groups, defaults = declared.groups, declared.default_groups
    return replace(built, dependencies=dependencies, extras=extras, groups=groups, default_groups=defaults)


class HatchEnvironment(Struct, frozen=True, rename="kebab"):
    """The settings of one of hatch's environments. Its paths are those of this machine."""

    python: str = ""
    dependencies: list[str] = []
    extra_dependencies: list[str] = []
    features: list[str] = []
    dependency_groups: list[str] = []

    @property
    def requirements(self) -> list[str]:
        """The packages that it lists itself."""
        return [line for line in self.dependencies if not line.startswith(_TURNED_OFF)] + self.extra_dependencies


def read_hatch_environments(folder: Path, scratch: Path) -> dict[str, list[HatchEnvironment]]:
    """Return each environment that the project configures, with one item for each cell of its matrix.

    Only hatch knows their templates and overrides.
    """
    try:
        config = read_toml(folder / "pyproject.toml").get("tool", {}).get("hatch", {})
        config |= read_toml(folder / "hatch.toml")
        if not config.get("envs"):
            return {}
        hatch = Tool("hatch", ["hatch>=1.16,<2", *config.get("env", {}).get("requires", ())], folder, scratch)
        shown = msgspec.json.decode(hatch.run("env", "show", "--json"), type=dict[str, HatchEnvironment])
    except (ValueError, TypeError, AttributeError) as error:
        raise ToolError(str(error)) from None
    # The cells of `default` have no prefix.
    found: dict[str, list[HatchEnvironment]] = {}
    for name, environment in shown.items():
        family = name.partition(".")[0]
        if family in config["envs"] or not family.startswith("hatch-"):
            found.setdefault(family if family in config["envs"] else "default", []).append(environment)
    return found
