"""Build an environment as a folder: a conda prefix, with a virtual environment on top where that is enough."""

import os
import shlex
import shutil
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.cache import get_or_build
from envdoctor.engines.common import (
    ACTIVATE,
    COMPILE,
    SOURCES_VARIABLE,
    SYSTEM_PATH,
    BuildContext,
    BuiltEnvironment,
    Resolvers,
    compile_variables,
    conda_versions,
    post_link_command,
    setup_command,
    shell_command,
)
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import SYSTEM_PYTHON, FileRef
from envdoctor.packages import network
from envdoctor.packages.conda.installer import CondaPackage, host_target
from envdoctor.packages.outages import InstallCommand
from envdoctor.packages.pip.installer import PipInstaller, PipResolution, read_environment_indexes
from envdoctor.supervisor.protocol import Request
from envdoctor.util import fs
from envdoctor.util.fs import content_hash
from envdoctor.util.platforms import host_platform

_INVENTORY = "inventory.json"
_HOME = "home"


class _Folders(Struct, frozen=True):
    """The folders that make up an environment."""

    conda: Path | None = None
    venv: Path | None = None
    sources: Path | None = None

    def variables(self) -> dict[str, str]:
        """Return the environment variables that point to these folders."""
        path = [str(prefix / "bin") for prefix in (self.venv, self.conda) if prefix]
        variables = {"PATH": os.pathsep.join([*path, SYSTEM_PATH])}
        if self.venv:
            variables["VIRTUAL_ENV"] = str(self.venv)
        if self.conda:
            variables["CONDA_PREFIX"] = str(self.conda)
        if self.sources:
            variables[SOURCES_VARIABLE] = str(self.sources)
        return variables


class EnvironmentBuilder:
    """Builds one environment. `protected` says whether attempts run under an overlay."""

    def __init__(
        self, resolvers: Resolvers, supervisors: SupervisorPool, context: BuildContext, *, protected: bool
    ) -> None:
        self._resolvers = resolvers
        self._supervisors = supervisors
        self._context = context
        self._spec = context.spec
        self._cache = resolvers.settings.cache
        self._protected = protected
        # A file that may be written to must not be a hard link into the package caches.
        self._copies = bool(context.spec.setup) or not protected

    def build(self) -> BuiltEnvironment:
        """Resolve the environment, and build its folder unless it is cached."""
        resolvers, spec = self._resolvers, self._spec
        sources = resolvers.fetch_sources(spec)
        packages = resolvers.solve_conda(spec, host_target())
        system_venv = self._get_system_venv() if spec.python == SYSTEM_PYTHON else None
        shared = _Folders(self._get_shared_conda(packages) if packages else None, system_venv)
        resolution, commands = self._resolve_pip(packages, shared) if spec.pip else (PipResolution(), {})

        def fill(folder: Path) -> None:
            folders = self._create_prefixes(packages, shared, folder, has_pip=bool(commands))
            for title, command in commands.items():
                self._context.progress(f"installing {title}")
                self._run_pip(folders, command)
            if sources or spec.setup:
                folders = self._set_up(folders, sources, folder)
            (folder / _INVENTORY).write_bytes(msgspec.json.encode(self._take_inventory(folders)))

        scripts = [(command.script, command.sources) for command in commands.values()]
        key = content_hash("local", packages, scripts, sources, spec.setup, self._copies, COMPILE, str(system_venv))
        if not self._protected:
            key += "-watched"  # never the folder that another run has under an overlay
        folder = resolvers.resolutions.build_unless_refused(key, lambda: get_or_build(self._cache, key, fill))

        found = msgspec.json.decode((folder / _INVENTORY).read_bytes(), type=inventory.Inventory)
        lock = inventory.make_lock(found, packages, resolution, sources)
        variables = found.variables
        if any((folder / _HOME).glob("*")):
            variables = variables | {"HOME": str(folder / _HOME)}  # as in a container, what setup put there stays
        return BuiltEnvironment(str(folder), lock, variables, host_platform())

    def build_private(self, folder: Path) -> BuiltEnvironment:
        """Fill a folder that is not cached with the recipe's Python and conda packages, ready for `install_into`."""
        packages = self._resolvers.solve_conda(self._spec, host_target())
        if self._spec.conda or self._copies:
            folders = _Folders(folder / "conda")
            self._install_conda(packages, folder / "conda", copy=self._copies)
        else:
            folders = _Folders(self._get_shared_conda(packages))
        if not self._spec.conda:
            self._create_venv(folders, folder / "venv")
            folders = _Folders(folders.conda, folder / "venv")
        found = self._take_inventory(folders)
        lock = inventory.make_lock(found, packages, PipResolution(), {})
        return BuiltEnvironment(str(folder), lock, found.variables, host_platform())

    def install_into(self, environment: BuiltEnvironment, command: InstallCommand) -> StepResult:
        """Run a pip command in an environment that `build_private` made."""
        conda, venv = environment.variables["CONDA_PREFIX"], environment.variables.get("VIRTUAL_ENV")
        return self._run_pip(_Folders(Path(conda), Path(venv) if venv else None), command)

    def _get_system_venv(self) -> Path:
        """Return an empty virtual environment of the system's python3."""
        python = shutil.which("python3", path=SYSTEM_PATH)
        if not python:
            raise Unavailable("python is system, but this machine has no python3 in /usr/local/bin or /usr/bin")

        def create(folder: Path) -> None:
            self._create_venv(_Folders(), folder / "venv", "--python", python)

        key = content_hash("system", os.path.realpath(python), Path(python).stat().st_mtime)
        return get_or_build(self._cache, key, create) / "venv"

    def _get_shared_conda(self, packages: list[CondaPackage]) -> Path:
        """Return a prefix of the packages that environments share."""
        install = partial(self._install_conda, packages, copy=False)
        return get_or_build(self._cache, content_hash("conda", packages, COMPILE), install)

    def _resolve_pip(
        self, packages: list[CondaPackage], shared: _Folders
    ) -> tuple[PipResolution, dict[str, InstallCommand]]:
        """Resolve the pip packages in the shared folders. Also return the commands that install them, by title."""
        toolchain = content_hash("local", packages, str(shared.venv))
        pip = PipInstaller(self._spec, toolchain, conda_versions(self._spec, packages))
        run = partial(self._run, shared)
        resolution = pip.resolve(self._resolvers.resolutions, run, refresh=self._resolvers.settings.refresh)
        return resolution, pip.commands(resolution, layered=False)

    def _create_prefixes(
        self, packages: list[CondaPackage], shared: _Folders, folder: Path, *, has_pip: bool
    ) -> _Folders:
        """Create a private conda prefix, or a virtual environment on the shared one, if either is needed."""
        conda, venv = shared.conda, None
        # conda's own scripts would not see a virtual environment's packages.
        mixes_conda_and_pip = has_pip and self._spec.conda
        if packages and (self._copies or mixes_conda_and_pip):
            conda = folder / "conda"
            self._install_conda(packages, conda, copy=self._copies)
        elif has_pip and not shared.venv:
            venv = folder / "venv"
            self._create_venv(_Folders(conda), venv)
        if shared.venv:
            venv = folder / "venv"
            # A setup command may call pip, and must not find the system's.
            self._create_venv(_Folders(conda, shared.venv), venv, *(["--seed"] if self._spec.setup else []))
        return _Folders(conda, venv)

    def _create_venv(self, parent: _Folders, venv: Path, *options: str) -> None:
        script = f'"$UV" venv --no-config --no-project {shlex.join([*options, str(venv)])}'
        self._run_or_raise(parent, shell_command(script, "uv venv"))

    def _take_inventory(self, folders: _Folders) -> inventory.Inventory:
        script = inventory.script_for(self._spec)
        return inventory.read_inventory(self._run_script(script, Request(env=folders.variables()), progress=False))

    def _run_pip(self, folders: _Folders, command: InstallCommand) -> StepResult:
        return self._run_or_raise(folders, replace(command, script=f"{command.script}\n{COMPILE}"))

    def _set_up(self, prefixes: _Folders, sources: dict[str, FileRef], folder: Path) -> _Folders:
        """Copy the sources, and run the setup commands among them."""
        target, home = folder / "sources", folder / _HOME
        target.mkdir()
        home.mkdir()
        for name, file in sources.items():
            fs.copy(self._resolvers.files.path(file), target / name)
        folders = replace(prefixes, sources=target)
        for number, script in enumerate(self._spec.setup, 1):
            self._context.progress(f"running setup {number} of {len(self._spec.setup)}")
            command = setup_command(script, self._spec)
            variables = command.variables | {"HOME": str(home), "PIP_NO_CACHE_DIR": "1"}
            self._run_or_raise(folders, replace(command, variables=variables), cwd=target)
        return folders

    def _install_conda(self, packages: list[CondaPackage], prefix: Path, *, copy: bool) -> None:
        self._context.progress("installing conda packages")
        self._resolvers.conda.link(packages, host_target(), prefix, copy=copy)
        if any(prefix.glob("bin/.*-post-link.sh")) or any(package.noarch == "python" for package in packages):
            self._run_or_raise(_Folders(prefix), post_link_command())

    def _run_or_raise(self, folders: _Folders, command: InstallCommand, cwd: Path | None = None) -> StepResult:
        result = self._run(folders, command, cwd)
        if result.exit:
            raise command.classify_failure(result.output)
        return result

    def _run(self, folders: _Folders, command: InstallCommand, cwd: Path | None = None) -> StepResult:
        """Run a command in the environment, with this machine's proxies, certificates and indexes."""
        from uv import find_uv_bin

        prefix = folders.venv or folders.conda
        variables = {
            **folders.variables(),
            **network.client_variables(),
            **read_environment_indexes(self._spec).variables(),
            **command.variables,
            **compile_variables(str(self._cache / "packages" / "bytecode")),
            "LANG": "C.UTF-8",
            "UV": find_uv_bin(),
            "UV_CACHE_DIR": str(self._cache / "packages" / "uv"),
            "UV_LINK_MODE": "copy" if self._copies else "hardlink",
        }
        if prefix:
            variables["UV_PYTHON"] = str(prefix / "bin" / "python")
        files = {name: str(self._resolvers.files.path(file)) for name, file in command.files.items()}
        activation = f"{{ {ACTIVATE}; }} >/dev/null 2>&1; " if folders.conda else ""
        request = Request(env=variables, files=files, cwd=str(cwd or ""))
        return self._run_script(activation + command.prelude + command.script, request)

    def _run_script(self, script: str, request: Request, *, progress: bool = True) -> StepResult:
        request = request | {"steps": [self._context.make_step(script, progress)], "scratch": tempfile.gettempdir()}
        return self._context.record_step(self._supervisors.send(request, self._context.show_output))
