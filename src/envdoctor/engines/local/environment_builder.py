"""Make an environment as a folder: a conda prefix, with a virtual environment on top where that is enough."""

import os
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.engines import inventory
from envdoctor.engines.build import (
    ACTIVATE,
    POST_LINK,
    SOURCES_VARIABLE,
    SYSTEM_PATH,
    BuildContext,
    Resolvers,
    conda_versions,
    setup_command,
    shell_command,
)
from envdoctor.engines.local.folders import get_or_build
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.engines.protocol import BuiltEnvironment
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages import network
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.conda.target import host_target
from envdoctor.packages.pip.installer import PipInstaller, PipResolution, indexes_for
from envdoctor.supervisor.protocol import Request
from envdoctor.util import fs
from envdoctor.util.fs import content_hash
from envdoctor.util.platforms import host_architecture, platform_name

_INVENTORY = "inventory.json"


class _Place(Struct, frozen=True):
    conda: Path | None = None
    venv: Path | None = None
    sources: Path | None = None

    def variables(self) -> dict[str, str]:
        named = {"VIRTUAL_ENV": self.venv, "CONDA_PREFIX": self.conda, SOURCES_VARIABLE: self.sources}
        path = os.pathsep.join([*(str(prefix / "bin") for prefix in (self.venv, self.conda) if prefix), SYSTEM_PATH])
        return {"PATH": path, **{name: str(folder) for name, folder in named.items() if folder}}


class EnvironmentBuilder:
    def __init__(
        self, resolvers: Resolvers, supervisors: SupervisorPool, job: BuildContext, *, protected: bool
    ) -> None:
        self._resolvers = resolvers
        self._supervisors = supervisors
        self._job = job
        self._spec = job.spec
        self._cache = resolvers.settings.cache
        self._protected = protected
        # What may be written to must not be a hard link into the package caches.
        self._copies = bool(job.spec.setup) or not protected

    def make(self) -> BuiltEnvironment:
        resolvers, spec = self._resolvers, self._spec
        sources = resolvers.sources(spec)
        packages = resolvers.conda_packages(spec, host_target())
        shared = (
            get_or_build(self._cache, content_hash("conda", packages), partial(self._link, packages, copy=False))
            if packages
            else None
        )
        resolution, commands = PipResolution(), {}
        if spec.pip:
            pip = PipInstaller(spec, content_hash("local", packages), conda_versions(spec, packages))
            resolution = pip.resolve(
                resolvers.answers, partial(self._run, _Place(shared)), refresh=resolvers.settings.refresh
            )
            commands = pip.commands(resolution, layered=False)
        key = content_hash("local", packages, [c.script for c in commands.values()], sources, spec.setup, self._copies)
        key += "" if self._protected else "-watched"  # never the folder that another run has under an overlay
        build = partial(self._build, packages, shared, commands, sources)
        folder = resolvers.answers.build_unless_refused(key, lambda: get_or_build(self._cache, key, build))
        found = msgspec.json.decode((folder / _INVENTORY).read_bytes(), type=inventory.Inventory)
        platform = platform_name(sys.platform, host_architecture())
        return BuiltEnvironment(
            str(folder), inventory.lock_of(found, packages, resolution, sources), found.variables, platform
        )

    def _build(
        self,
        packages: list[CondaPackage],
        shared: Path | None,
        commands: dict[str, InstallCommand],
        sources: dict[str, FileRef],
        folder: Path,
    ) -> None:
        conda, venv = shared, None
        # conda's own scripts would not see a virtual environment's packages.
        if packages and (self._copies or (commands and self._spec.conda)):
            conda = folder / "conda"
            self._link(packages, conda, copy=self._copies)
        elif commands:
            venv = folder / "venv"
            self._must(
                _Place(conda), shell_command(f'"$UV" venv --no-config --no-project {shlex.quote(str(venv))}', "uv venv")
            )
        place = _Place(conda, venv, folder / "sources" if sources or self._spec.setup else None)
        for title, command in commands.items():
            self._job.progress(f"installing {title}")
            self._must(place, command)
        if place.sources:
            place.sources.mkdir()
            for name, file in sources.items():
                fs.copy(self._resolvers.inputs.path(file), place.sources / name)
        for number, script in enumerate(self._spec.setup, 1):
            self._job.progress(f"running setup {number} of {len(self._spec.setup)}")
            self._must(place, setup_command(script), cwd=place.sources)
        found = inventory.read_inventory(self._ask(inventory.SCRIPT, place.variables()))
        (folder / _INVENTORY).write_bytes(msgspec.json.encode(found))

    def _link(self, packages: list[CondaPackage], prefix: Path, *, copy: bool) -> None:
        self._job.progress("installing conda packages")
        self._resolvers.conda.link(packages, host_target(), prefix, copy=copy)
        if any(prefix.glob("bin/.*-post-link.sh")):
            self._must(_Place(prefix), shell_command(POST_LINK, "a conda package's post-link script"))

    def _must(self, place: _Place, command: InstallCommand, cwd: Path | None = None) -> None:
        observed = self._run(place, command, cwd)
        if observed.exit:
            raise command.explain(observed.output)

    def _run(self, place: _Place, command: InstallCommand, cwd: Path | None = None) -> StepResult:
        from uv import find_uv_bin

        bundle = network.chosen_ca_bundle()
        prefix = place.venv or place.conda
        variables = {
            **place.variables(),
            **network.proxy_variables(),
            **dict.fromkeys(network.CERTIFICATE_VARIABLES if bundle else (), str(bundle)),
            **indexes_for(self._spec).variables(),
            **command.variables,
            **({"UV_PYTHON": str(prefix / "bin" / "python")} if prefix else {}),
            "LANG": "C.UTF-8",
            "UV": find_uv_bin(),
            "UV_CACHE_DIR": str(self._cache / "packages" / "uv"),
            "UV_LINK_MODE": "copy" if self._copies else "hardlink",
        }
        files = {name: str(self._resolvers.inputs.path(file)) for name, file in command.files.items()}
        activation = f"{{ {ACTIVATE}; }} >/dev/null 2>&1; " if place.conda else ""
        return self._ask(activation + command.prelude + command.script, variables, files, cwd)

    def _ask(
        self, script: str, variables: dict[str, str], files: dict[str, str] | None = None, cwd: Path | None = None
    ) -> StepResult:
        request = Request(
            steps=[{"script": script, "timeout": self._job.seconds_left, "progress": script != inventory.SCRIPT}],
            env=variables,
            scratch=tempfile.gettempdir(),
            files=files or {},
            cwd=str(cwd or ""),
        )
        [observed], _ = self._supervisors.ask(request, lambda line: self._job.progress(f"  {line}"))
        return self._job.spend(observed)
