"""Read lock files. uv and rattler read their own.

Older locks of Poetry and PDM have markers only on the dependencies, so those are followed.
"""

import json
import platform
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace
from packaging.requirements import Requirement
from uv import find_uv_bin

from envdoctor.packages.listings.model import ListedPackage, Listing, Table, Target, make_conda_package, make_package
from envdoctor.packages.pip.settings import PYPI
from envdoctor.packages.programs import run_program
from envdoctor.util.grouping import group_by
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import one_line

# An extra or a group, by its kind and its name.
Part = tuple[str, str]


def read_pylock(data: Table, target: Target) -> Listing:
    """Read pylock.toml (PEP 751), with all its groups and extras."""
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise ValueError(str(error)) from None
    packages = []
    for package in lock.packages:
        if not target.applies(str(package.marker or "")):
            continue
        location = None
        if package.vcs:
            vcs = package.vcs
            location = write_vcs_url(vcs.type, vcs.url or vcs.path or "", vcs.commit_id, vcs.subdirectory)
        elif package.directory:
            location = package.directory.path
        elif package.archive:
            location = package.archive.url or package.archive.path
            if package.archive.subdirectory:
                location = f"{location}#subdirectory={package.archive.subdirectory}"
        editable = bool(package.directory and package.directory.editable)
        files = [*(package.wheels or ()), *([package.sdist] if package.sdist else ())]
        index = package.index or find_host(file.url for file in files)
        if not index and files:
            location = files[0].path
        packages.append(make_package(package.name, str(package.version or ""), location, editable, index))
    return Listing(packages, requires_python=str(lock.requires_python or "") or None)


def read_pipfile_lock(lock: Table, target: Target) -> Listing:
    """Read Pipfile.lock. Its sections are installed in order, so a later one replaces a package of an earlier one."""
    packages = {}
    indexes = {source.get("name"): source["url"] for source in lock["_meta"].get("sources", ())}
    for section, tables in lock.items():
        if section == "_meta":
            continue
        for name, table in tables.items():
            if not target.applies(table.get("markers")):
                continue
            location = table.get("path") or table.get("file")
            if "git" in table:
                location = write_vcs_url("git", table["git"], table["ref"], table.get("subdirectory"))
            version = table.get("version", "").lstrip("=")
            index = indexes.get(table.get("index")) or next(iter(indexes.values()), None)
            packages[name, version if target.markers is None else ""] = make_package(
                name, version, location, table.get("editable", False), index
            )
    requires = lock["_meta"].get("requires", {})
    python = requires.get("python_full_version") or requires.get("python_version")
    return Listing(list(packages.values()), python=python, tool="pipenv")


def write_vcs_url(system: str, url: str, commit: str, subdirectory: str | None) -> str:
    """Return pip's URL of a commit."""
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url.removeprefix(f"{system}+"))  # git@host:path
    address = f"{system}+{url}@{commit}"
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def find_host(urls: Iterable[str | None]) -> str | None:
    """Return the server of a package's files, which is all that they say of its index."""
    for url in filter(None, urls):
        parts = urlsplit(url)
        return PYPI if parts.hostname == "files.pythonhosted.org" else f"{parts.scheme}://{parts.netloc}"
    return None


def read_uv_lock(text: str, lock: Table, target: Target) -> Listing:
    """Return the packages for a target. With no markers, or for a script's lock, return all of them."""
    members = lock.get("manifest", {}).get("members", [])
    projects = [table for table in lock["package"] if table["name"] in members or _is_root(table)]
    if target.markers is None or not projects:
        tables = [table for table in lock["package"] if "virtual" not in table.get("source", {})]
        fitting = [table for table in tables if any(map(target.applies, table.get("resolution-markers", [None])))]
        listing = Listing(list(map(_read_uv_package, fitting)))
    else:
        listing = read_pylock(tomllib.loads(_export_uv_lock(text, lock, projects, target)), target)
    return replace(listing, requires_python=lock.get("requires-python"), tool="uv")


def _read_uv_package(table: Table) -> ListedPackage:
    source = table.get("source", {})
    location = next((source[key] for key in ("editable", "directory", "path", "url") if key in source), None)
    if "git" in source:
        url, _, commit = source["git"].partition("#")
        url, _, query = url.partition("?")
        location = write_vcs_url("git", url, commit, dict(parse_qsl(query)).get("subdirectory"))
    return make_package(table["name"], table.get("version"), location, "editable" in source, source.get("registry"))


def _is_root(table: Table) -> bool:
    source = table.get("source", {})
    return "." in (source.get("editable"), source.get("virtual"))


def _export_uv_lock(text: str, lock: Table, projects: list[Table], target: Target) -> str:
    """Return the lock as pylock.toml. Its own pyproject.toml may not be here, so uv gets one with only the names."""
    used = [table for table in projects if "editable" not in table["source"] or target.may_have(table["name"])]
    parts = _choose_parts(lock, used or projects, target)
    root = next((table["name"] for table in projects if _is_root(table)), None)
    lines = ["[project]", f"name = {json.dumps(root)}", 'version = "0"'] if root else []
    lines += ["[tool.uv.workspace]", "members = []", "[dependency-groups]"]
    lines += [f"{json.dumps(name)} = []" for kind, name in parts if kind == "group"]
    options = [f"--{kind}={name}" for kind, name in parts]
    options += [f"--package={table['name']}" for table in projects if table in used or _is_root(table) or not used]
    command = [find_uv_bin(), "export", "--format=pylock.toml", "--frozen", "--offline", "--no-config", "--no-cache"]
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        Path(folder, "uv.lock").write_text(text, encoding="utf-8")
        Path(folder, "pyproject.toml").write_text("\n".join(lines), encoding="utf-8")
        done = run_program([*command, "--no-default-groups", *options], 60, "", name="uv", cwd=folder, env={})
    if done.returncode:
        raise ValueError(f"uv says: {done.stderr.removeprefix('error: ')[:400]}")
    return done.stdout


def _choose_parts(lock: Table, projects: list[Table], target: Target) -> list[Part]:
    """Return the default groups, and the other parts that are installed. With no environment, any may be."""
    default = target.read_setting("tool", "uv", "default-groups")
    default = ["dev"] if default is None else default
    conflicts = [
        {(kind, item[kind]) for item in items for kind in ("extra", "group") if kind in item}
        for items in lock.get("conflicts", ())
    ]
    parts = list(_list_parts(lock, projects))
    chosen = [part for part, _ in parts if part[0] == "group" and (default == "all" or part[1] in default)]
    # Rivals, such as PyTorch's builds, have the same names. The likeliest goes first.
    for part, requirements in sorted(parts, key=lambda each: -_count_alike(each[1], target)):
        rivals = [other for conflict in conflicts if part in conflict for other in conflict]
        names = {each["name"] for each in requirements if rivals or target.applies(each.get("marker"))}
        # The environment may lack a package, or be from before the lock.
        is_in_use = 2 * sum(map(target.may_have, names)) >= len(names)
        if is_in_use and not (rivals and (target.installed is None or set(rivals) & set(chosen))):
            chosen.append(part)
    return list(dict.fromkeys(chosen))


def _count_alike(requirements: list[Table], target: Target) -> int:
    """Count the installed packages that have the version, or after an upgrade its label, such as +cpu."""
    pairs = [(each.get("version", ""), (target.installed or {}).get(each["name"])) for each in requirements]
    return sum((own == other) + (own.partition("+")[2] == other.partition("+")[2]) for own, other in pairs if other)


def _list_parts(lock: Table, projects: list[Table]) -> Iterator[tuple[Part, list[Table]]]:
    """Yield each extra and each group, with its direct requirements."""
    groups = [lock.get("manifest", {}).get("dependency-groups", {})]
    for table in projects:
        yield from ((("extra", name), each) for name, each in table.get("optional-dependencies", {}).items())
        groups.append(table.get("dev-dependencies", {}))
    yield from ((("group", name), each) for table in groups for name, each in table.items())


def read_conda_lock(text: str, target: Target) -> Listing:
    """Return one environment of a lock on the target's platform, or with no markers all that the lock has."""
    import rattler

    with NamedTemporaryFile("w", encoding="utf-8", prefix="envdoctor-") as file:
        print(text, file=file, flush=True)
        try:
            lock = rattler.LockFile.from_path(file.name)  # type: ignore[arg-type]
        except Exception as error:  # rattler's errors have no common class
            raise ValueError(str(error)) from None
    environments = dict(lock.environments())
    subdir = target.markers and _name_subdir(target.markers)
    names = [target.environment if target.environment in environments else "default"] if subdir else environments
    listing = Listing([], tool="pixi" if "environments:" in text else None)
    for environment in map(environments.__getitem__, names):
        platforms = [each for each in environment.platforms() if subdir in (None, str(each.subdir))]
        if not platforms:
            raise ValueError(f"it has no packages for {subdir}")
        for package in (each for one in platforms[: 1 if subdir else None] for each in environment.packages(one) or ()):
            place = str(package.location)
            if isinstance(package, rattler.PypiLockedPackage):
                is_release = place.startswith("http") and place.endswith((".whl", ".tar.gz", ".zip"))
                source = None if is_release else re.sub(r"\?[^#]*#", "@", place.removeprefix("direct+"))
                is_project = bool(source) and "://" not in place and not place.endswith(".whl")
                listed = make_package(
                    package.name, None if is_project else package.version, source, is_project, find_host([place])
                )
                listing.packages.append(listed)
            elif file_name := re.fullmatch(r"(.*)/[^/]+-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)", place):
                version = str(package.version)  # type: ignore[attr-defined]
                listing.packages.append(make_conda_package(package.name, version, file_name[3], file_name[1]))
    return listing


def _name_subdir(markers: dict[str, str]) -> str:
    system = {"darwin": "osx", "win32": "win"}.get(markers.get("sys_platform", sys.platform), "linux")
    machine = markers.get("platform_machine") or platform.machine()
    return f"{system}-{'64' if machine == 'x86_64' else machine}"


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
