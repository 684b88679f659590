from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor.engines.build import BuildContext, Resolvers
from envdoctor.engines.docker import terminal, tools_volume
from envdoctor.engines.docker.bases import Bases
from envdoctor.engines.docker.build_container import BuildContainer
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.image_builder import ImageBuilder
from envdoctor.engines.docker.layer_builder import LayerBuilder
from envdoctor.engines.protocol import AttemptResult, BuiltEnvironment, Progress, attempt_variables
from envdoctor.engines.supervisor_client import NoReplyError
from envdoctor.evidence.model import StepResult
from envdoctor.host.cpu import read_cpu_flags
from envdoctor.matrix.recipe import DEFAULT_BASE, Recipe
from envdoctor.results.model import Host
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.util.platforms import machine_name

MAX_PROCESSES = 2048
_SUPERVISOR_MEMORY = 16 << 20
_MAX_ENCLOSED = 8 << 20
_FILES = "/.envdoctor-files"
_HOSTS = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"


class _Prepared(NamedTuple):
    tools_volume: str
    as_root: bool


class DockerEngine:
    def __init__(self, client: Client, resolvers: Resolvers) -> None:
        self._client = client
        self._resolvers = resolvers
        self._containers = Containers(client)
        self._bases = Bases(client, self._containers, resolvers)
        self._tools = tools_volume.ToolsVolume(client, self._containers, resolvers)
        self._prepared: dict[str, _Prepared] = {}
        self._cpu_flags = read_cpu_flags() if client.shares_this_disk else []
        with engine_errors():
            self._containers.reap_orphans()

    @property
    def host(self) -> Host:
        version = self._client.version
        return Host(version["Os"], machine_name(version["Arch"]), self._cpu_flags, self._client.name)

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        job, spec = BuildContext(recipe, progress), recipe.environment
        sources = self._resolvers.sources(spec)
        with engine_errors():
            base = self._bases.get(
                spec.base or DEFAULT_BASE, spec.platform or f"linux/{self._client.version['Arch']}", job
            )
            self._cpu_flags = self._cpu_flags or base.cpu_flags
            volume = self._tools.volume(base, progress)
            build_container = BuildContainer(
                self._client, self._containers, volume, self._resolvers.settings.cache, job
            )
            builder = LayerBuilder(self._client, build_container, self._resolvers, job)
            environment = ImageBuilder(self._resolvers, build_container, builder, base, job).make(sources)
            as_root = not self._client.api.inspect_image(environment.handle)["Config"].get("User")
        self._prepared[environment.handle] = _Prepared(volume, as_root)
        return environment

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        names, inputs = self._files(recipe)
        variables = attempt_variables(environment, recipe)
        request = Request(
            steps=list(steps), env=variables, scratch="/tmp", files=names, libraries=tools_volume.LIBRARIES
        )
        # Under a memory cap the request itself would count against the repro.
        request["enclosed"] = {} if recipe.memory else _enclosed(inputs)
        inputs = {name: path for name, path in inputs.items() if name not in request["enclosed"]}
        # Docker takes longer to set up an empty network than the rest of a container. Told to skip that, it still gives
        # the container a namespace of its own, but no /etc/hosts, which only root can make up for.
        bare = not recipe.network and self._prepared[environment.handle].as_root
        if bare:
            request["hosts"] = _HOSTS
        with engine_errors():
            # A container with a cap must outlast its end, to say whether the cap took the supervisor too.
            limits = self._limits(environment, recipe) | {"auto_remove": not recipe.memory}
            with self._containers.created(
                environment.handle, tools_volume.SUPERVISOR, limits=limits, inputs=inputs, network_disabled=bare
            ) as container:
                try:
                    observed = self._containers.ask(container, request)
                except NoReplyError:
                    if not (recipe.memory and len(steps) == 1 and self._ran_out_of_memory(container)):
                        raise
                    observed = [StepResult(exit=137, oom_killed=True)]
            unenforced = recipe.memory and not self._client.api.info().get("MemoryLimit")
        return AttemptResult(
            observed, ["The memory cap was not enforced: this engine cannot set one."] if unenforced else []
        )

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str]) -> int:
        names, inputs = self._files(recipe)
        start = terminal.command(names, command)
        variables = attempt_variables(environment, recipe)
        with (
            engine_errors(),
            self._containers.created(
                environment.handle,
                start,
                limits=self._limits(environment, recipe),
                inputs=inputs,
                environment=variables,
                tty=terminal.is_interactive(),
            ) as container,
        ):
            return terminal.attach(self._client, self._containers, container)

    def close(self) -> None:
        self._bases.close()
        self._containers.close()

    def _ran_out_of_memory(self, container: str) -> bool:
        return bool(self._client.api.inspect_container(container)["State"]["OOMKilled"])

    def _files(self, recipe: Recipe) -> tuple[dict[str, str], dict[str, Path]]:
        """Where each of the recipe's files is in the container, and where that is on this machine."""
        names = {name: f"{_FILES}/{number}" for number, name in enumerate(recipe.files)}
        return names, {names[name]: self._resolvers.inputs.path(file) for name, file in recipe.files.items()}

    def _limits(self, environment: BuiltEnvironment, recipe: Recipe) -> dict[str, Any]:
        cap = recipe.memory + _SUPERVISOR_MEMORY if recipe.memory else None
        return {
            "network_mode": self._client.network if recipe.network else "none",
            "binds": [f"{self._prepared[environment.handle].tools_volume}:{tools_volume.MOUNT}:ro"],
            "pids_limit": MAX_PROCESSES,
            "mem_limit": cap,
            "memswap_limit": cap,
        }


def _enclosed(inputs: dict[str, Path]) -> dict[str, tuple[int, str]]:
    """A few small files travel with the request, since the engine starts a program of its own for every copy."""
    if (
        not all(path.is_file() for path in inputs.values())
        or sum(p.stat().st_size for p in inputs.values()) > _MAX_ENCLOSED
    ):
        return {}
    return {name: (path.stat().st_mode & 0o777, b64encode(path.read_bytes()).decode()) for name, path in inputs.items()}
