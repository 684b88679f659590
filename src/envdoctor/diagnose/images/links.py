"""Find which differences between two images must move together, by the metadata of their packages."""

from collections.abc import Iterator
from fnmatch import fnmatch

from debian.deb822 import PkgRelation
from debian.debian_support import version_compare

from envdoctor.diagnose.images.compare import Comparison
from envdoctor.diagnose.images.contents import Contents, Package
from envdoctor.diagnose.model import ENDS, OTHER, PYTHON, End, Link
from envdoctor.diagnose.python.metadata import is_satisfied
from envdoctor.util.package_names import canonical_name
from envdoctor.util.requirements import linux_markers, parse_requirements

# The results of a comparison that each of Debian's operators allows.
_DEBIAN_OPERATORS = {"<<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">>": (1,)}


def list_links(comparison: Comparison) -> list[Link]:
    """Return a link for each requirement that a package's own image meets and the other image does not."""
    links = []
    for end in ENDS:
        for name, package in comparison.contents[end].packages.items():
            key = comparison.find_key(end, name)
            if key not in comparison.differences:
                continue
            for needed in _list_unmet(comparison, end, name, package):
                dependency = comparison.find_key(end, needed)
                if dependency != key and dependency in comparison.differences:
                    links.append(Link(end, key, dependency))
            # Its files are in the site-packages of its own Python.
            is_for_python = any(requirement.split()[0] == "python" for requirement in package.requires)
            if key.kind == "conda" and comparison.sites_differ and is_for_python:
                links.append(Link(end, key, PYTHON))
    return list(dict.fromkeys(links))


def _list_unmet(comparison: Comparison, end: End, name: str, package: Package) -> Iterator[str]:
    own, other = comparison.contents[end], comparison.contents[OTHER[end]]
    if name.startswith("apt "):
        return _list_unmet_apt(package, own, other)
    if name.startswith("conda "):
        return _list_unmet_conda(package, other)
    return _list_unmet_pip(package, other, comparison.probes[end].python)


def _list_unmet_apt(package: Package, own: Contents, other: Contents) -> Iterator[str]:
    for field in package.requires:
        for alternatives in PkgRelation.parse_relations(field):
            if not _find_apt_provider(alternatives, other):
                provider = _find_apt_provider(alternatives, own)
                if provider:
                    yield provider


def _find_apt_provider(alternatives: "list[PkgRelation.ParsedRelation]", contents: Contents) -> str | None:
    for relation in alternatives:
        name = f"apt {relation['name']}"
        if name in contents.packages:
            if not relation["version"]:
                return name
            operator, version = relation["version"]
            order = version_compare(contents.packages[name].version, version)
            if (order > 0) - (order < 0) in _DEBIAN_OPERATORS.get(operator, ()):
                return name
        for name, package in contents.packages.items():
            if relation["name"] in package.provides:
                return name
    return None


def _list_unmet_conda(package: Package, other: Contents) -> Iterator[str]:
    from rattler import Version, VersionSpec

    for requirement in package.requires:
        name, versions, build = [*requirement.split(), "*", "*"][:3]
        found = other.packages.get(f"conda {name}")
        if not (found and VersionSpec(versions).matches(Version(found.version)) and fnmatch(found.build, build)):
            yield f"conda {name}"


def _list_unmet_pip(package: Package, other: Contents, python: str | None) -> Iterator[str]:
    for requirement in parse_requirements(package.requires, linux_markers(python)):
        name = f"pip {canonical_name(requirement.name)}"
        found = other.packages.get(name)
        if not is_satisfied(requirement.specifier, found.version if found else None):
            yield name
