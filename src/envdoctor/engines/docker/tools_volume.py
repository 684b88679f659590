"""The volume that brings the supervisor, uv and the user's certificates to containers, so that no image holds them."""

import tempfile
from pathlib import Path

import envdoctor.supervisor
from envdoctor.engines import supervisor_client, tool_packages
from envdoctor.engines.build import Resolvers
from envdoctor.engines.cache_usage import record_use
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.protocol import Progress
from envdoctor.errors import SetupError
from envdoctor.packages import network
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.packages.conda.target import linux_target
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, file_sha256, remove

MOUNT = "/.envdoctor"
VOLUME_LABEL = "envdoctor.volume"
SUPERVISOR = supervisor_client.supervisor_command(f"{MOUNT}/bin/python", f"{MOUNT}/code", once=True)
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


class ToolsVolume:
    def __init__(self, client: Client, containers: Containers, resolvers: Resolvers) -> None:
        self._client = client
        self._containers = containers
        self._resolvers = resolvers
        self._volumes: dict[str, str] = {}

    def volume(self, base: Base, progress: Progress) -> str:
        if base.machine not in self._volumes:
            with lock_path(self._resolvers.settings.cache / "bases" / f"tools-{base.machine}"):
                self._volumes[base.machine] = self._filled(base, progress)
        return self._volumes[base.machine]

    def unpack(self, base: Base, folder: Path) -> None:
        target = linux_target(base.machine, tool_packages.OLDEST_GLIBC)
        self._resolvers.conda.link(self._packages(base), target, folder, runs_at=MOUNT)
        for pattern in _UNUSED:
            for path in list(folder.glob(pattern)):
                remove(path)

    def _packages(self, base: Base) -> list[CondaPackage]:
        return tool_packages.container_tools(self._resolvers, linux_target(base.machine, base.glibc).subdir)

    def _filled(self, base: Base, progress: Progress) -> str:
        files = {
            f"{MOUNT}/code/supervisor/{path.name}": path
            for path in Path(envdoctor.supervisor.__file__).parent.glob("*.py")
        }
        files[CERTIFICATES] = network.ca_bundle()
        digests = {name: file_sha256(path) for name, path in files.items()}
        name = f"envdoctor-tools-{content_hash(self._packages(base), digests)}"
        api = self._client.api
        # A second, empty volume is the marker that is written last.
        if {name, f"{name}-ready"} - {volume["Name"] for volume in api.volumes({"name": name})["Volumes"] or ()}:
            progress("setting up envdoctor's tools on the engine")
            api.create_volume(name, labels={VOLUME_LABEL: "tools"})
            with tempfile.TemporaryDirectory(dir=self._resolvers.settings.cache, prefix=PARTIAL_PREFIX) as folder:
                self.unpack(base, Path(folder))
                limits = {"network_mode": "none", "binds": [f"{name}:{MOUNT}"]}
                start = [*SUPERVISOR[:-1], _WARM_UP]
                with self._containers.created(
                    base.id, start, limits=limits, inputs={MOUNT: Path(folder), **files}, user="0"
                ) as container:
                    if "ready" not in (output := self._containers.output_of(container)):
                        raise SetupError("envdoctor's tools do not run on this base", output)
            api.create_volume(f"{name}-ready", labels={VOLUME_LABEL: "tools"})
        record_use(self._resolvers.settings.cache, name)
        return name
