"""Read uv.lock. uv itself says which packages a sync would install."""

import json
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.packages.listings.locks import make_package, read_pylock, write_vcs_url
from envdoctor.packages.listings.model import ListedPackage, Listing, Table, Target
from envdoctor.util.programs import run_program

# An extra or a group, by its kind and its name.
Part = tuple[str, str]


def read_uv_lock(text: str, lock: Table, target: Target) -> Listing:
    """Return the packages for a target. With no markers, or for a script's lock, return all of them."""
    members = lock.get("manifest", {}).get("members", [])
    projects = [table for table in lock["package"] if table["name"] in members or _is_root(table)]
    if target.markers is None or not projects:
        tables = [table for table in lock["package"] if "virtual" not in table.get("source", {})]
        fitting = [table for table in tables if any(map(target.applies, table.get("resolution-markers", [None])))]
        listing = Listing(list(map(_read_table, fitting)))
    else:
        listing = read_pylock(tomllib.loads(_export(text, lock, projects, target)), target)
    return replace(listing, requires_python=lock.get("requires-python"), tool="uv")


def _read_table(table: Table) -> ListedPackage:
    source = table.get("source", {})
    location = next((source[key] for key in ("editable", "directory", "path", "url") if key in source), None)
    if "git" in source:
        url, _, commit = source["git"].partition("#")
        location = write_vcs_url(
            "git", url.partition("?")[0], commit, dict(parse_qsl(urlsplit(url).query)).get("subdirectory")
        )
    return make_package(table["name"], table.get("version"), location, "editable" in source, source.get("registry"))


def _is_root(table: Table) -> bool:
    source = table.get("source", {})
    return "." in (source.get("editable"), source.get("virtual"))


def _export(text: str, lock: Table, projects: list[Table], target: Target) -> str:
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
