"""Read poetry.lock and pdm.lock. Older ones have markers only on the dependencies, so those are followed."""

import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import Requirement

from envdoctor.packages.listings.locks import find_host, write_vcs_url
from envdoctor.packages.listings.model import ListedPackage, Listing, Table, Target, make_package
from envdoctor.packages.pip.settings import PYPI
from envdoctor.util.grouping import group_by
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import one_line


def read_poetry_lock(lock: Table, target: Target) -> Listing:
    """Return the packages of the default groups, and of the extras and other groups that may be installed."""
    extras = tuple(lock.get("extras", {}))
    groups = target.read_setting("tool", "poetry", "group") or {}
    optional = {name for name, group in groups.items() if group.get("optional")}
    tables = []
    for table in lock["package"]:
        markers = table.get("markers") or table.get("marker")
        by_group = map(markers.get, table.get("groups", markers)) if isinstance(markers, dict) else [markers]
        if any(target.applies(marker, extras) for marker in by_group):
            tables.append(table | {"dependencies": convert_requirements(table.get("dependencies", {}))})
    has_markers = any("groups" in table for table in lock["package"])
    if target.markers is not None and not has_markers:
        tables = [table for table in tables if _allows(table.get("python-versions"), target)]
        tables = _follow(tables, _list_roots(tables, target), target)
    default = [
        table
        for table in tables
        if target.may_have(table["name"])
        or not (table.get("optional") or set(table.get("groups", ["main"])) <= optional)
    ]
    if len(default) < len(tables):
        tables = _follow(tables, [table["name"] for table in default], target)
    allowed = lock.get("metadata", {}).get("python-versions")
    return Listing(list(map(_read_poetry_package, tables)), requires_python=allowed, tool="poetry")


def read_pdm_lock(lock: Table, target: Target) -> Listing:
    """Return the packages of all the groups that are locked. Only with `static_urls` is a package's index known."""
    tables = [table for table in lock["package"] if target.applies(table.get("marker"))]
    if target.markers is not None:
        releases = {(table["name"], table.get("version")) for table in tables}
        if len(dict(releases)) < len(releases):  # a package has several versions
            tables = [table for table in tables if _allows(table.get("requires_python"), target)]
        if "inherit_metadata" not in lock["metadata"].get("strategy", ()):
            tables = _follow(tables, _list_roots(tables, target), target)
    allowed = [each.get("requires_python") or "*" for each in lock["metadata"].get("targets", ())]
    return Listing(list(map(_read_pdm_package, tables)), requires_python=" || ".join(allowed) or None, tool="pdm")


def allows_python(constraint: str | None, python: str) -> bool:
    """Return whether a range, as any of the tools writes it, has a Python, or for a series any release of it."""
    if not constraint:
        return True
    from poetry.core.constraints.version import Version, parse_constraint  # slow to import, and only a lock needs it

    with suppress(ValueError):
        wanted = parse_constraint(f"{python}.*") if python.count(".") == 1 else Version.parse(python)
        return parse_constraint(constraint).allows_any(wanted)
    return True


def _allows(constraint: str | None, target: Target) -> bool:
    return allows_python(constraint, (target.markers or {})["python_full_version"])


def convert_requirements(table: Table) -> list[str]:
    """Return Poetry's dependencies as requirements (PEP 508), without their paths and URLs. Raise ValueError."""
    from poetry.core.factory import Factory

    lines = []
    for name, value in table.items():
        for each in value if isinstance(value, list) else [value]:
            given = each if isinstance(each, dict) else {"version": each}
            keys = {key: given[key] for key in given.keys() & {"version", "extras", "python", "platform", "markers"}}
            try:
                line = Factory.create_dependency(name, {"version": "*"} | keys).to_pep_508()
            except Exception as error:  # its parsers have no common type of error
                raise ValueError(f"poetry-core rejects the requirement of {name}: {one_line(str(error))}") from None
            lines.append(re.sub(r" \([^)]*\|\|[^)]*\)", "", line))  # no standard range can say "or"
    return lines


def _list_roots(tables: list[Table], target: Target) -> list[str]:
    """Return what the project requires. It is not in the lock, so any package that no other requires counts too."""
    poetry = target.read_setting("tool", "poetry") or {}
    own = [poetry.get("dependencies", {}), poetry.get("dev-dependencies", {})]
    own += [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    roots = [line for table in own for line in convert_requirements(table)]
    roots += target.read_setting("project", "dependencies") or []
    for path in (("project", "optional-dependencies"), ("dependency-groups",), ("tool", "pdm", "dev-dependencies")):
        for lines in (target.read_setting(*path) or {}).values():
            roots += [line for line in lines if isinstance(line, str)]
    named = set(map(canonical_name, roots))
    for table in tables:
        # PDM has a table for each extra of a package, which requires the package itself.
        named |= set(map(canonical_name, table.get("dependencies", ()))) - {canonical_name(table["name"])}
    return roots + [table["name"] for table in tables if canonical_name(table["name"]) not in named]


def _follow(tables: list[Table], roots: Iterable[str], target: Target) -> list[Table]:
    """Return the packages that some requirements lead to on the target."""
    by_name = group_by(tables, lambda table: canonical_name(table["name"]))
    found: set[int] = set()
    pending = list(roots)
    for line in pending:
        with suppress(ValueError):  # an editable project is no requirement, and is a root anyway
            requirement = Requirement(line)
            marker = str(requirement.marker or "")
            if not target.applies(marker, tuple(re.findall(r'extra == "([^"]+)"', marker))):
                continue
            choices = by_name.get(canonical_name(requirement.name), [])
            fitting = [each for each in choices if requirement.specifier.contains(each.get("version", "0"), True)]
            for table in fitting or choices:
                pending += [] if id(table) in found else table.get("dependencies", [])
                found.add(id(table))
    return [table for table in tables if id(table) in found]


def _read_poetry_package(table: Table) -> ListedPackage:
    source = table.get("source", {})
    location = source.get("url") if source.get("type") in ("directory", "file", "url") else None
    if source.get("type") == "git":
        commit = source.get("resolved_reference") or source["reference"]
        location = write_vcs_url("git", source["url"], commit, source.get("subdirectory"))
    return make_package(table["name"], table["version"], location, table.get("develop", False), source.get("url", PYPI))


def _read_pdm_package(table: Table) -> ListedPackage:
    location = table.get("path") or table.get("url")
    for system in {"git", "hg", "svn", "bzr"} & table.keys():
        commit = table.get("revision") or table.get("ref") or "HEAD"
        location = write_vcs_url(system, table[system], commit, table.get("subdirectory"))
    location = location and re.sub(r"^file:///(?:\$\{PROJECT_ROOT\}|\{root:uri\})/", "", location)
    index = find_host(file.get("url") for file in table.get("files", ()))
    return make_package(table["name"], table.get("version"), location, table.get("editable", False), index)
