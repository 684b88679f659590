"""Read what a project declares, from its files. Nothing is built or run."""

import ast
import configparser
import tomllib
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name

_FIELDS = {"requires-python", "classifiers", "dependencies", "optional-dependencies"}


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

    from envdoctor.packages.listings.poetry_lock import convert_requirements as convert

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
