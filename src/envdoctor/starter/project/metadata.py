"""Read what a project declares, and where its dependencies come from. Nothing is built or run."""

import ast
import configparser
import os
import re
import tomllib
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.pip.settings import PYPI, is_pypi
from envdoctor.privacy.redaction import clean_urls
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name, read_project_name

_FIELDS = {"requires-python", "classifiers", "dependencies", "optional-dependencies"}
Table = dict[str, Any]


class Project(Struct, rename={"dependencies": "requires_dist"}):
    """A project's declarations. Extras and groups have canonical names. It can be decoded from `build --metadata`."""

    name: str = ""
    requires_python: str = ""
    classifiers: list[str] = []
    dependencies: list[str] = []
    extras: dict[str, list[str]] = {}
    # Lists of requirements that no installed package has: dependency groups, and their like in uv, Poetry and PDM.
    groups: dict[str, list[str]] = {}
    # The groups that `uv sync` installs.
    default_groups: list[str] = []
    # Only the build backend knows the metadata for sure. The fields have what is written out in setuptools' files.
    is_computed: bool = False


def read_metadata(folder: Path) -> Project:
    """Return each field from the first file that has it."""
    readers = {"pyproject.toml": _read_pyproject, "setup.cfg": _read_setup_cfg, "setup.py": _read_setup_py}
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise EnvdoctorError(
            f'"{folder}" has no pyproject.toml or setup.py. Name a project\'s folder, or a repro file.'
        )
    parts = []
    for name, read in readers.items():
        try:
            parts += [read(decode_text((folder / name).read_bytes()))] if (folder / name).is_file() else []
        except (ValueError, TypeError, AttributeError, LookupError, configparser.Error, ExceptionGroup) as error:
            raise EnvdoctorError(f"Cannot read {folder / name}: {error}") from None
    merged, *others = parts
    is_static = bool(merged.name) and not merged.is_computed
    for part in others:
        merged.groups = part.groups | merged.groups
        for field in () if is_static else Project.__struct_fields__:
            setattr(merged, field, getattr(merged, field) or getattr(part, field))
    return merged


def _as_table(table: dict[str, Any]) -> dict[str, list[str]]:
    return {canonical_name(key): _as_list(items) for key, items in table.items() if items}


def _as_list(value: Any) -> list[str]:
    """Return a list, or the lines of a text, without blanks and comments."""
    items = value.splitlines() if isinstance(value, str) else value or ()
    return [item.strip() for item in items if item.strip() and not item.strip().startswith("#")]


def _read_pyproject(text: str) -> Project:
    from packaging.dependency_groups import resolve_dependency_groups

    document = tomllib.loads(text)
    project, tables, tools = (document.get(key, {}) for key in ("project", "dependency-groups", "tool"))
    poetry = _read_poetry(tools["poetry"]) if "poetry" in tools else Project()
    uv = tools.get("uv", {})
    groups: dict[str, list[str]] = {}
    for table in (
        {name: resolve_dependency_groups(tables, name) for name in tables},
        {"dev": uv.get("dev-dependencies")},
        tools.get("pdm", {}).get("dev-dependencies", {}),
        poetry.groups,
    ):
        for name, lines in _as_table(table).items():
            groups.setdefault(name, []).extend(line.replace("file:///${PROJECT_ROOT}", "file:.") for line in lines)
    defaults = uv.get("default-groups", ["dev"])
    is_dynamic = not _FIELDS.isdisjoint(project.get("dynamic", ())) if project else "build-system" in document
    return Project(
        str(project.get("name") or poetry.name),
        str(project.get("requires-python") or poetry.requires_python),
        _as_list(project.get("classifiers")) or poetry.classifiers,
        _as_list(project.get("dependencies")) or poetry.dependencies,
        _as_table(project.get("optional-dependencies", {})) or poetry.extras,
        groups,
        list(groups if defaults == "all" else defaults),
        is_dynamic and "poetry" not in tools,
    )


def _read_poetry(poetry: dict[str, Any]) -> Project:
    """Have poetry-core turn Poetry's constraints into standard ones."""
    from poetry.core.constraints.version import parse_constraint
    from poetry.core.version.helpers import format_python_constraint

    from envdoctor.packages.listings.locks import convert_requirements as convert

    main = dict(poetry.get("dependencies", {}))
    python = main.pop("python", "*")
    optional = {name: value for name, value in main.items() if isinstance(value, dict) and value.get("optional")}
    extras = {
        extra: convert({name: main[name] for name in main if canonical_name(name) in map(canonical_name, names)})
        for extra, names in poetry.get("extras", {}).items()
    }
    tables = poetry.get("group", {})
    own = {name: convert(group.get("dependencies", {})) for name, group in tables.items()}
    own["dev"] = own.get("dev", []) + convert(poetry.get("dev-dependencies", {}))
    groups = {
        name: [line for each in (name, *tables.get(name, {}).get("include-groups", ())) for line in own.get(each, ())]
        for name in own
    }
    return Project(
        poetry.get("name", ""),
        "" if python == "*" else format_python_constraint(parse_constraint(python)),
        _as_list(poetry.get("classifiers")),
        convert({name: value for name, value in main.items() if name not in optional}),
        _as_table(extras),
        groups,
    )


def _read_setup_cfg(text: str) -> Project:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    keys: dict[str, Any] = {}
    for section in {"metadata", "options"} & set(parser):
        keys |= {key.replace("-", "_"): value for key, value in parser[section].items() if "file:" not in value}
    if "options.extras_require" in parser:
        keys["extras_require"] = dict(parser["options.extras_require"])
    return _from_setuptools(keys) if keys else Project()


def _read_setup_py(text: str) -> Project:
    """Read the arguments of `setup()` that are literals, or names of literals."""
    keys = {}
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
        tree = ast.parse(text)
        assigned = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
                for keyword in node.keywords:
                    with suppress(ValueError):
                        value = assigned.get(ast.unparse(keyword.value), keyword.value)
                        keys[str(keyword.arg)] = ast.literal_eval(value)
    return _from_setuptools(keys)


def _from_setuptools(keys: dict[str, Any]) -> Project:
    return Project(
        name=str(keys.get("name") or ""),
        requires_python=str(keys.get("python_requires") or ""),
        dependencies=_as_list(keys.get("install_requires")),
        extras=_as_table(keys.get("extras_require") or {}),
        groups=_as_table({"test": keys.get("tests_require")}),  # no backend reports it
        is_computed=True,
    )


class Sources(Struct):
    """The indexes that a project names, as options for `pip`, and each package's own source."""

    options: list[str] = []
    # A path that starts with "./", a URL, or an option that names an index. None if it cannot be written as one.
    packages: dict[str, str | None] = {}
    # The packages whose source the project's built metadata does not tell an installer.
    untold: list[str] = []

    def list_indexes(self, name: str) -> tuple[str, ...]:
        """Return the indexes that the project allows for a package, or none if it names none."""
        own = self.packages.get(name) or ""
        if own.startswith("--index "):
            return (own.split()[1],)
        urls = [option.split()[1] for option in self.options]
        has_default = any(option.startswith("--index-url") for option in self.options)
        return (*urls, *([] if has_default or not urls else [PYPI]))


def read_sources(folder: Path) -> Sources:
    """Return what pyproject.toml says for uv, Poetry and PDM."""
    sources = Sources()
    try:
        document = read_toml(folder / "pyproject.toml")
        tools = document.get("tool", {})
        _read_uv(folder, tools.get("uv", {}), sources)
        _read_poetry_sources(document, sources)
        for index in tools.get("pdm", {}).get("source", ()):
            _add_index(sources, index.get("url"), is_default=index.get("name") == "pypi")
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise EnvdoctorError(f"Cannot read the sources in {folder / 'pyproject.toml'}: {error}") from None
    return sources


def read_toml(path: Path) -> Table:
    """Return a file's tables, or none if it is missing."""
    return tomllib.loads(decode_text(path.read_bytes())) if path.is_file() else {}


def _add_index(sources: Sources, url: str | None, *, is_default: bool) -> None:
    if url and not is_pypi(url):
        sources.options.append(f"{'--index-url' if is_default else '--index'} {clean_urls(url)}")


def _read_uv(folder: Path, own: Table, sources: Sources) -> None:
    """A member of a workspace has the sources and indexes of its root too."""
    root, settings = folder, own
    for parent in folder.parents if "workspace" not in own else ():
        with suppress(OSError, ValueError):
            table = read_toml(parent / "pyproject.toml").get("tool", {}).get("uv", {})
            if folder in _list_members(parent, table):
                root, settings = parent, table
                break
    members = {read_project_name(path): path for path in (root, *_list_members(root, settings))}
    for base, table in {root: settings, folder: own}.items():
        indexes = {index.get("name"): index["url"] for index in table.get("index", ())}
        for index in table.get("index", ()):
            if not index.get("explicit"):
                _add_index(sources, index["url"], is_default=index.get("default", False))
        _add_index(sources, table.get("index-url"), is_default=True)
        for url in table.get("extra-index-url", ()):
            _add_index(sources, url, is_default=False)
        for name, source in table.get("sources", {}).items():
            member = members.get(canonical_name(name))
            if isinstance(source, dict) and source.get("workspace") and member:
                source = {"path": str(member)}
            sources.packages[canonical_name(name)] = _write_source(source, base, folder, indexes)


def _list_members(root: Path, table: Table) -> list[Path]:
    patterns = table.get("workspace", {}).get("members", ())
    return [path for pattern in patterns if pattern != "." for path in root.glob(pattern)]


def _read_poetry_sources(document: Table, sources: Sources) -> None:
    poetry = document.get("tool", {}).get("poetry", {})
    indexes = {index["name"]: index.get("url", "") for index in poetry.get("source", ())}
    main = poetry.get("dependencies", {})
    wanted = {source.get("source") for source in main.values() if isinstance(source, dict)}
    for index in poetry.get("source", ()):
        if index.get("priority") != "explicit" or index["name"] in wanted:
            _add_index(sources, index.get("url"), is_default=False)
    groups = [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    for table in (poetry.get("dev-dependencies", {}), *groups, main):
        for name, source in table.items():
            choices = source if isinstance(source, list) else [source]
            if any(isinstance(each, dict) and each.keys() & {"path", "git", "url", "source"} for each in choices):
                sources.packages[canonical_name(name)] = _write_source(source, Path(), Path(), indexes)
                # Beside [project], Poetry builds its metadata from that table alone.
                if table is main and "dependencies" in document.get("project", {}):
                    sources.untold.append(canonical_name(name))


def _write_source(source: Any, base: Path, folder: Path, indexes: dict[str, str]) -> str | None:
    """Return one table of uv or Poetry in the form of `Sources.packages`. Its path starts at `base`."""
    if not isinstance(source, dict):
        return None  # a list, with one source for each marker
    subdirectory = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if "path" in source:
        return f"./{os.path.relpath(base / source['path'], folder)}"
    if "git" in source:
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source["git"].removeprefix("git+"))
        ref = source.get("rev") or source.get("tag") or source.get("branch")
        return clean_urls(f"git+{url}{f'@{ref}' if ref else ''}{subdirectory}")
    if "url" in source:
        return clean_urls(source["url"] + subdirectory)
    name = source.get("index") or source.get("source") or ""
    index = indexes.get(name) or (PYPI if name.lower() == "pypi" else None)
    return index and f"--index {clean_urls(index)}"
