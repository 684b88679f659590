"""What both engines have in common: their interface, and the parts of building an environment."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.supervisor_client import Reply
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import SYSTEM_PYTHON, EnvironmentSpec, FileRef, Recipe
from envdoctor.packages.conda.installer import CondaInstaller, CondaPackage, CondaTarget
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.outages import InstallCommand, classify_failure
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.packages.script_failures import PRELUDE, classify_script_failure
from envdoctor.results.model import Host, Lock
from envdoctor.settings import Settings
from envdoctor.supervisor.protocol import Step
from envdoctor.util.clock import format_duration
from envdoctor.util.fs import PARTIAL_PREFIX
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import escape_bytes

Progress = Callable[[str], None]
_DEFAULT_VARIABLES = {"LANG": "C.UTF-8", "PYTHONFAULTHANDLER": "1"}
_COMPILER = "ENVDOCTOR_COMPILE"
_WITHOUT_CACHE = "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('purelib'), quiet=2)"
# Gives installed packages their bytecode, as pip and conda do. A program that must first compile its modules has
# another heap, so a memory bug can show differently.
# It works alone, as in a Dockerfile. With `compile_variables` it uses the cache.
COMPILE = f'python -I -W ignore -c "${{{_COMPILER}:-{_WITHOUT_CACHE}}}" || true'
_MIN_FREE_BYTES = 1 << 20
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SOURCES_VARIABLE = "ENVDOCTOR_SOURCES"
ACTIVATE = (
    'set +e; for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ -f "$script" ] && . "$script"; done; set -e'
)
# What conda does after it links packages, and rattler does not.
POST_LINK = f"""\
for script in "$CONDA_PREFIX"/bin/.*-post-link.sh; do
  if [ -f "$script" ]; then PREFIX="$CONDA_PREFIX" bash "$script"; fi
done
compgen -G "$CONDA_PREFIX/lib/python3*/site-packages/*-info" >/dev/null || exit 0
{COMPILE}"""


class BuiltEnvironment(Struct, frozen=True):
    """An environment that is ready to use.

    `handle` is an image id or a folder. `variables` are the environment's own, after conda's activation.
    """

    handle: str
    lock: Lock
    variables: dict[str, str]
    platform: str
    dockerfile: str | None = None


class AttemptResult(Struct, frozen=True):
    """The results of the steps that ran, and sentences that state the limits of the measurement."""

    steps: list[StepResult]
    caveats: list[str]
    # The machine settings, as read back inside the attempt.
    machine: dict[str, str] = {}
    # The files of the recipe's watched folders that the steps read, or None if that was not measured.
    read_files: list[str] | None = None


class Workspace(Protocol):
    """A private environment that is changed in place, by one thread at a time. At first it has no pip packages."""

    @property
    def is_reusable(self) -> bool:
        """Return whether it can be changed and used again."""

    def install(self, command: InstallCommand) -> StepResult:
        """Run a pip command that changes the environment. Raise SetupError if it fails."""

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps as `Engine.attempt` does."""

    def close(self) -> None:
        """Remove the environment."""


class Engine(Protocol):
    """Builds environments and runs attempts. It is thread-safe, and raises SetupError for a problem with one cell."""

    @property
    def host(self) -> Host:
        """Return the machine that attempts run on."""

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        """Resolve the recipe's environment, and build the parts that are not cached."""

    def open_workspace(self, recipe: Recipe, progress: Progress) -> Workspace:
        """Create a workspace with the recipe's Python and conda packages. The caller closes it."""

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a fresh working folder, and leave nothing behind."""

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str], *, gdb: bool = False) -> int:
        """Run a command as an attempt would, but on the user's terminal. With `gdb`, provide that too."""

    def close(self) -> None:
        """Stop all running builds and attempts."""


def attempt_variables(
    environment: BuiltEnvironment, recipe: Recipe, defaults: dict[str, str] | None = None
) -> dict[str, str]:
    """Return the environment variables for an attempt. `defaults` are those that one engine adds."""
    variables = _DEFAULT_VARIABLES | (defaults or {}) | environment.variables
    variables |= read_passed_variables(recipe)
    if "locale" in recipe.machine:
        variables = {name: value for name, value in variables.items() if not name.startswith("LC_")}
        variables["LANG"] = recipe.machine["locale"]
    if "timezone" in recipe.machine:
        variables["TZ"] = recipe.machine["timezone"]
    for name in recipe.unset_env:
        variables.pop(name, None)
    return variables | recipe.env


def read_passed_variables(recipe: Recipe) -> dict[str, str]:
    """Return those of a recipe's `pass_env` that are set in this shell."""
    return {name: escape_bytes(os.environ[name]) for name in recipe.pass_env if name in os.environ}


class Resolvers(Struct, frozen=True):
    """The services that resolve and fetch packages and files."""

    settings: Settings
    resolutions: ResolutionCache
    conda: CondaInstaller
    files: FileCache

    @classmethod
    def create(cls, settings: Settings) -> "Resolvers":
        """Create the resolvers for these settings."""
        resolutions = ResolutionCache(settings)
        return cls(settings, resolutions, CondaInstaller(settings, resolutions), FileCache(settings, resolutions))

    def fetch_sources(self, spec: EnvironmentSpec) -> dict[str, FileRef]:
        """Pin and fetch the sources. Call it before building, so that an unreachable remote wastes no build."""
        sources = {name: self.files.pin_git_ref(file) for name, file in spec.sources.items()}
        for file in sources.values():
            self.files.path(file)
        return sources

    def solve_conda(self, spec: EnvironmentSpec, target: CondaTarget) -> list[CondaPackage]:
        """Return all conda packages that the environment needs, including Python."""
        if spec.python == SYSTEM_PYTHON:
            packages = self.solve_conda(replace(spec, python=None), target)
            if any(package.name == "python" for package in packages):
                raise SetupError("python is system, but the conda packages need conda's own Python")
            return packages
        if not (spec.python or spec.conda):
            return []
        requirements = list(spec.conda)
        # uv needs no pip, but a setup command may call it, and must not find the pip of another Python.
        if spec.python and (spec.setup or spec.dockerfile):
            requirements.append("pip")
        if any(package.history for package in spec.pip.local):
            requirements.append("git")
        return self.conda.solve(target, requirements, python=spec.python, as_of=spec.as_of)

    @contextmanager
    def link_for_container(self, packages: list[CondaPackage], target: CondaTarget, runs_at: str) -> Iterator[Path]:
        """Yield a temporary conda prefix, which is to be copied to `runs_at` in a container."""
        with tempfile.TemporaryDirectory(dir=self.settings.cache, prefix=PARTIAL_PREFIX) as folder:
            self.conda.link(packages, target, Path(folder), runs_at=runs_at)
            yield Path(folder)


class BuildContext:
    """The state of one environment's build: its spec, the time left, and where to report progress."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self.spec = recipe.environment
        self.progress = progress
        self._limit = recipe.setup_timeout
        self._spent = 0.0

    @property
    def seconds_left(self) -> float:
        """Return what is left of setup_timeout. Time spent waiting for another worker's build does not count."""
        return max(self._limit - self._spent, 0.001)

    def make_step(self, script: str, progress: bool) -> Step:
        """Return the step that runs a script of the build."""
        return Step(script=script, timeout=self.seconds_left, progress=progress, list_packages=True)

    def show_output(self, line: str) -> None:
        """Report a line that a step has printed, unless it has no words, as a bracket of uv's JSON."""
        if any(map(str.isalnum, line)):
            self.progress(f"  {line}")

    def record_step(self, reply: Reply) -> StepResult:
        """Count a step's time and return its result. Raise SetupError if it ran out of disk, time or memory."""
        [result] = reply.steps
        self._spent += result.seconds
        if result.exit and result.free_bytes < _MIN_FREE_BYTES:
            error = SetupError("the disk filled up while the environment was being built")
        elif result.timed_out:
            # It is an outage, since it says nothing about the cell.
            error = Unavailable(f"the environment was not ready within setup_timeout ({format_duration(self._limit)})")
        elif result.oom_killed:
            error = SetupError("the machine ran out of memory while building the environment")
        else:
            return result
        raise classify_failure(result.output, error)


def compile_variables(cache_folder: str) -> dict[str, str]:
    """Return the variables that make COMPILE keep each package's bytecode in a folder, and reuse it."""
    program = Path(__file__).with_name("bytecode_program.py").read_text(encoding="utf-8")
    return {_COMPILER: f"{program}\ncompile_site_packages({cache_folder!r})"}


def conda_versions(spec: EnvironmentSpec, packages: list[CondaPackage]) -> dict[str, str]:
    """Return the versions of the Python packages that the recipe installs with conda. pip must not replace them."""
    requested = {canonical_name(item) for item in spec.conda}
    versions = {}
    for package in packages:
        if canonical_name(package.name) not in requested:
            continue
        needs_python = any(dependency.split()[0] == "python" for dependency in package.depends)
        # Only a version of numbers and dots is sure to mean the same to pip.
        if needs_python and re.fullmatch(r"\d+(\.\d+)*", package.version):
            versions[package.name] = package.version
    return versions


def shell_command(script: str, title: str, spec: EnvironmentSpec | None = None) -> InstallCommand:
    """Return a command for a plain script. `title` names it in the error, and `spec` has the indexes it may use."""
    # A script's own uv must not keep an index's error page in the shared cache.
    variables = {"UV_NO_CACHE": "1"} if spec else {}
    return InstallCommand(script, partial(classify_script_failure, title, script, spec), {}, variables, PRELUDE)


def post_link_command() -> InstallCommand:
    """Return the command that finishes a conda prefix."""
    return shell_command(POST_LINK, "a conda package's post-link script")


def setup_command(script: str, spec: EnvironmentSpec) -> InstallCommand:
    """Return the command for one of the recipe's setup scripts."""
    first, *rest = script.strip().splitlines()
    summary = first[:60]
    if rest or len(first) > 60:
        summary += " …"
    return shell_command(script, f"setup `{summary}`", spec)
