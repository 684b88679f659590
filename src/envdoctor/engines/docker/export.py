"""Write an environment's build context, for plain `docker build`. It needs no engine."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines import tool_packages
from envdoctor.engines.build import Resolvers, conda_versions
from envdoctor.engines.build_order import add_steps
from envdoctor.engines.docker import layer_plan
from envdoctor.errors import SetupError
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.apt import installer as apt
from envdoctor.packages.certificates import find_ca_bundle
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget, linux_target
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.privacy.urls import clean_urls
from envdoctor.util.file_lock import scratch_folder
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, content_hash, copy, remove
from envdoctor.util.platforms import host_architecture, machine_name

_RECORD = ".envdoctor-context"


def write_context(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    """Replace `folder` with the environment's Dockerfile and the files that it copies."""
    # The base cannot be probed without an engine. Use the default base's glibc, or else one that any base has.
    glibc = tool_packages.OLDEST_GLIBC if spec.base else "2.36"
    machine = machine_name(spec.platform.removeprefix("linux/")) if spec.platform else host_architecture()
    target = linux_target(machine, glibc)
    steps = _ExportSteps(resolvers, spec, target)
    add_steps(steps, spec, resolvers.solve_conda(spec, target), resolvers.fetch_sources(spec))
    record = folder / _RECORD
    if folder.exists() and not (record.is_file() and record.read_text() == _describe_folder(folder)):
        raise SetupError(
            f"{folder} is not as envdoctor wrote it, and is left alone. To have it written again, delete it."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent, PARTIAL_PREFIX) as scratch:
        new = scratch / "new"
        if spec.pip:
            _write_tools(resolvers, target, new / "tools")
        for layer in steps.layers:
            with layer.files() as files:
                for name, path in files.items():
                    copy(path, new / name)
        atomic_write(new / "Dockerfile", clean_urls(steps.render_dockerfile(tools=bool(spec.pip))) + "\n")
        atomic_write(new / _RECORD, _describe_folder(new))
        remove(folder)
        new.rename(folder)


def _describe_folder(folder: Path) -> str:
    """Return a hash of the name, size and time of each file."""
    statuses = {path: path.lstat() for path in folder.rglob("*") if not path.is_dir() and path.name != _RECORD}
    rows = [(os.fsencode(path.relative_to(folder)), each.st_size, each.st_mtime_ns) for path, each in statuses.items()]
    return content_hash(sorted(rows))


class _ExportSteps(layer_plan.LayerSteps):
    """Implements `BuildSteps` without building. apt and pip packages are resolved later, by `docker build`."""

    def add_apt(self) -> None:
        command = apt.install_command(self._spec.apt, cache_folder="", mirrors="")
        self.add_layer(layer_plan.apt_layer(command, []))

    def add_system_python(self) -> None:
        command = apt.install_command(["python3"], cache_folder="", mirrors="")
        command = replace(command, script=f"command -v python3 && exit\n{command.script}")
        self.add_layer(layer_plan.apt_layer(command, []))
        super().add_system_python()

    def add_pip(self, conda_packages: list[CondaPackage]) -> None:
        command = PipInstaller(self._spec, "", conda_versions(self._spec, conda_packages)).standalone_command()
        self.add_layer(layer_plan.pip_layer(self._resolvers, "pip packages", command, self._spec.python))


def _write_tools(resolvers: Resolvers, target: CondaTarget, folder: Path) -> None:
    """Put uv, and the certificates that it trusts, in the folder."""
    tools = tool_packages.solve_container_tools(resolvers, target.subdir)
    needed = [package for package in tools if package.name in ("uv", "libgcc")]
    resolvers.conda.link(needed, target, folder, copy=True)
    shutil.copyfile(find_ca_bundle(), folder / "certificates.pem")
