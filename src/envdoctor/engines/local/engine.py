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

from envdoctor.disk import key_of
from envdoctor.engines import toolbox
from envdoctor.engines.local.folders import built, watched
from envdoctor.engines.local.prefixes import PrefixMaker
from envdoctor.engines.local.processes import Supervisors
from envdoctor.engines.making import SOURCES_VARIABLE, Job, Supplies
from envdoctor.engines.protocol import Environment, Progress, Witness, attempt_variables
from envdoctor.errors import Setback, Unavailable
from envdoctor.evidence.observed import Observed
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages import this_machine
from envdoctor.results.model import Host
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.supervisor.scratch import furnish

log = logging.getLogger(__name__)


class LocalEngine:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._supervisors = Supervisors()
        self._supervisors.start_one()
        self._first_use = threading.Lock()
        # Finding uv reads these, and before Python 3.12 a second thread can see them half filled.
        sysconfig.get_config_vars()
        self.host = Host(sys.platform, this_machine.arch(), this_machine.cpu_flags(), "local")

    def prepare(self, recipe: Recipe, progress: Progress) -> Environment:
        if keys := recipe.environment.container_keys:
            raise Unavailable(
                f"needs a container engine for {' and '.join(keys)}; `envdoctor engines` says how to get one"
            )
        with self._first_use:
            protected = self._protects
        return PrefixMaker(self._supplies, self._supervisors, Job(recipe, progress), protected=protected).make()

    def attempt(self, environment: Environment, recipe: Recipe, steps: Sequence[Step]) -> Witness:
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
        return Witness(observed, list(_caveats(request, observed[-1], lacks)))

    def shell(self, environment: Environment, recipe: Recipe, command: Sequence[str]) -> int:
        """The user works in copies, since hard links would carry an edit into other environments."""
        maker = PrefixMaker(self._supplies, self._supervisors, Job(recipe, log.info), protected=False)
        private = maker.make()
        variables = attempt_variables(private, recipe) | {
            "TERM": os.environ.get("TERM", "dumb"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with tempfile.TemporaryDirectory(prefix="envdoctor-") as scratch, watched(Path(private.handle), maker.make):
            folder = furnish(scratch, self._files(recipe), variables)
            code = subprocess.run(["bash", "-c", 'exec "$@"', "bash", *command], cwd=folder, env=variables).returncode
        return code if code >= 0 else 128 - code

    def close(self) -> None:
        self._supervisors.close()

    def _files(self, recipe: Recipe) -> dict[str, str]:
        return {name: str(self._supplies.inputs.path(file)) for name, file in recipe.files.items()}

    def _watched_for_writes(
        self, environment: Environment, recipe: Recipe, request: Request
    ) -> tuple[list[Observed], list[str]]:
        """With no overlay to absorb writes, attempts take turns, and one that wrote has the environment rebuilt."""
        folder = Path(environment.handle)
        request["env"].setdefault("PYTHONDONTWRITEBYTECODE", "1")
        with watched(folder, lambda: self.prepare(recipe, lambda _: None)):
            return self._supervisors.ask(request)

    @cached_property
    def _protects(self) -> bool:
        log.info("The local engine is not a sandbox: a repro runs as you, and can read and write your files.")
        request = Request(steps=[], env={}, scratch=tempfile.gettempdir(), protect=[str(self._supplies.settings.cache)])
        return "protect" not in self._supervisors.ask(request)[1]

    @cached_property
    def _libraries(self) -> str | None:
        if sys.platform != "linux":
            return None
        target = this_machine.conda_target()
        with suppress(Setback):
            packages = toolbox.stack_readers(self._supplies, target.subdir)
            link = self._supplies.conda.link
            return str(
                built(self._supplies.settings.cache, key_of("tools", packages), lambda to: link(packages, target, to))
                / "lib"
            )
        return None


def _caveats(request: Request, last: Observed, lacks: list[str]) -> Iterator[str]:
    if "offline" in lacks:
        yield "The network was not cut off: this machine allows no network namespace."
    if request["memory"] and sys.platform != "linux":
        yield "The memory cap was not enforced: the local engine can do that on Linux only."
    if last.deaths and last.traced and not request["libraries"]:
        yield "No stack was read: elfutils could not be fetched from conda-forge."
