"""Read what a project declares, from its files. Nothing is built or run."""

import ast
import configparser
import email
import re
import tomllib
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import decode_text
from envdoctor.util.package_names import canonical_name


class Project(Struct):
    """A project's declarations. Extras and groups have canonical names."""

    name: str = ""
    requires_python: str = ""
    classifiers: list[str] = []
    dependencies: list[str] = []
    extras: dict[str, list[str]] = {}
    groups: dict[str, list[str]] = {}


def read_metadata(folder: Path) -> Project:
    """Return each field from the first file that has it. A source archive's PKG-INFO has what the build computed."""
    readers = {
        "pyproject.toml": _read_pyproject,
        "setup.cfg": _read_setup_cfg,
        "setup.py": _read_setup_py,
        "PKG-INFO": _read_pkg_info,
    }
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise EnvdoctorError(
            f'"{folder}" has no pyproject.toml or setup.py. Name a project\'s folder, or a repro file.'
        )
    merged = Project()
    requirements_file = None
    for name, read in readers.items():
        if not (folder / name).is_file():
            continue
        try:
            text = decode_text((folder / name).read_bytes())
            found = read(text)
        except (ValueError, TypeError, AttributeError, LookupError, configparser.Error, ExceptionGroup) as error:
            raise EnvdoctorError(f"Cannot read {folder / name}: {error}") from None
        for field in Project.__struct_fields__:
            setattr(merged, field, getattr(merged, field) or getattr(found, field))
        if name != "PKG-INFO" and re.search(r"""["' ]requirements\.txt""", text):
            requirements_file = folder / "requirements.txt"
    if not merged.dependencies and requirements_file and requirements_file.is_file():
        merged.dependencies = _as_list(decode_text(requirements_file.read_bytes()))
    return merged


def _build_metadata(
    name: Any, python: Any, classifiers: Any, dependencies: Any, extras: Any, groups: dict[str, Any]
) -> Project:
    def read_table(table: dict[str, Any]) -> dict[str, list[str]]:
        return {canonical_name(key): _as_list(items) for key, items in table.items() if items}

    lists = _as_list(classifiers), _as_list(dependencies)
    return Project(str(name or ""), str(python or ""), *lists, read_table(extras or {}), read_table(groups))


def _as_list(value: Any) -> list[str]:
    """Return a list, or the lines of a text, without blanks and comments."""
    items = value.splitlines() if isinstance(value, str) else value or ()
    return [item.strip() for item in items if item.strip() and not item.strip().startswith("#")]


def _read_pyproject(text: str) -> Project:
    from packaging.dependency_groups import resolve_dependency_groups

    document = tomllib.loads(text)
    project, tables = document.get("project", {}), document.get("dependency-groups", {})
    poetry = document.get("tool", {}).get("poetry", {})
    # Poetry has its own syntax for versions, so only the names are taken from it.
    groups = {name: list(group.get("dependencies", ())) for name, group in poetry.get("group", {}).items()}
    groups.setdefault("dev", list(poetry.get("dev-dependencies", ())))
    groups |= {name: list(resolve_dependency_groups(tables, name)) for name in tables}
    python = poetry.get("dependencies", {}).get("python", "").replace("^", ">=")
    return _build_metadata(
        project.get("name") or poetry.get("name"),
        project.get("requires-python") or (python if python.startswith(">") else ""),
        project.get("classifiers") or poetry.get("classifiers"),
        project.get("dependencies") or list(poetry.get("dependencies", ())),
        project.get("optional-dependencies"),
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
    return _from_setuptools(keys)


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
    return _build_metadata(
        keys.get("name"),
        keys.get("python_requires"),
        keys.get("classifiers"),
        keys.get("install_requires"),
        keys.get("extras_require"),
        {"test": keys.get("tests_require")},
    )


def _read_pkg_info(text: str) -> Project:
    headers = email.message_from_string(text)
    required = [line for line in headers.get_all("Requires-Dist", ()) if "extra ==" not in line]
    return _build_metadata(headers["Name"], headers["Requires-Python"], headers.get_all("Classifier"), required, {}, {})
