"""The volume that gives containers the supervisor, uv and the user's certificates, so that no image holds them."""

import tempfile
from pathlib import Path

import envdoctor.supervisor
from envdoctor.engines import supervisor_client, tool_packages
from envdoctor.engines.build import Resolvers
from envdoctor.engines.cache_usage import record_use
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.protocol import BuiltEnvironment, Progress
from envdoctor.errors import SetupError
from envdoctor.packages.certificates import find_ca_bundle
from envdoctor.packages.conda.installer import CondaPackage, linux_target
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, file_sha256, remove
from envdoctor.util.platforms import machine_name

MOUNT = "/.envdoctor"
GDB_MOUNT = "/.envdoctor-gdb"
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
_WARM_UP = "import supervisor.main, supervisor.tracing.stacks; print('ready')"


def python_command(code: str) -> list[str]:
    """Return a command that runs code with the volume's Python. The code can import the supervisor's package."""
    return supervisor_client.python_command(f"{MOUNT}/bin/python", f"{MOUNT}/code", code)


class ToolsVolume:
    """Creates one tools volume for each architecture."""

    def __init__(self, client: Client, containers: Containers, resolvers: Resolvers) -> None:
        self._client = client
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
        target = linux_target(machine_name(environment.platform.partition("/")[2]), tool_packages.OLDEST_GLIBC)
        packages = tool_packages.solve_gdb(self._resolvers, target.subdir)
        name = f"envdoctor-gdb-{content_hash(packages)}"
        with lock_path(self._resolvers.settings.cache / "bases" / name):
            if not self._is_ready(name):
                progress("setting up gdb on the engine")
                with self._temporary_folder() as folder:
                    self._resolvers.conda.link(packages, target, Path(folder), runs_at=GDB_MOUNT)
                    check = ["env", "-i", f"{GDB_MOUNT}/bin/gdb", "-batch", "-ex", "python print('ready')"]
                    self._fill(name, environment.handle, {GDB_MOUNT: Path(folder)}, check)
        record_use(self._resolvers.settings.cache, name)
        return name

    def _install_tools(self, base: Base, folder: Path) -> None:
        """Install the tools in a local folder, and remove the files that are never used."""
        target = linux_target(base.machine, tool_packages.OLDEST_GLIBC)
        self._resolvers.conda.link(self._packages(base), target, folder, runs_at=MOUNT)
        for pattern in _UNUSED:
            for path in list(folder.glob(pattern)):
                remove(path)

    def _packages(self, base: Base) -> list[CondaPackage]:
        return tool_packages.solve_container_tools(self._resolvers, linux_target(base.machine, base.glibc).subdir)

    def _create_volume(self, base: Base, progress: Progress) -> str:
        """Create and fill the volume unless the engine has it, and return its name."""
        package = Path(envdoctor.supervisor.__file__).parent
        files = {f"{MOUNT}/code/{path.relative_to(package.parent)}": path for path in package.rglob("*.py")}
        files[CERTIFICATES] = find_ca_bundle()
        digests = {name: file_sha256(path) for name, path in files.items()}
        name = f"envdoctor-tools-{content_hash(self._packages(base), digests)}"
        if not self._is_ready(name):
            progress("setting up envdoctor's tools on the engine")
            with self._temporary_folder() as folder:
                self._install_tools(base, Path(folder))
                self._fill(name, base.id, {MOUNT: Path(folder), **files}, python_command(_WARM_UP))
        record_use(self._resolvers.settings.cache, name)
        return name

    def _temporary_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self._resolvers.settings.cache, prefix=PARTIAL_PREFIX)

    def _is_ready(self, name: str) -> bool:
        """Return whether the volume is complete. An empty "-ready" volume is created last, to mark that."""
        existing = {volume["Name"] for volume in self._client.api.volumes({"name": name})["Volumes"] or ()}
        return {name, f"{name}-ready"} <= existing

    def _fill(self, name: str, image: str, inputs: dict[str, Path], check: list[str]) -> None:
        """Create a volume at the path of the first input, and copy the inputs in. `check` must print "ready"."""
        api = self._client.api
        api.create_volume(name, labels={VOLUME_LABEL: "tools"})
        host_options = {"network_mode": "none", "binds": [f"{name}:{next(iter(inputs))}"]}
        with self._containers.create(image, check, host_options=host_options, inputs=inputs, user="0") as container:
            output = self._containers.read_output(container)
        if "ready" not in output:
            raise SetupError("envdoctor's tools do not run on this base", output)
        api.create_volume(f"{name}-ready", labels={VOLUME_LABEL: "tools"})
