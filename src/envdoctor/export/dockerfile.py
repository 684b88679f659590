"""Write the Dockerfile of an export or of a build context, for plain `docker build`."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from envdoctor.engines.build import ACTIVATE, POST_LINK
from envdoctor.engines.docker.dockerfile import hides_python_libraries, parse_exec_form, parse_instructions, render
from envdoctor.engines.machine import compile_locale_script
from envdoctor.engines.tool_packages import UV
from envdoctor.matrix.recipe import DEFAULT_BASE, SYSTEM_PYTHON, EnvironmentSpec, FileRef, Recipe
from envdoctor.packages.apt.installer import install_command
from envdoctor.packages.certificates import BUNDLE_VARIABLES
from envdoctor.packages.conda import compilers
from envdoctor.packages.conda.installer import linux_target
from envdoctor.results.model import Lock
from envdoctor.util.package_syntax import APT

BUILT_IN_LOCALES = ("C", "POSIX", "C.UTF-8")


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
