"""Read a listing or a lock file. Its form is found from its content, because it may come from a pipe."""

import json
import re
import tomllib
from typing import Any

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.listings import locks, poetry_lock
from envdoctor.packages.listings.lines import read_environment_file, read_lines
from envdoctor.packages.listings.model import ListedPackage, Listing, Target, make_conda_package, make_package
from envdoctor.util.text import one_line, strip_control_codes

_TOML_LOCK = re.compile(r"^ *\[\[packages?\]\]", re.MULTILINE)
_JSON_START = re.compile(r'^ *(?:\[\s*\{|\{\s*")', re.MULTILINE)
_PACKAGE = re.compile(r"\w[\w.+-]* \w[\w.+!-]*", re.ASCII)
_CONDA_LOCK = re.compile(r"^version: \d+ *$(?s:.*?)^(?:environments|package):", re.MULTILINE)
_NPM = re.compile(
    r'"lockfileVersion"|^lockfileVersion:|^# yarn lockfile|^__metadata:|"(?:dev|peer)Dependencies"', re.MULTILINE
)
_EVERY_PLATFORM = Target()
_CONDA_EXPORT = re.compile(r"^dependencies: *(?:\[|#|$)", re.MULTILINE)


def read_listing(text: str, target: Target = _EVERY_PLATFORM) -> Listing:
    """Return the packages that a listing gives for one Python and platform, or for all of them."""
    text = remove_code_fences(strip_control_codes(text)).replace("\xa0", " ").expandtabs()
    if _NPM.search(text):
        raise EnvdoctorError("npm is not supported. Only Python and conda packages can be compared.")
    try:
        listing = _read_document(text, target) or read_lines(text, target)
        for package in listing.packages:
            # Only an editable project can lack a name.
            if not (package.editable or _PACKAGE.fullmatch(f"{package.name} {package.version or 0}")):
                raise ValueError(f'"{package.name} {package.version}" is not a package and a version')
        return listing
    except KeyError as error:
        raise EnvdoctorError(f"It is not a complete listing or lock file: {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise EnvdoctorError(f"It is not a valid listing or lock file: {one_line(str(error))}") from None


def remove_code_fences(text: str) -> str:
    """Remove the Markdown fences around a file that was copied from a bug report."""
    return re.sub(r"^ *```\w*\s*$", "", text, flags=re.MULTILINE)


def _read_document(text: str, target: Target) -> Listing | None:
    if _TOML_LOCK.search(text):
        lock = tomllib.loads(text)
        if "packages" in lock:
            return locks.read_pylock(lock, target)
        if "lock_version" in lock.get("metadata", ()):
            return poetry_lock.read_pdm_lock(lock, target)
        if "metadata" in lock or "python-versions" in lock["package"][0]:
            return poetry_lock.read_poetry_lock(lock, target)
        return locks.read_uv_lock(text, lock, target)
    if _CONDA_LOCK.search(text):
        return locks.read_conda_lock(text, target)
    start = _JSON_START.search(text)
    if start:
        # pip prints its warnings before and after the JSON.
        document, _ = json.JSONDecoder().raw_decode(text[start.start() :].lstrip())
        if "_meta" in document:
            return locks.read_pipfile_lock(document, target)
        rows = document if isinstance(document, list) else document.get("packages", [])  # as micromamba has them
        return Listing([_read_json_row(row) for row in rows], hides_sources=True)
    if _CONDA_EXPORT.search(text):
        return read_environment_file(text, target)
    return None


def _read_json_row(row: dict[str, Any]) -> ListedPackage:
    if "build_string" in row:
        return make_conda_package(row["name"], str(row["version"]), row["build_string"], row.get("channel"))
    folder = row.get("editable_project_location")
    return make_package(row["name"], str(row["version"]), folder, editable=bool(folder))
