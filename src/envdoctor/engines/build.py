"""The parts of making an environment that are the same on both engines."""

import re
from functools import partial

from msgspec import Struct

from envdoctor.engines.protocol import Progress
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.evidence.error_search import first_error
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import EnvironmentSpec, FileRef, Recipe
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaInstaller, CondaPackage
from envdoctor.packages.conda.target import CondaTarget
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.outages import classify_failure
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.settings import Settings
from envdoctor.util.clock import format_duration
from envdoctor.util.package_names import canonical_name

_FULL_DISK = 1 << 20
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SOURCES_VARIABLE = "ENVDOCTOR_SOURCES"
ACTIVATE = (
    'set +e; for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ -f "$script" ] && . "$script"; done; set -e'
)
POST_LINK = """\
for script in "$CONDA_PREFIX"/bin/.*-post-link.sh; do
  if [ -f "$script" ]; then PREFIX="$CONDA_PREFIX" bash "$script"; fi
done"""


class Resolvers(Struct, frozen=True):
    """Where packages and files come from."""

    settings: Settings
    answers: ResolutionCache
    conda: CondaInstaller
    inputs: FileCache

    @classmethod
    def of(cls, settings: Settings) -> "Resolvers":
        answers = ResolutionCache(settings)
        return cls(settings, answers, CondaInstaller(settings, answers), FileCache(settings, answers))

    def sources(self, spec: EnvironmentSpec) -> dict[str, FileRef]:
        """Pinned and fetched. They come first, so that a remote that cannot be reached costs no build."""
        sources = {name: self.inputs.pinned(file) for name, file in spec.sources.items()}
        for file in sources.values():
            self.inputs.path(file)
        return sources

    def conda_packages(self, spec: EnvironmentSpec, target: CondaTarget) -> list[CondaPackage]:
        # uv needs no pip, but a setup command may well call it, and must not find some other Python's.
        pip = ["pip"] if spec.python and (spec.setup or spec.dockerfile) else []
        if not (spec.python or spec.conda):
            return []
        return self.conda.solve(target, [*spec.conda, *pip], python=spec.python, as_of=spec.as_of)


class BuildContext:
    """The making of one environment: its time limit, and who to tell how it goes."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self.spec = recipe.environment
        self.progress = progress
        self._limit = recipe.setup_timeout
        self._spent = 0.0

    @property
    def seconds_left(self) -> float:
        """Waiting for a layer that another worker is building does not count."""
        return max(self._limit - self._spent, 0.001)

    def spend(self, observed: StepResult) -> StepResult:
        self._spent += observed.seconds
        if observed.exit and observed.free_bytes < _FULL_DISK:
            raise classify_failure(
                observed.output, SetupError("the disk filled up while the environment was being made")
            )
        if observed.timed_out:
            raise self.overdue(observed.output)
        if observed.oom_killed:
            raise classify_failure(
                observed.output, SetupError("the machine ran out of memory while making the environment")
            )
        return observed

    def overdue(self, output: str) -> SetupError:
        """A slow machine or a stalled download says nothing about the cell."""
        return classify_failure(
            output, Unavailable(f"the environment was not ready within setup_timeout ({format_duration(self._limit)})")
        )


def conda_versions(spec: EnvironmentSpec, packages: list[CondaPackage]) -> dict[str, str]:
    """The Python packages that the recipe asks conda for."""
    asked = {canonical_name(item) for item in spec.conda}
    for_python = (package for package in packages if any(need.split()[0] == "python" for need in package.depends))
    return {
        package.name: package.version
        for package in for_python
        if canonical_name(package.name) in asked and _plain(package)
    }


def _plain(package: CondaPackage) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)*", package.version))


def shell_command(script: str, title: str) -> InstallCommand:
    return InstallCommand(script, partial(_failed, title), {}, {})


def setup_command(script: str) -> InstallCommand:
    first, *rest = script.strip().splitlines()
    return shell_command(script, f"setup `{first[:60]}{' …' if rest or len(first) > 60 else ''}`")


def _failed(title: str, output: str) -> SetupError:
    reason = first_error(output) if output.strip() else "it printed nothing"
    return classify_failure(output, Uninstallable(f"{title} failed: {reason}"))
