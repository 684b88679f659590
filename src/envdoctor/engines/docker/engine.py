from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor.engines.conversation import NoAnswer
from envdoctor.engines.docker import terminal, tools
from envdoctor.engines.docker.bases import Bases
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.images import ImageMaker
from envdoctor.engines.docker.layers import LayerBuilder
from envdoctor.engines.docker.workshop import Workshop
from envdoctor.engines.making import Job, Supplies
from envdoctor.engines.protocol import Environment, Progress, Witness, attempt_variables
from envdoctor.evidence.observed import Observed
from envdoctor.matrix.recipe import DEFAULT_BASE, Recipe
from envdoctor.packages import this_machine
from envdoctor.platforms import machine_name
from envdoctor.results.model import Host
from envdoctor.supervisor.protocol import Request, Step

MOST_PROCESSES = 2048
_SUPERVISOR_MEMORY = 16 << 20
_MOST_ENCLOSED = 8 << 20
_FILES = "/.envdoctor-files"
_HOSTS = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"


class _Prepared(NamedTuple):
    tools_volume: str
    as_root: bool


class DockerEngine:
    def __init__(self, client: Client, supplies: Supplies) -> None:
        self._client = client
        self._supplies = supplies
        self._containers = Containers(client)
        self._bases = Bases(client, self._containers, supplies)
        self._tools = tools.Tools(client, self._containers, supplies)
        self._prepared: dict[str, _Prepared] = {}
        self._cpu_flags = this_machine.cpu_flags() if client.shares_this_disk else []
        with engine_errors():
            self._containers.reap_orphans()

    @property
    def host(self) -> Host:
        version = self._client.version
        return Host(version["Os"], machine_name(version["Arch"]), self._cpu_flags, self._client.name)

    def prepare(self, recipe: Recipe, progress: Progress) -> Environment:
        job, spec = Job(recipe, progress), recipe.environment
        sources = self._supplies.sources(spec)
        with engine_errors():
            base = self._bases.get(
                spec.base or DEFAULT_BASE, spec.platform or f"linux/{self._client.version['Arch']}", job
            )
            self._cpu_flags = self._cpu_flags or base.cpu_flags
            volume = self._tools.volume(base, progress)
            workshop = Workshop(self._client, self._containers, volume, self._supplies.settings.cache, job)
            builder = LayerBuilder(self._client, workshop, self._supplies, job)
            environment = ImageMaker(self._supplies, workshop, builder, base, job).make(sources)
            as_root = not self._client.api.inspect_image(environment.handle)["Config"].get("User")
        self._prepared[environment.handle] = _Prepared(volume, as_root)
        return environment

    def attempt(self, environment: Environment, recipe: Recipe, steps: Sequence[Step]) -> Witness:
        names, inputs = self._files(recipe)
        variables = attempt_variables(environment, recipe)
        request = Request(steps=list(steps), env=variables, scratch="/tmp", files=names, libraries=tools.LIBRARIES)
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
                environment.handle, tools.SUPERVISOR, limits=limits, inputs=inputs, network_disabled=bare
            ) as container:
                try:
                    observed = self._containers.ask(container, request)
                except NoAnswer:
                    if not (recipe.memory and len(steps) == 1 and self._ran_out_of_memory(container)):
                        raise
                    observed = [Observed(exit=137, oom_killed=True)]
            unenforced = recipe.memory and not self._client.api.info().get("MemoryLimit")
        return Witness(observed, ["The memory cap was not enforced: this engine cannot set one."] if unenforced else [])

    def shell(self, environment: Environment, recipe: Recipe, command: Sequence[str]) -> int:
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
                tty=terminal.present(),
            ) as container,
        ):
            return terminal.attend(self._client, self._containers, container)

    def close(self) -> None:
        self._bases.close()
        self._containers.close()

    def _ran_out_of_memory(self, container: str) -> bool:
        return bool(self._client.api.inspect_container(container)["State"]["OOMKilled"])

    def _files(self, recipe: Recipe) -> tuple[dict[str, str], dict[str, Path]]:
        """Where each of the recipe's files is in the container, and where that is on this machine."""
        names = {name: f"{_FILES}/{number}" for number, name in enumerate(recipe.files)}
        return names, {names[name]: self._supplies.inputs.path(file) for name, file in recipe.files.items()}

    def _limits(self, environment: Environment, recipe: Recipe) -> dict[str, Any]:
        cap = recipe.memory + _SUPERVISOR_MEMORY if recipe.memory else None
        return {
            "network_mode": self._client.network if recipe.network else "none",
            "binds": [f"{self._prepared[environment.handle].tools_volume}:{tools.MOUNT}:ro"],
            "pids_limit": MOST_PROCESSES,
            "mem_limit": cap,
            "memswap_limit": cap,
        }


def _enclosed(inputs: dict[str, Path]) -> dict[str, tuple[int, str]]:
    """A few small files travel with the request, since the engine starts a program of its own for every copy."""
    if (
        not all(path.is_file() for path in inputs.values())
        or sum(p.stat().st_size for p in inputs.values()) > _MOST_ENCLOSED
    ):
        return {}
    return {name: (path.stat().st_mode & 0o777, b64encode(path.read_bytes()).decode()) for name, path in inputs.items()}
