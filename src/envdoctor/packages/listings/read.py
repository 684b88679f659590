"""Read a listing or a lock file. Its form is found from its content, because it may come from a pipe."""

import json
import re
import tomllib
from contextlib import suppress
from typing import Any

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.listings import locks
from envdoctor.packages.listings.lines import make_conda_package, read_conda_pin, read_lines
from envdoctor.packages.listings.model import ListedPackage, Listing, MarkerValues
from envdoctor.packages.listings.patterns import match_versions
from envdoctor.util.package_names import canonical_name
from envdoctor.util.text import one_line, strip_control_codes

_TOML_LOCK = re.compile(r"^ *\[\[packages?\]\]", re.MULTILINE)
_JSON_START = re.compile(r'^ *(?:\[\s*\{|\{\s*")', re.MULTILINE)
_PACKAGE = re.compile(r"\w[\w.+-]* \w[\w.+!-]*", re.ASCII)
_CONDA_EXPORT = re.compile(r"^dependencies: *(?:\[|#|$)", re.MULTILINE)


def read_listing(text: str, values: MarkerValues = None) -> Listing:
    """Return the packages that a listing gives for one Python and platform, or for all of them."""
    text = remove_code_fences(strip_control_codes(text)).replace("\xa0", " ").expandtabs()
    try:
        listing = _read_document(text, values) or read_lines(text, values)
        for package in listing.packages:
            # Only an editable project can lack a name.
            if not (package.editable or _PACKAGE.fullmatch(f"{package.name} {package.version or 0}")):
                raise ValueError(f'"{package.name} {package.version}" is not a package and a version')
        return listing
    except KeyError as error:
        raise EnvdoctorError(f"It is not a complete listing or lock file: {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise EnvdoctorError(f"It is not a valid listing or lock file: {one_line(str(error))}") from None


def find_versions(text: str) -> dict[str, list[str]]:
    """Return the versions that any text gives for each package. It may have prose, or only a part of a listing."""
    found = list(match_versions(text))
    # The patterns know only the layout that the tools write. A whole lock file is read in any layout.
    if _TOML_LOCK.search(text) or _JSON_START.match(text):
        with suppress(EnvdoctorError):
            found += [(package.name, package.version) for package in read_listing(text).packages if package.version]
    versions: dict[str, list[str]] = {}
    for name, version in dict.fromkeys((canonical_name(name), version) for name, version in found):
        versions.setdefault(name, []).append(version)
    return versions


def remove_code_fences(text: str) -> str:
    """Remove the Markdown fences around a file that was copied from a bug report."""
    return re.sub(r"^ *```\w*\s*$", "", text, flags=re.MULTILINE)


def _read_document(text: str, values: MarkerValues) -> Listing | None:
    if _TOML_LOCK.search(text):
        lock = tomllib.loads(text)
        if "packages" in lock:
            return locks.read_pylock(lock, values)
        if "lock_version" in lock.get("metadata", ()):
            return locks.read_pdm_lock(lock, values)
        if "metadata" in lock or "python-versions" in lock["package"][0]:
            return locks.read_poetry_lock(lock, values)
        return locks.read_uv_lock(lock, values)
    start = _JSON_START.search(text)
    if start:
        # pip prints its warnings before and after the JSON.
        document, _ = json.JSONDecoder().raw_decode(text[start.start() :].lstrip())
        if "_meta" in document:
            return locks.read_pipfile_lock(document, values)
        rows = document if isinstance(document, list) else document.get("packages", [])  # as micromamba has them
        return Listing([_read_json_row(row) for row in rows], hides_sources=True)
    if _CONDA_EXPORT.search(text):
        return _read_conda_export(text, values)
    return None


def _read_json_row(row: dict[str, Any]) -> ListedPackage:
    if "build_string" in row:
        return make_conda_package(row["name"], str(row["version"]), row["build_string"], row.get("channel"))
    folder = row.get("editable_project_location")
    return ListedPackage("pip", canonical_name(row["name"]), str(row["version"]), folder, editable=bool(folder))


def _read_conda_export(text: str, values: MarkerValues) -> Listing:
    import yaml

    try:
        dependencies = yaml.load(text, yaml.BaseLoader)["dependencies"]
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    listing = Listing([], hides_sources=True)
    for item in dependencies:
        if isinstance(item, dict):
            pip = read_lines("\n".join(item["pip"]), values)
            listing.packages.extend(pip.packages)
            listing.unpinned.extend(pip.unpinned)
            continue
        package = read_conda_pin(item)
        if package:
            listing.packages.append(package)
        else:
            listing.unpinned.append(item)
    return listing
