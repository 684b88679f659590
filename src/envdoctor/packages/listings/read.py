"""Read a listing or a lock file. Its form is found from its content, because it may come from a pipe.

The listings with one package a line are pip freeze, pip list, install logs, conda list and environment.yml.
"""

import json
import re
import tomllib
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.listings import locks
from envdoctor.packages.listings.model import ListedPackage, Listing, Target, make_conda_package, make_package
from envdoctor.packages.pip.settings import PYPI
from envdoctor.util.package_syntax import canonical_name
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
_ROW = re.compile(r"(\w[\w.+-]*) +\(?(\d[\w.+!]*)\)?(?: +(.+))?")
_DESCRIBED_ROW = re.compile(r"(?m)^(\w[\w.-]*) +(\(!\) )?(\d[\w.+!]*)(?: [0-9a-f]{7}\b| [./]\S*)?(?: +(\S.*))? *$")
_BUILT = re.compile(r"[+~] ([\w.-]+)==(\S+) \(from (\S+)\)")
_ALREADY_INSTALLED = re.compile(
    r"(?m)\bRequirement already satisfied: (\w[\w.-]*)[^\w.\n-].{0,1000} \((\d[\w.+!~:-]*)\)$"
)
_JUST_INSTALLED = re.compile(r"(?m) (\w[\w.+-]{0,99})-(\d[\w.+!]*)(?= |$)")
_CONDA_URL = re.compile(r"\w{4,5}://\S{1,400}/(\w[\w.+-]{0,99})-(\d[\w.+!]*)-([\w.+]+)\.(?:conda|tar\.bz2)(?:#\S+)?")
_CONDA_COLUMNS = re.compile(r"([\w.+]*\d[\w.+]*|<pip>|\w+(?= ))(?: +(\S+))?")
_CONDA_PIN = re.compile(r"(?:(\S+)::)?(\w[\w.+-]*)==?(\d[\w.+!]*)(?:=([\w.+]+))?")
_EDITABLE = re.compile(r"(?:-e|--editable)[ =]+(.+)")
_INCLUDE = re.compile(r"-r|--requirement")
_INDEX_OPTION = re.compile(
    r"""(?<!\S)(-[if]|--(?:(?:extra-)?index-url|(?:default-)?index|find-links|no-index))[ =]*["']?([^\s"'-][^\s"']*)?"""
)
# pip freeze names an editable project in the comment above it.
_EDITABLE_COMMENT = re.compile(r"# Editable .*\(([\w.-]+)==(\S+)\)")
_FOLDER = re.compile(r"[/~.]|[A-Za-z]:\\")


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
            return locks.read_pdm_lock(lock, target)
        if "metadata" in lock or "python-versions" in lock["package"][0]:
            return locks.read_poetry_lock(lock, target)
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


def read_lines(text: str, target: Target) -> Listing:
    """Read a listing. Lines that are not about a package, such as headers, prompts and warnings, are skipped."""
    installed = _ALREADY_INSTALLED.findall(text)
    installed += _JUST_INSTALLED.findall("\n".join(re.findall(r"\bSuccessfully installed .+", text)))
    if installed:
        # A later install replaces an earlier one.
        versions = {canonical_name(name): version for name, version in installed}
        looked_in = re.findall(r"https?://[^\s,]+", " ".join(re.findall(r"Looking in indexes: (.*)", text)))
        packages = [ListedPackage("pip", name, version, indexes=(*looked_in,)) for name, version in versions.items()]
        return Listing(packages, hides_sources=True)
    listing = Listing([])
    is_conda_list = bool(re.search(r"^#? +Name +Version +Build", text, re.MULTILINE))
    text = _drop_descriptions(text)
    previous = ""
    options = []
    for whole_line in re.sub(r"\\ *\n", " ", text).splitlines():
        line = re.split(r"(?:^| )(?:#|--hash\b)", whole_line, maxsplit=1)[0].strip()
        row = _read_row(line, is_conda_list)
        package = _read_editable(line, previous) or _read_built(line) or row
        if package is None and "==" not in line and "=" in line:
            package = row = _read_conda_pin(line)
        if package:
            listing.packages.append(package)
        elif line.startswith("-") and not _INCLUDE.match(line):
            options += _INDEX_OPTION.findall(line)
        elif line:
            _add_requirement(listing, line.removeprefix("+ "), target)
        listing = replace(listing, hides_sources=listing.hides_sources or bool(row))
        previous = whole_line.strip()
    indexes = _list_indexes(options)
    packages = [
        each if each.source or each.kind != "pip" else replace(each, indexes=indexes) for each in listing.packages
    ]
    return replace(listing, packages=packages)


def _drop_descriptions(text: str) -> str:
    """Turn the table of `poetry show` into that of `pip list`. It marks what is not installed with (!)."""
    rows = list(_DESCRIBED_ROW.finditer(text))
    # Unlike prose, it has its versions and its descriptions in columns.
    columns = {(row.start(3) - row.start(), row.start(4) - row.start()) for row in rows if row[4]}
    if len(columns) != 1 or len(rows) < 2 or not any(re.search(r"[a-z]+ [a-z]+", row[4] or "") for row in rows):
        return text
    return "\n".join(f"{row[1]} {row[3]}" for row in rows if not row[2])


def _read_built(line: str) -> ListedPackage | None:
    """Read a line of uv's log for a package from a folder or a URL."""
    built = _BUILT.fullmatch(line)
    if not built:
        return None
    is_project = built[3].startswith("file:") and not built[3].endswith((".whl", ".tar.gz", ".zip"))
    return make_package(built[1], built[2], built[3], editable=is_project)


def _list_indexes(options: list[tuple[str, str]]) -> tuple[str, ...]:
    """Return the places in which pip looks for the packages of a file with these options."""
    if not options:
        return ()
    flags = {flag for flag, _ in options}
    default = [] if flags & {"-i", "--index-url", "--default-index", "--no-index"} else [PYPI]
    return (*(value for _, value in options if value), *default)


def read_environment_file(text: str, target: Target) -> Listing:
    """Read what `conda env export` or a person wrote. To conda, `numpy=1.26` is any 1.26.x."""
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    channels = [each for each in document.get("channels") or () if each != "nodefaults"]
    listing = Listing([], hides_sources=True, channels=channels)
    for item in document["dependencies"]:
        if isinstance(item, dict):
            pip = read_lines("\n".join(item["pip"]), target)
            listing.packages.extend(pip.packages)
            listing.unpinned.extend(pip.unpinned)
        elif package := _read_conda_pin(re.sub(r" *(=+) *", r"\1", item).removesuffix(".*")):
            listing.packages.append(
                replace(package, is_series=item.endswith(".*") or not (package.build or "==" in item))
            )
        elif item != "pip":  # conda asks for it beside any pip section
            listing.unpinned.append(item)
    return listing


def _read_conda_pin(line: str) -> ListedPackage | None:
    """Read `name=version` or `name=version=build`."""
    pin = _CONDA_PIN.fullmatch(line)
    return make_conda_package(pin[2], pin[3], pin[4], pin[1]) if pin else None


def _read_editable(line: str, previous: str) -> ListedPackage | None:
    editable = _EDITABLE.fullmatch(line)
    if not editable:
        return None
    source = editable[1]
    comment = _EDITABLE_COMMENT.match(previous)
    if comment:
        return make_package(comment[1], comment[2], source, editable=True)
    egg = re.search(r"[#&]egg=([\w.-]+)", source)
    return make_package(egg[1] if egg else "", None, source, editable=True)


def _read_row(line: str, is_conda_list: bool) -> ListedPackage | None:
    url = _CONDA_URL.fullmatch(unquote(line))
    if url:
        return make_conda_package(url[1], url[2], url[3], line.rsplit("/", 2)[0])
    row = _ROW.fullmatch(line)
    if not row:
        return None
    name, version, rest = row.groups()
    if rest and is_conda_list:
        return make_conda_package(name, version, *rest.split()[:2])
    # pip list has a column for the build number of a wheel, if any wheel has one.
    if rest is None or (rest.isdigit() and rest != "0"):
        return make_package(name, version)
    if _FOLDER.match(rest):
        if re.search(r"(?:site|dist)-packages", rest):  # the Location column of --verbose
            return make_package(name, version)
        return make_package(name, version, rest, editable=True)
    columns = _CONDA_COLUMNS.fullmatch(rest)
    return make_conda_package(name, version, columns[1], columns[2]) if columns else None


def _add_requirement(listing: Listing, line: str, target: Target) -> None:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        if _INCLUDE.match(line) or re.match(r"[\w.-]+ ?[=<>~]=|[\w+]+://|\.{1,2}(?:/|$)", line):
            listing.unpinned.append(line)
        return
    if not target.applies(str(requirement.marker or "")):
        return
    pins = [clause.version for clause in requirement.specifier if clause.operator in ("==", "===")]
    if requirement.url:
        wheel = re.search(r"/[^/-]+-(\d[^/-]*)-[^/]+\.whl(?:[#?]|$)", unquote(requirement.url))
        listing.packages.append(make_package(requirement.name, wheel and wheel[1], requirement.url))
    elif len(pins) == 1 and "*" not in pins[0]:
        listing.packages.append(make_package(requirement.name, pins[0]))
    else:
        listing.unpinned.append(line)
