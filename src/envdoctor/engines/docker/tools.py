"""The volume that brings the supervisor, uv and the user's certificates to containers, so that no image holds them."""

import tempfile
from pathlib import Path

import envdoctor.supervisor
from envdoctor.disk import PARTIAL, key_of, remove, sha256_of
from envdoctor.engines import conversation, toolbox
from envdoctor.engines.cache_use import note_use
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.making import Supplies
from envdoctor.engines.protocol import Progress
from envdoctor.errors import Setback
from envdoctor.locks import lock_for
from envdoctor.packages import network, this_machine
from envdoctor.packages.conda import Package

MOUNT = "/.envdoctor"
VOLUME_LABEL = "envdoctor.volume"
SUPERVISOR = conversation.command(f"{MOUNT}/bin/python", f"{MOUNT}/code", once=True)
LIBRARIES = f"{MOUNT}/lib"
CERTIFICATES = f"{MOUNT}/certificates.pem"
_UNUSED = (
    "include",
    "share",
    "lib/*san.so*",
    "lib/python3.1",
    "lib/libpython*",
    "lib/python*/config-*",
    "lib/python*/idlelib",
)
_WARM_UP = f"import sys; sys.path.append('{MOUNT}/code'); import supervisor.main, supervisor.stacks; print('ready')"


class Tools:
    def __init__(self, client: Client, containers: Containers, supplies: Supplies) -> None:
        self._client = client
        self._containers = containers
        self._supplies = supplies
        self._volumes: dict[str, str] = {}

    def volume(self, base: Base, progress: Progress) -> str:
        if base.machine not in self._volumes:
            with lock_for(self._supplies.settings.cache / "bases" / f"tools-{base.machine}"):
                self._volumes[base.machine] = self._filled(base, progress)
        return self._volumes[base.machine]

    def unpack(self, base: Base, folder: Path) -> None:
        target = this_machine.linux_target(base.machine, toolbox.OLDEST_GLIBC)
        self._supplies.conda.link(self._packages(base), target, folder, runs_at=MOUNT)
        for pattern in _UNUSED:
            for path in list(folder.glob(pattern)):
                remove(path)

    def _packages(self, base: Base) -> list[Package]:
        return toolbox.container_tools(self._supplies, this_machine.linux_target(base.machine, base.glibc).subdir)

    def _filled(self, base: Base, progress: Progress) -> str:
        files = {
            f"{MOUNT}/code/supervisor/{path.name}": path
            for path in Path(envdoctor.supervisor.__file__).parent.glob("*.py")
        }
        files[CERTIFICATES] = network.ca_bundle()
        name = (
            f"envdoctor-tools-{key_of(self._packages(base), {name: sha256_of(path) for name, path in files.items()})}"
        )
        api = self._client.api
        # A second, empty volume is the marker that is written last.
        if {name, f"{name}-ready"} - {volume["Name"] for volume in api.volumes({"name": name})["Volumes"] or ()}:
            progress("setting up envdoctor's tools on the engine")
            api.create_volume(name, labels={VOLUME_LABEL: "tools"})
            with tempfile.TemporaryDirectory(dir=self._supplies.settings.cache, prefix=PARTIAL) as folder:
                self.unpack(base, Path(folder))
                limits = {"network_mode": "none", "binds": [f"{name}:{MOUNT}"]}
                start = [*SUPERVISOR[:-1], _WARM_UP]
                with self._containers.created(
                    base.id, start, limits=limits, inputs={MOUNT: Path(folder), **files}, user="0"
                ) as container:
                    if "ready" not in (output := self._containers.output_of(container)):
                        raise Setback("envdoctor's tools do not run on this base", output)
            api.create_volume(f"{name}-ready", labels={VOLUME_LABEL: "tools"})
        note_use(self._supplies.settings.cache, name)
        return name
