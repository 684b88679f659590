"""The volume that gives containers the supervisor, uv and the user's certificates, so that no image holds them."""

from pathlib import Path

import envdoctor.supervisor
from envdoctor.engines import supervisor_client
from envdoctor.engines.cache import record_use
from envdoctor.engines.common import BuiltEnvironment, Progress, Resolvers
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.machine import OLDEST_GLIBC, solve_container_tools, solve_gdb
from envdoctor.errors import SetupError
from envdoctor.packages.conda.installer import linux_target
from envdoctor.packages.network_settings import find_ca_bundle
from envdoctor.util.fs import content_hash, file_sha256, lock_path, remove
from envdoctor.util.platforms import machine_name

MOUNT = "/.envdoctor"
GDB_MOUNT = "/.envdoctor-gdb"
VOLUME_LABEL = "envdoctor.volume"
SUPERVISOR = supervisor_client.supervisor_command(f"{MOUNT}/bin/python", f"{MOUNT}/code", once=True)
LIBRARIES = f"{MOUNT}/lib"
CERTIFICATES = f"{MOUNT}/certificates.pem"
_UNUSED = "include share lib/*san.so* lib/python3.1 lib/libpython* lib/python*/config-* lib/python*/idlelib"
_WARM_UP = "import supervisor.main, supervisor.tracing.stacks; print('ready')"


def python_command(code: str) -> list[str]:
    """Return a command that runs code with the volume's Python. The code can import the supervisor's package."""
    return supervisor_client.python_command(f"{MOUNT}/bin/python", f"{MOUNT}/code", code)


class ToolsVolume:
    """Creates one tools volume for each architecture."""

    def __init__(self, containers: Containers, resolvers: Resolvers) -> None:
        self._client = containers.client
        self._containers = containers
        self._resolvers = resolvers
        self._volumes: dict[str, str] = {}

    def get_or_create(self, base: Base, progress: Progress) -> str:
        """Return the name of the tools volume for the base's architecture."""
        if base.machine not in self._volumes:
            with lock_path(self._resolvers.settings.cache / "bases" / f"tools-{base.machine}"):
                self._volumes[base.machine] = self._create_volume(base, progress)
        return self._volumes[base.machine]

    def get_or_create_gdb(self, environment: BuiltEnvironment, progress: Progress) -> str:
        """Return the name of a volume with gdb for the environment's architecture. Only `--gdb` needs it."""
        target = linux_target(machine_name(environment.platform.partition("/")[2]), OLDEST_GLIBC)
        packages = solve_gdb(self._resolvers, target.subdir)
        name = f"envdoctor-gdb-{content_hash(packages)}"
        with lock_path(self._resolvers.settings.cache / "bases" / name):
            if not self._is_ready(name):
                progress("setting up gdb on the engine")
                with self._resolvers.link_for_container(packages, target, GDB_MOUNT) as folder:
                    check = ["env", "-i", f"{GDB_MOUNT}/bin/gdb", "-batch", "-ex", "python print('ready')"]
                    self._fill(name, environment.handle, {GDB_MOUNT: folder}, check)
        record_use(self._resolvers.settings.cache, name)
        return name

    def _create_volume(self, base: Base, progress: Progress) -> str:
        """Create and fill the volume unless the engine has it, and return its name."""
        package = Path(envdoctor.supervisor.__file__).parent
        files = {f"{MOUNT}/code/{path.relative_to(package.parent)}": path for path in package.rglob("*.py")}
        files[CERTIFICATES] = find_ca_bundle()
        digests = {name: file_sha256(path) for name, path in files.items()}
        target = linux_target(base.machine, OLDEST_GLIBC)
        packages = solve_container_tools(self._resolvers, target.subdir)
        name = f"envdoctor-tools-{content_hash(packages, digests)}"
        if not self._is_ready(name):
            progress("setting up envdoctor's tools on the engine")
            with self._resolvers.link_for_container(packages, target, MOUNT) as folder:
                for path in [path for pattern in _UNUSED.split() for path in folder.glob(pattern)]:
                    remove(path)
                self._fill(name, base.id, {MOUNT: folder, **files}, python_command(_WARM_UP))
        record_use(self._resolvers.settings.cache, name)
        return name

    def _is_ready(self, name: str) -> bool:
        """Return whether the volume is complete. An empty "-ready" volume is created last, to mark that."""
        existing = {volume["Name"] for volume in self._client.api.volumes({"name": name})["Volumes"] or ()}
        return {name, f"{name}-ready"} <= existing

    def _fill(self, name: str, image: str, inputs: dict[str, Path], check: list[str]) -> None:
        """Create a volume at the path of the first input, and copy the inputs in. `check` must print "ready"."""
        api = self._client.api
        api.create_volume(name, labels={VOLUME_LABEL: "tools"})
        host_options = {"binds": [f"{name}:{next(iter(inputs))}"]}
        with self._containers.create(image, check, host_options, inputs, user="0") as container:
            output = self._containers.read_output(container)
        if "ready" not in output:
            raise SetupError("envdoctor's tools do not run on this base", output)
        api.create_volume(f"{name}-ready", labels={VOLUME_LABEL: "tools"})
