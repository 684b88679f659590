"""Make an environment as a folder: a conda prefix, with a virtual environment on top where that is enough."""

import os
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor import disk
from envdoctor.disk import key_of
from envdoctor.engines import inventory
from envdoctor.engines.local.folders import built
from envdoctor.engines.local.processes import Supervisors
from envdoctor.engines.making import (
    ACTIVATE,
    POST_LINK,
    SOURCES_VARIABLE,
    SYSTEM_PATH,
    Job,
    Supplies,
    conda_versions,
    setup_command,
    shell_command,
)
from envdoctor.engines.protocol import Environment
from envdoctor.evidence.observed import Observed
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages import network, this_machine
from envdoctor.packages.conda import Package
from envdoctor.packages.pip import Command, Pip, Resolution, indexes_for
from envdoctor.platforms import platform_name
from envdoctor.supervisor.protocol import Request

_INVENTORY = "inventory.json"


class _Place(Struct, frozen=True):
    conda: Path | None = None
    venv: Path | None = None
    sources: Path | None = None

    def variables(self) -> dict[str, str]:
        named = {"VIRTUAL_ENV": self.venv, "CONDA_PREFIX": self.conda, SOURCES_VARIABLE: self.sources}
        path = os.pathsep.join([*(str(prefix / "bin") for prefix in (self.venv, self.conda) if prefix), SYSTEM_PATH])
        return {"PATH": path, **{name: str(folder) for name, folder in named.items() if folder}}


class PrefixMaker:
    def __init__(self, supplies: Supplies, supervisors: Supervisors, job: Job, *, protected: bool) -> None:
        self._supplies = supplies
        self._supervisors = supervisors
        self._job = job
        self._spec = job.spec
        self._cache = supplies.settings.cache
        self._protected = protected
        # What may be written to must not be a hard link into the package caches.
        self._copies = bool(job.spec.setup) or not protected

    def make(self) -> Environment:
        supplies, spec = self._supplies, self._spec
        sources = supplies.sources(spec)
        packages = supplies.conda_packages(spec, this_machine.conda_target())
        shared = (
            built(self._cache, key_of("conda", packages), partial(self._link, packages, copy=False))
            if packages
            else None
        )
        resolution, commands = Resolution(), {}
        if spec.pip:
            pip = Pip(spec, key_of("local", packages), conda_versions(spec, packages))
            resolution = pip.resolve(
                supplies.answers, partial(self._run, _Place(shared)), refresh=supplies.settings.refresh
            )
            commands = pip.commands(resolution, layered=False)
        key = key_of("local", packages, [c.script for c in commands.values()], sources, spec.setup, self._copies)
        key += "" if self._protected else "-watched"  # never the folder that another run has under an overlay
        build = partial(self._build, packages, shared, commands, sources)
        folder = supplies.answers.unless_refused(key, lambda: built(self._cache, key, build))
        found = msgspec.json.decode((folder / _INVENTORY).read_bytes(), type=inventory.Inventory)
        platform = platform_name(sys.platform, this_machine.arch())
        return Environment(
            str(folder), inventory.lock_of(found, packages, resolution, sources), found.variables, platform
        )

    def _build(
        self,
        packages: list[Package],
        shared: Path | None,
        commands: dict[str, Command],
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
                disk.copy(self._supplies.inputs.path(file), place.sources / name)
        for number, script in enumerate(self._spec.setup, 1):
            self._job.progress(f"running setup {number} of {len(self._spec.setup)}")
            self._must(place, setup_command(script), cwd=place.sources)
        found = inventory.read_inventory(self._ask(inventory.SCRIPT, place.variables()))
        (folder / _INVENTORY).write_bytes(msgspec.json.encode(found))

    def _link(self, packages: list[Package], prefix: Path, *, copy: bool) -> None:
        self._job.progress("installing conda packages")
        self._supplies.conda.link(packages, this_machine.conda_target(), prefix, copy=copy)
        if any(prefix.glob("bin/.*-post-link.sh")):
            self._must(_Place(prefix), shell_command(POST_LINK, "a conda package's post-link script"))

    def _must(self, place: _Place, command: Command, cwd: Path | None = None) -> None:
        observed = self._run(place, command, cwd)
        if observed.exit:
            raise command.explain(observed.output)

    def _run(self, place: _Place, command: Command, cwd: Path | None = None) -> Observed:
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
        files = {name: str(self._supplies.inputs.path(file)) for name, file in command.files.items()}
        activation = f"{{ {ACTIVATE}; }} >/dev/null 2>&1; " if place.conda else ""
        return self._ask(activation + command.prelude + command.script, variables, files, cwd)

    def _ask(
        self, script: str, variables: dict[str, str], files: dict[str, str] | None = None, cwd: Path | None = None
    ) -> Observed:
        request = Request(
            steps=[{"script": script, "timeout": self._job.seconds_left, "progress": script != inventory.SCRIPT}],
            env=variables,
            scratch=tempfile.gettempdir(),
            files=files or {},
            cwd=str(cwd or ""),
        )
        [observed], _ = self._supervisors.ask(request, lambda line: self._job.progress(f"  {line}"))
        return self._job.spend(observed)
