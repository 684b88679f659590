"""Read what installed packages require, and derive which differences must move together."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envdoctor.diagnose.model import OTHER, Difference, End, Key, Link
from envdoctor.packages.conda.installer import CondaPackage
from envdoctor.util.package_names import canonical_name
from envdoctor.util.requirements import linux_markers, parse_requirements
from envdoctor.util.versions import sort_key

_GO_TO_PACKAGES = 'site=("${VIRTUAL_ENV:-$CONDA_PREFIX}"/lib/python*/site-packages); cd "$site" || exit 0\n'
READ_METADATA = rf"""{_GO_TO_PACKAGES}set +e +o pipefail
grep -aH '^Requires-Dist:' *.dist-info/METADATA | grep -av 'extra *=='
grep -aHo '^[A-Za-z_][A-Za-z0-9_]*\(/\|\.py,\|\.[^/]*so,\)' *.dist-info/RECORD | uniq
ls *.dist-info/uv_build.json
true
"""
# Python writes a package's bytecode again when it imports the package, which shows what a run used.
_TOP_BYTECODE = "shopt -s nullglob; files=(*/__pycache__/__init__.*.pyc __pycache__/*.pyc)\n"
FORGET_IMPORTED = f'{_GO_TO_PACKAGES}{_TOP_BYTECODE}[ -n "$PYTHONDONTWRITEBYTECODE" ] || rm -f "${{files[@]}}"'
LIST_IMPORTED = f'{_GO_TO_PACKAGES}{_TOP_BYTECODE}printf "%s\\n" "${{files[@]#__pycache__/}}" | sed "s,[/.].*,,"'
_LINE = re.compile(r"^([\w.]+)-\S*?\.dist-info/(METADATA:Requires-Dist:|RECORD:|uv_build\.json) *(.*)", re.MULTILINE)


class Metadata(Struct):
    """What is known about one installed package."""

    requires: list[Requirement] = []
    modules: list[str] = []
    built_from_source: bool = False


def parse_metadata(output: str, python: str) -> dict[str, Metadata]:
    """Parse the output of READ_METADATA. Keep only the requirements that apply to this Python on Linux."""
    packages: dict[str, Metadata] = {}
    for name, kind, text in _LINE.findall(output):
        package = packages.setdefault(canonical_name(name), Metadata())
        if kind == "RECORD:":
            module = re.split(r"[/.]", text)[0]
            if module not in (*package.modules, "__pycache__"):
                package.modules.append(module)
        elif kind == "uv_build.json":
            package.built_from_source = True
        else:
            package.requires += parse_requirements([text], linux_markers(python))
    return packages


def is_satisfied(specifier: SpecifierSet, version: str | None) -> bool:
    """Return whether a version is allowed. None is an absent package, and a URL is taken to fit."""
    if version is None:
        return False
    key = sort_key(version, "version")
    return key is None or specifier.contains(key, prereleases=True)


def list_pip_links(end: End, packages: Mapping[str, Metadata], differences: Mapping[Key, Difference]) -> Iterator[Link]:
    """Yield a link for each requirement that holds at this end, and would not with the other end's version."""
    for name, package in packages.items():
        for requirement in package.requires:
            dependency = differences.get(Key("pip", canonical_name(requirement.name)))
            if dependency is None or Key("pip", name) not in differences or dependency.name == name:
                continue
            own, other = dependency.get_value(end), dependency.get_value(OTHER[end])
            if is_satisfied(requirement.specifier, own) and not is_satisfied(requirement.specifier, other):
                yield Link(end, Key("pip", name), dependency.key)


def list_conda_links(
    end: End, packages: Sequence[CondaPackage], differences: Mapping[Key, Difference]
) -> Iterator[Link]:
    """Yield the links between conda packages. Builds are ignored, since the solver can choose another one."""
    from rattler import Version, VersionSpec

    for package in packages:
        for requirement in package.depends:
            name, versions, *_ = *requirement.split(), "*"
            dependency = differences.get(Key("conda", name))
            if dependency is None or Key("conda", package.name) not in differences:
                continue
            other = dependency.get_value(OTHER[end])
            if other is None or not VersionSpec(versions, strict=False).matches(Version(other)):
                yield Link(end, Key("conda", package.name), dependency.key)
