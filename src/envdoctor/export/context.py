"""Write an environment's build context, for `matrix expand --dockerfiles`. It needs no engine."""

import os
import shutil
from pathlib import Path

from envdoctor.engines import tool_packages
from envdoctor.engines.build import COMPILE, Resolvers, conda_versions
from envdoctor.engines.docker.dockerfile import CONDA, hides_python_libraries, render_pip_script
from envdoctor.errors import SetupError
from envdoctor.export.dockerfile import format_dockerfile
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.certificates import find_ca_bundle
from envdoctor.packages.conda import private_libraries
from envdoctor.packages.conda.installer import CondaTarget, linux_target
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.privacy.urls import clean_urls
from envdoctor.results.model import Lock
from envdoctor.util.file_lock import scratch_folder
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, content_hash, copy, remove
from envdoctor.util.platforms import host_architecture, machine_name

_RECORD = ".envdoctor-context"


def write_context(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    """Replace `folder` with the environment's Dockerfile and the files that it copies."""
    record = folder / _RECORD
    if folder.exists() and not (record.is_file() and record.read_text() == _describe_folder(folder)):
        raise SetupError(
            f"{folder} is not as envdoctor wrote it, and is left alone. To have it written again, delete it."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent, PARTIAL_PREFIX) as scratch:
        new = scratch / "new"
        _fill(resolvers, spec, new)
        atomic_write(new / _RECORD, _describe_folder(new))
        remove(folder)
        new.rename(folder)


def _fill(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    machine = machine_name(spec.platform.removeprefix("linux/")) if spec.platform else host_architecture()
    # The base cannot be probed without an engine. Use the default base's glibc, or else one that any base has.
    target = linux_target(machine, tool_packages.OLDEST_GLIBC if spec.base else "2.36")
    files = {f"sources/{name}": file for name, file in resolvers.fetch_sources(spec).items()}
    packages = resolvers.solve_conda(spec, target)
    if packages:
        prefix = folder / CONDA.lstrip("/")
        resolvers.conda.link(packages, target, prefix, runs_at=CONDA, copy=True)
        if hides_python_libraries(spec):
            private_libraries.hide(prefix)
    if spec.pip:
        _write_tools(resolvers, target, folder / "opt/tools")
        command = PipInstaller(spec, "", conda_versions(spec, packages)).standalone_command()
        files |= {f"packages/{name}": file for name, file in command.files.items()}
        script = render_pip_script(command.script, spec.python, command.files, then=COMPILE)
        atomic_write(folder / "install.sh", clean_urls(f"set -o pipefail\n{script}\n"))
    if spec.dockerfile:
        (folder / "sources").mkdir(parents=True)  # the fragment may copy it, even if it is empty
    for name, file in files.items():
        copy(resolvers.files.path(file), folder / name)
    lock = Lock(conda={package.name_in_lock: package.version for package in packages})
    recipe = Recipe(run="", environment=spec)
    dockerfile = format_dockerfile(recipe, lock, machine, copies_sources=bool(spec.sources), bundled=True)
    atomic_write(folder / "Dockerfile", clean_urls(dockerfile) + "\n")


def _describe_folder(folder: Path) -> str:
    """Return a hash of the name, size and time of each file."""
    statuses = {path: path.lstat() for path in folder.rglob("*") if not path.is_dir() and path.name != _RECORD}
    rows = [(os.fsencode(path.relative_to(folder)), each.st_size, each.st_mtime_ns) for path, each in statuses.items()]
    return content_hash(sorted(rows))


def _write_tools(resolvers: Resolvers, target: CondaTarget, folder: Path) -> None:
    """Put uv, and the certificates that it trusts, in the folder."""
    tools = tool_packages.solve_container_tools(resolvers, target.subdir)
    needed = [package for package in tools if package.name in ("uv", "libgcc")]
    resolvers.conda.link(needed, target, folder / "uv", copy=True)
    shutil.copyfile(find_ca_bundle(), folder / "certificates.pem")
