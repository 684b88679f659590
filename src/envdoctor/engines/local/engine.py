import logging
import os
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envdoctor.engines import tool_packages
from envdoctor.engines.build import SOURCES_VARIABLE, BuildContext, Resolvers
from envdoctor.engines.local.environment_builder import EnvironmentBuilder
from envdoctor.engines.local.folders import get_or_build, rebuild_if_modified
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.engines.protocol import AttemptResult, BuiltEnvironment, Progress, attempt_variables
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.host.cpu import read_cpu_flags
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.conda.target import host_target
from envdoctor.results.model import Host
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.supervisor.workdir import create_workdir
from envdoctor.util.fs import content_hash
from envdoctor.util.platforms import host_architecture

log = logging.getLogger(__name__)


class LocalEngine:
    def __init__(self, resolvers: Resolvers) -> None:
        self._resolvers = resolvers
        self._supervisors = SupervisorPool()
        self._supervisors.start_one()
        self._first_use = threading.Lock()
        # Finding uv reads these, and before Python 3.12 a second thread can see them half filled.
        sysconfig.get_config_vars()
        self.host = Host(sys.platform, host_architecture(), read_cpu_flags(), "local")

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        if keys := recipe.environment.container_keys:
            raise Unavailable(
                f"needs a container engine for {' and '.join(keys)}; `envdoctor engines` says how to get one"
            )
        with self._first_use:
            protected = self._protects
        return EnvironmentBuilder(
            self._resolvers, self._supervisors, BuildContext(recipe, progress), protected=protected
        ).make()

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        with self._first_use:
            libraries = self._libraries if recipe.trace else None
        prefix = environment.variables.get("CONDA_PREFIX", environment.handle)
        request = Request(
            steps=list(steps),
            env=attempt_variables(environment, recipe),
            scratch=tempfile.gettempdir(),
            files=self._files(recipe),
            libraries=libraries,
            offline=not recipe.network,
            memory=recipe.memory,
        )
        if not {"CONDA_PREFIX", SOURCES_VARIABLE} & environment.variables.keys():
            observed, lacks = self._supervisors.ask(request)
        elif self._protects:
            request["protect"] = [environment.handle, *([] if prefix.startswith(environment.handle) else [prefix])]
            observed, lacks = self._supervisors.ask(request)
        else:
            observed, lacks = self._watched_for_writes(environment, recipe, request)
        return AttemptResult(observed, list(_caveats(request, observed[-1], lacks)))

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str]) -> int:
        """The user works in copies, since hard links would carry an edit into other environments."""
        maker = EnvironmentBuilder(self._resolvers, self._supervisors, BuildContext(recipe, log.info), protected=False)
        private = maker.make()
        variables = attempt_variables(private, recipe) | {
            "TERM": os.environ.get("TERM", "dumb"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with (
            tempfile.TemporaryDirectory(prefix="envdoctor-") as scratch,
            rebuild_if_modified(Path(private.handle), maker.make),
        ):
            folder = create_workdir(scratch, self._files(recipe), variables)
            code = subprocess.run(["bash", "-c", 'exec "$@"', "bash", *command], cwd=folder, env=variables).returncode
        return code if code >= 0 else 128 - code

    def close(self) -> None:
        self._supervisors.close()

    def _files(self, recipe: Recipe) -> dict[str, str]:
        return {name: str(self._resolvers.inputs.path(file)) for name, file in recipe.files.items()}

    def _watched_for_writes(
        self, environment: BuiltEnvironment, recipe: Recipe, request: Request
    ) -> tuple[list[StepResult], list[str]]:
        """With no overlay to absorb writes, attempts take turns, and one that wrote has the environment rebuilt."""
        folder = Path(environment.handle)
        request["env"].setdefault("PYTHONDONTWRITEBYTECODE", "1")
        with rebuild_if_modified(folder, lambda: self.prepare(recipe, lambda _: None)):
            return self._supervisors.ask(request)

    @cached_property
    def _protects(self) -> bool:
        log.info("The local engine is not a sandbox: a repro runs as you, and can read and write your files.")
        request = Request(
            steps=[], env={}, scratch=tempfile.gettempdir(), protect=[str(self._resolvers.settings.cache)]
        )
        return "protect" not in self._supervisors.ask(request)[1]

    @cached_property
    def _libraries(self) -> str | None:
        if sys.platform != "linux":
            return None
        target = host_target()
        with suppress(SetupError):
            packages = tool_packages.stack_readers(self._resolvers, target.subdir)
            link = self._resolvers.conda.link
            return str(
                get_or_build(
                    self._resolvers.settings.cache,
                    content_hash("tools", packages),
                    lambda to: link(packages, target, to),
                )
                / "lib"
            )
        return None


def _caveats(request: Request, last: StepResult, lacks: list[str]) -> Iterator[str]:
    if "offline" in lacks:
        yield "The network was not cut off: this machine allows no network namespace."
    if request["memory"] and sys.platform != "linux":
        yield "The memory cap was not enforced: the local engine can do that on Linux only."
    if last.deaths and last.traced and not request["libraries"]:
        yield "No stack was read: elfutils could not be fetched from conda-forge."
