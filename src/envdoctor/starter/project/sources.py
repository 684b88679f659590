"""Read where a project's dependencies come from, if that is not the default index."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.pip.settings import PYPI, is_pypi
from envdoctor.privacy.redaction import clean_urls
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name, read_project_name

Table = dict[str, Any]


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
        _read_poetry(document, sources)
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


def _read_poetry(document: Table, sources: Sources) -> None:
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
