"""The engine that uses Docker or Podman. Its workspaces are chains of untagged images."""

import logging
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import docker
from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.common import (
    COMPILE,
    POST_LINK,
    AttemptResult,
    BuildContext,
    BuiltEnvironment,
    Engine,
    Progress,
    Resolvers,
    attempt_variables,
    post_link_command,
)
from envdoctor.engines.docker import machine, terminal, tools_volume
from envdoctor.engines.docker.bases import Bases
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.dockerfile import CONDA, render_pip_script
from envdoctor.engines.docker.image_builder import ImageBuilder
from envdoctor.engines.docker.layers import BuildContainer
from envdoctor.engines.machine import GDB_VARIABLE, read_cpu_flags, to_attempt_result
from envdoctor.engines.supervisor_client import NoReplyError, Reply
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import DEFAULT_BASE, Recipe
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget, linux_target
from envdoctor.packages.outages import InstallCommand
from envdoctor.results.model import Host
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.util.platforms import machine_name
from envdoctor.util.units import parse_size

log = logging.getLogger(__name__)

MAX_PROCESSES = 2048
_SUPERVISOR_MEMORY = 16 << 20
_MAX_INLINE_BYTES = 8 << 20
_FILES = "/.envdoctor-files"
_VARIABLES = {"TMPDIR": "/tmp"}
_VENV = "/opt/venv"
# Docker allows about 120 layers.
_MAX_CHANGES = 60


class DockerWorkspace:
    """Implements `Workspace`. Each change is one small layer on the one before."""

    def __init__(self, engine: Engine, base: BuiltEnvironment, new_container: Callable[[], BuildContainer]) -> None:
        self._environment = base
        self._new_container = new_container
        self._engine = engine
        self._images: list[str] = []
        # What the next change must do first.
        self._preparation = ""

    @property
    def is_reusable(self) -> bool:
        """Return whether the image has room for more layers."""
        return len(self._images) < _MAX_CHANGES

    def add_venv(self) -> None:
        """Hide the base's own pip packages. To save a layer, the first install creates the environment."""
        self._set_prefix("VIRTUAL_ENV", _VENV)
        self._preparation = f'"$UV" venv -q --no-config --no-project --python {CONDA}/bin/python {_VENV}\n'

    def add_conda(self, packages: list[CondaPackage], target: CondaTarget) -> None:
        """Add a conda prefix to a base that has none."""
        self._set_prefix("CONDA_PREFIX", CONDA)
        with self._new_container().resolvers.link_for_container(packages, target, CONDA) as folder:
            self._change(POST_LINK, post_link_command(), {CONDA: folder})
        result = self._new_container().run_offline(self._environment.handle, self._export_paths() + inventory.SCRIPT)
        self._environment = replace(self._environment, variables=inventory.read_inventory(result).variables)

    def install(self, command: InstallCommand) -> StepResult:
        """Run a pip command, and keep the result as a layer."""
        inputs = self._new_container().locate_files(command)
        variables = self._environment.variables
        python = f"{variables.get('VIRTUAL_ENV', CONDA)}/bin/python"
        script = render_pip_script(f"export UV_PYTHON={python}\n{command.script}", files=command.files, then=COMPILE)
        result = self._change(command.prelude + self._preparation + script, command, inputs)
        self._preparation = ""
        return result

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a new container."""
        return self._engine.attempt(self._environment, recipe, steps)

    def close(self) -> None:
        """Remove the images, the newest first."""
        for image in reversed(self._images):
            with suppress(SetupError), engine_errors(), suppress(docker.errors.NotFound):
                self._new_container().client.api.remove_image(image, force=True, noprune=True)

    def _set_prefix(self, name: str, prefix: str) -> None:
        variables = self._environment.variables
        variables = variables | {name: prefix, "PATH": f"{prefix}/bin:{variables['PATH']}"}
        self._environment = replace(self._environment, variables=variables)

    def _export_paths(self) -> str:
        """Return the script that sets what the image's configuration does not have."""
        script = ""
        for name in ("CONDA_PREFIX", "VIRTUAL_ENV"):
            if name in self._environment.variables:
                script += f'export {name}={self._environment.variables[name]}; export PATH="${name}/bin:$PATH"\n'
        return script

    def _change(self, script: str, command: InstallCommand, inputs: Mapping[str, Path]) -> StepResult:
        script = self._export_paths() + script
        with engine_errors():
            result, image = self._new_container().change(self._environment.handle, script, command, inputs)
        self._images.append(image)
        self._environment = replace(self._environment, handle=image)
        return result


class DockerEngine:
    """Implements `Engine` with images and containers."""

    def __init__(self, client: Client, resolvers: Resolvers) -> None:
        self._client = client
        self._resolvers = resolvers
        self.containers = Containers(client)
        self.bases = Bases(self.containers, resolvers)
        self.tools = tools_volume.ToolsVolume(self.containers, resolvers)
        # The name of the tools volume for each platform, and whether each image runs as root.
        self._volumes: dict[str, str] = {}
        self._runs_as_root = cache(lambda image: not client.inspect_image(image)["Config"].get("User"))
        self._cpu_flags = read_cpu_flags() if client.is_local else []
        with engine_errors():
            self.containers.remove_orphans()

    @property
    def host(self) -> Host:
        """Return the machine that the engine runs on."""
        version = self._client.version
        return Host(version["Os"], machine_name(version["Arch"]), self._cpu_flags, self._client.name)

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        """Build the recipe's environment as an image, reusing the cached layers."""
        context = BuildContext(recipe, progress)
        spec = recipe.environment
        sources = self._resolvers.fetch_sources(spec)
        with engine_errors():
            base = self.bases.get(spec.base or DEFAULT_BASE, spec.platform, context)
            self._cpu_flags = self._cpu_flags or base.cpu_flags
            volume = self.tools.get_or_create(base, progress)
            container = BuildContainer(self.containers, volume, self._resolvers, context)
            environment = ImageBuilder(container, base).build(sources)
        self._volumes[environment.platform] = volume
        return environment

    def open_workspace(self, recipe: Recipe, progress: Progress) -> DockerWorkspace:
        """Create a workspace with the recipe's Python and conda packages. Only a plain Python is cached."""
        spec = recipe.environment
        cached = replace(spec, python=None, conda=()) if spec.conda else spec
        base = self.prepare(replace(recipe, environment=cached), progress)
        workspace = DockerWorkspace(self, base, partial(self._open_container, base, recipe, progress))
        if not spec.conda:
            workspace.add_venv()
            return workspace
        with engine_errors():
            image = self.bases.get(spec.base or DEFAULT_BASE, spec.platform, BuildContext(recipe, progress))
            target = linux_target(image.machine, image.glibc)
            workspace.add_conda(self._resolvers.solve_conda(spec, target), target)
        return workspace

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a new container."""
        names, inputs = self._locate_files(recipe)
        request = Request(
            steps=list(steps),
            env=attempt_variables(environment, recipe, _VARIABLES),
            unset=list(recipe.unset_env),
            own_home=True,
            machine=recipe.machine,
            scratch="/tmp",
            files=names,
            watch=recipe.watched_folders,
            libraries=tools_volume.LIBRARIES,
        )
        # Under a memory cap the request itself would count against the repro.
        request["inline_files"] = {} if recipe.memory else _encode_small_files(inputs)
        inputs = {name: path for name, path in inputs.items() if name not in request["inline_files"]}
        with engine_errors():
            # Docker is slow to set up an empty network, and turns off IPv6 in it. If that is skipped, the container
            # still has its own namespace, but the network's files are empty.
            if not recipe.network and self._runs_as_root(environment.handle) and "user" not in recipe.machine:
                request["network_files"] = machine.NETWORK_FILES
            elif not recipe.network:
                inputs |= machine.write_network_files(self._resolvers.settings.cache)
            if recipe.memory and not self._client.info.get("MemoryLimit"):
                request["memory"] = recipe.memory
            # With a memory cap, keep the container after it ends, to check whether the cap killed the supervisor too.
            config: dict[str, Any] = {"auto_remove": not recipe.memory, "network_disabled": not recipe.network}
            with self._create_container(environment, recipe, tools_volume.SUPERVISOR, inputs, **config) as container:
                try:
                    reply = self.containers.send(container, request)
                except NoReplyError:
                    if not (recipe.memory and len(steps) == 1 and self._ran_out_of_memory(container)):
                        raise
                    reply = Reply(steps=[StepResult(exit=137, oom_killed=True)])
            caveats = []
            if reply.hit_process_limit:
                caveats.append(
                    f"It reached envdoctor's limit of {MAX_PROCESSES} processes and threads. The local engine has none."
                )
            if request.get("memory"):
                caveats.append("This engine cannot set a memory cap, so memory use was sampled instead.")
        return to_attempt_result(reply, caveats)

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str], *, gdb: bool = False) -> int:
        """Run a command in a new container on the user's terminal, and return its exit code."""
        names, inputs = self._locate_files(recipe)
        variables = attempt_variables(environment, recipe, _VARIABLES)
        mounts = []
        if gdb:
            with engine_errors():
                volume = self.tools.get_or_create_gdb(environment, log.info)
            mounts.append(f"{volume}:{tools_volume.GDB_MOUNT}:ro")
            variables[GDB_VARIABLE] = tools_volume.GDB_MOUNT
        start = terminal.wrap_command(names, recipe.machine, command)
        # A name without a value unsets the image's variable.
        assignments = [*(f"{name}={value}" for name, value in variables.items()), *recipe.unset_env]
        config: dict[str, Any] = {"mounts": mounts, "environment": assignments, "tty": terminal.is_interactive()}
        with engine_errors(), self._create_container(environment, recipe, start, inputs, **config) as container:
            return terminal.attach(self.containers, container)

    def close(self) -> None:
        """Stop all builds, and remove this run's containers."""
        self.bases.close()
        self.containers.close()

    def _open_container(self, built: BuiltEnvironment, recipe: Recipe, progress: Progress) -> BuildContainer:
        context = BuildContext(recipe, progress)
        return BuildContainer(self.containers, self._volumes[built.platform], self._resolvers, context)

    def _ran_out_of_memory(self, container: str) -> bool:
        return bool(self._client.api.inspect_container(container)["State"]["OOMKilled"])

    def _locate_files(self, recipe: Recipe) -> tuple[dict[str, str], dict[str, Path]]:
        """Return two maps for the recipe's files: name to container path, and container path to local path."""
        names = {name: f"{_FILES}/{number}" for number, name in enumerate(recipe.files)}
        return names, {names[name]: self._resolvers.files.path(file) for name, file in recipe.files.items()}

    def _create_container(
        self,
        built: BuiltEnvironment,
        recipe: Recipe,
        command: list[str],
        inputs: dict[str, Path],
        *,
        auto_remove: bool = False,
        mounts: Sequence[str] = (),
        **config: Any,
    ) -> AbstractContextManager[str]:
        """Create a container with the recipe's network, limits and user. The supervisor applies the other settings."""
        data = machine.list_missing_files(self, self._open_container(built, recipe, log.debug), built, recipe.machine)
        cap = recipe.memory + _SUPERVISOR_MEMORY if recipe.memory else None
        host_options: dict[str, Any] = {
            "network_mode": self._client.network if recipe.network else "none",
            "binds": [f"{self._volumes[built.platform]}:{tools_volume.MOUNT}:ro", *mounts],
            "shm_size": parse_size(recipe.machine["shm"]) if "shm" in recipe.machine else None,
            "pids_limit": MAX_PROCESSES,
            "mem_limit": cap,
            "memswap_limit": cap,
            "auto_remove": auto_remove,
        }
        if not recipe.network:
            config["hostname"] = machine.HOSTNAME
            host_options["extra_hosts"] = {machine.HOSTNAME: machine.ADDRESS}
        config["user"] = recipe.machine.get("user")
        return self.containers.create(built.handle, command, host_options, inputs | data, **config)


def _encode_small_files(inputs: dict[str, Path]) -> dict[str, tuple[int, str]]:
    """Return each file's mode and base64 content, or nothing if there is a folder or too much data.

    Sending files inside the request is faster, since the engine starts a process for every copy.
    """
    paths = inputs.values()
    if not all(map(Path.is_file, paths)) or sum(path.stat().st_size for path in paths) > _MAX_INLINE_BYTES:
        return {}
    return {name: (path.stat().st_mode & 0o777, b64encode(path.read_bytes()).decode()) for name, path in inputs.items()}
