"""What a project's build does: the metadata that it computes, the compilers that it needs and the files it makes."""

import re
import shlex
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.matrix.git_history import VERSION_VARIABLES, asks_git
from envdoctor.matrix.local_files import list_file_names
from envdoctor.starter.project.metadata import Project
from envdoctor.starter.project.tools import Tool, ToolError, read_install_variables
from envdoctor.util.fs import copy
from envdoctor.util.package_names import canonical_name

SITE_PACKAGES = """"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')\""""
_NOT_BUILT = re.compile(r"(^|/)(\.[^/]*|test(s|ing)?|docs?|examples?|bench\w*|scripts|tools)/")
_COMPILERS = {"c-compiler": (".c", ".pyx"), "cxx-compiler": (".cc", ".cpp", ".cxx", ".pyx")}
_EXTRA = re.compile(r"""\bextra == ["']([^"']+)["']""")


class _Metadata(Struct):
    """What `build --metadata` prints."""

    name: str = ""
    requires_python: str = ""
    classifiers: list[str] = []
    requires_dist: list[str] = []


def ask_backend(folder: Path, declared: Project, scratch: Path) -> Project:
    """Return the project with the metadata that its build backend gives. That runs in a copy, as it writes files."""
    place = scratch / "project"
    for name in list_file_names(folder):
        copy(folder / name, place / name)
    variables = read_install_variables(folder) | dict.fromkeys(VERSION_VARIABLES, "0")
    output = Tool("build", ["build>=1.4,<2"], place, scratch).run("--metadata", "--installer=uv", variables=variables)
    try:
        built = msgspec.json.decode(output[output.rfind("\n{") + 1 :], type=_Metadata)
    except ValueError:
        raise ToolError("it did not print the metadata") from None
    dependencies = [line for line in built.requires_dist if not _EXTRA.search(line)]
    extras: dict[str, list[str]] = {}
    for line in built.requires_dist:
        # The test for the extra is removed from the end of a marker, and is made true elsewhere.
        plain = _EXTRA.sub('python_version >= "3"', re.sub(rf"(;| and) *{_EXTRA.pattern}$", "", line))
        for extra in _EXTRA.findall(line):
            extras.setdefault(canonical_name(extra), []).append(plain.strip())
    return replace(
        declared,
        name=built.name,
        requires_python=built.requires_python,
        classifiers=built.classifiers,
        dependencies=dependencies,
        extras=extras,
    )


def list_compilers(folder: Path) -> list[str]:
    """Return the conda packages that compile the project's sources."""
    names = [name for name in list_file_names(folder) if not _NOT_BUILT.search(name)]
    return [package for package, suffixes in _COMPILERS.items() if any(name.endswith(suffixes) for name in names)]


def write_copy_script(folder: Path) -> list[str]:
    """Return shell lines that give the packages in the project's copy what a build makes, such as _version.py."""
    paths = (path.parent.relative_to(folder) for top in (".", "src") for path in folder.glob(f"{top}/*/__init__.py"))
    packages = sorted(path for path in paths if not _NOT_BUILT.search(f"{path}/"))
    if not (packages and (asks_git(folder) or list_compilers(folder))):
        return []
    lines = ["# The tests may import this copy, so it gets the files that the build made.", f"site={SITE_PACKAGES}"]
    for path in packages:
        installed = f'"$site"/{shlex.quote(path.name)}'
        lines.append(f"if [ -d {installed} ]; then cp -R {installed} {shlex.quote(str(path.parent))}; fi")
    return lines
