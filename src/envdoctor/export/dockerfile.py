"""Write the Dockerfile of an export, or a whole build context, for plain `docker build`. Neither needs an engine."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envdoctor.engines.common import ACTIVATE, COMPILE, POST_LINK, Resolvers, conda_versions
from envdoctor.engines.docker.dockerfile import (
    CONDA,
    hides_python_libraries,
    parse_exec_form,
    parse_instructions,
    render,
    render_pip_script,
)
from envdoctor.engines.machine import OLDEST_GLIBC, UV, compile_locale_script, solve_container_tools
from envdoctor.errors import SetupError
from envdoctor.matrix.recipe import DEFAULT_BASE, SYSTEM_PYTHON, EnvironmentSpec, FileRef, Recipe
from envdoctor.packages.apt.installer import install_command
from envdoctor.packages.conda import compilers, private_libraries
from envdoctor.packages.conda.installer import CondaTarget, linux_target
from envdoctor.packages.network_settings import BUNDLE_VARIABLES, find_ca_bundle
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.privacy.redaction import clean_urls
from envdoctor.results.model import Lock
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, content_hash, copy, remove, scratch_folder
from envdoctor.util.package_syntax import APT
from envdoctor.util.platforms import host_architecture, machine_name

BUILT_IN_LOCALES = ("C", "POSIX", "C.UTF-8")
_RECORD = ".envdoctor-context"


def format_dockerfile(
    recipe: Recipe,
    lock: Lock,
    machine: str,
    *,
    copies_sources: bool,
    bundled: bool = False,
    downloads: Mapping[str, FileRef] = {},
    install_variables: Sequence[str] = (),
) -> str:
    """Return the Dockerfile. `downloads` has files by their path in the image.

    With `bundled`, uv and the conda packages come from the build context, and apt packages have no pins.
    """
    spec = recipe.environment
    base = spec.base or DEFAULT_BASE
    outer, inner = _split_conda_pins(lock)
    locale = recipe.machine.get("locale", "C")
    system_python = spec.python == SYSTEM_PYTHON
    apt_pins = [APT.write_pin(name, version) for name, version in lock.apt.items()]
    fragment = [_point_at_sources(*instruction) for instruction in parse_instructions(spec.dockerfile or "")]
    text = render(
        "export/Dockerfile.j2",
        spec=spec,
        base=base,
        bundled=bundled,
        post_link=POST_LINK,
        # The first stage needs apt. A locale must be compiled by the C library that will read it.
        tools_base="$BASE" if base.startswith(("debian:", "ubuntu:", "python:")) else DEFAULT_BASE,
        subdir=linux_target(machine, "").subdir,
        uv=UV if spec.pip or (spec.setup and not bundled) else None,
        conda_pins=outer,
        compiler_pins=inner,
        compiler_activation=compilers.ACTIVATION,
        private=bool(lock.conda) and hides_python_libraries(spec),
        locale=None if locale in BUILT_IN_LOCALES else locale,
        compile_locale=compile_locale_script(locale),
        timezone=recipe.machine.get("timezone"),
        downloads=[_format_download(file, path) for path, file in downloads.items()],
        copies_sources=copies_sources,
        install_variables=install_variables,
        bundle_variables=BUNDLE_VARIABLES if (spec.setup or spec.dockerfile) and not bundled else ["SSL_CERT_FILE"],
        apt_pins=apt_pins if spec.apt or system_python else [],
        apt_names=[*spec.apt, *(["python3"] if system_python and "python3" in lock.apt else [])],
        apt_scripts=_list_apt_scripts(spec) if bundled else [],
        system_python=system_python,
        activate=ACTIVATE if lock.conda else "",
        fragment=fragment,
        fragment_user=next((line for line in reversed(fragment) if line.startswith("USER ")), None),
        user=recipe.machine.get("user"),
    )
    return re.sub(r"\n{3,}", "\n\n", text)


def reads_context(fragment: str | None) -> bool:
    """Return whether a Dockerfile fragment copies files from the build context."""
    return any(_is_local_copy(*instruction) for instruction in parse_instructions(fragment or ""))


def _list_apt_scripts(spec: EnvironmentSpec) -> list[str]:
    scripts = [install_command(spec.apt, "", "").script] if spec.apt else []
    if spec.python == SYSTEM_PYTHON:
        scripts.append("command -v python3 && exit\n" + install_command(["python3"], "", "").script)
    return scripts


def _is_local_copy(keyword: str, arguments: str) -> bool:
    return keyword in ("COPY", "ADD") and "--from=" not in arguments and "://" not in arguments


def _point_at_sources(keyword: str, arguments: str) -> str:
    """Return a fragment's instruction. Its build context was the sources, which the export has in a folder."""
    if not _is_local_copy(keyword, arguments):
        return f"{keyword} {arguments}"
    paths = re.sub(r"^(?:--\S+\s+)*", "", arguments)
    *origins, target = parse_exec_form(paths) or paths.split()
    words = [*(f"sources/{origin}" for origin in origins), target]
    return f"{keyword} {arguments.removesuffix(paths)}{json.dumps(words)}"


def _split_conda_pins(lock: Lock) -> tuple[list[str], list[str]]:
    """Return the pins of the environment's prefix, and those of the compilers' own prefix if they have one."""
    folder = f"{compilers.FOLDER}/"
    apart = any(name.startswith(folder) for name in lock.conda)
    outer: list[str] = []
    inner: list[str] = []
    for name, version in lock.conda.items():
        pins = inner if name.startswith(folder) or (apart and compilers.is_toolchain(name)) else outer
        pins.append(f"{name.removeprefix(folder)}={version}={lock.conda_builds.get(name, '*')}")
    return outer, inner


def _format_download(file: FileRef, path: str) -> str:
    """Return a script that fetches a file or a commit to a path under /downloads."""
    target = shlex.quote(f"/downloads{path}")
    if file.git:
        submodules = "git submodule update -q --init --recursive --depth=1; " if file.submodules else ""
        return (
            f"git init -q {target}; cd {target}; git remote add origin {shlex.quote(file.git)}; "
            f"git fetch -q --depth=1 origin {shlex.quote(str(file.ref))}; git checkout -q FETCH_HEAD; "
            f"{submodules}find . -name .git -prune -exec rm -r {{}} +"
        )
    url = shlex.quote(str(file.url))
    return f"curl -fsSL --create-dirs -o {target} {url}; sha256sum < {target} | grep {file.sha256}"


def write_context(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    """Replace `folder` with an environment's Dockerfile and the files it copies, for `matrix expand --dockerfiles`."""
    record = folder / _RECORD
    if folder.exists() and not (record.is_file() and record.read_text() == _describe_folder(folder)):
        raise SetupError(
            f"{folder} is not as envdoctor wrote it, and is left alone. To have it written again, delete it."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent, PARTIAL_PREFIX) as scratch:
        new = scratch / "new"
        _fill_context(resolvers, spec, new)
        atomic_write(new / _RECORD, _describe_folder(new))
        remove(folder)
        new.rename(folder)


def _fill_context(resolvers: Resolvers, spec: EnvironmentSpec, folder: Path) -> None:
    machine = machine_name(spec.platform.removeprefix("linux/")) if spec.platform else host_architecture()
    # The base cannot be probed without an engine. Use the default base's glibc, or else one that any base has.
    target = linux_target(machine, OLDEST_GLIBC if spec.base else "2.36")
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
    tools = solve_container_tools(resolvers, target.subdir)
    needed = [package for package in tools if package.name in ("uv", "libgcc")]
    resolvers.conda.link(needed, target, folder / "uv", copy=True)
    shutil.copyfile(find_ca_bundle(), folder / "certificates.pem")
