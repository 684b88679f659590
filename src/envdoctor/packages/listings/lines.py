"""Read the listings that have one package a line: pip freeze, pip list, install logs, and conda's lists."""

import re
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement

from envdoctor.packages.listings.model import ListedPackage, Listing, MarkerValues, marker_applies
from envdoctor.packages.listings.patterns import ALREADY_INSTALLED, CONDA_URL, FLAGS, INSTALL_LOG_ITEM, INSTALL_LOG_LINE
from envdoctor.util.package_names import canonical_name

_ROW = re.compile(r"(\w[\w.+-]*) +\(?(\d[\w.+!]*)\)?(?: +(.+))?")
_CONDA_COLUMNS = re.compile(r"([\w.+]*\d[\w.+]*|<pip>|\w+(?= ))(?: +(\S+))?")
_CONDA_PIN = re.compile(r"(?:\S+::)?(\w[\w.+-]*)==?(\d[\w.+!]*)(?:=([\w.+]+))?")
_EDITABLE = re.compile(r"(?:-e|--editable)[ =]+(.+)")
_INCLUDE = re.compile(r"-r|--requirement")
# pip freeze names an editable project in the comment above it.
_EDITABLE_COMMENT = re.compile(r"# Editable .*\(([\w.-]+)==(\S+)\)")
_FOLDER = re.compile(r"[/~.]|[A-Za-z]:\\")


def read_lines(text: str, values: MarkerValues) -> Listing:
    """Read a listing. Lines that are not about a package, such as headers, prompts and warnings, are skipped."""
    installed = re.findall(ALREADY_INSTALLED, text, FLAGS)
    installed += re.findall(INSTALL_LOG_ITEM, "\n".join(re.findall(INSTALL_LOG_LINE, text, FLAGS)), FLAGS)
    if installed:
        # A later install replaces an earlier one.
        versions = {canonical_name(name): version for name, version in installed}
        return Listing([ListedPackage("pip", name, version) for name, version in versions.items()])
    listing = Listing([])
    is_conda_list = bool(re.search(r"^#? +Name +Version +Build", text, re.MULTILINE))
    previous = ""
    for whole_line in re.sub(r"\\ *\n", " ", text).splitlines():
        line = re.split(r"(?:^| )(?:#|--hash\b)", whole_line, maxsplit=1)[0].strip()
        package = _read_editable(line, previous) or _read_row(line, is_conda_list)
        if package is None and "==" not in line and "=" in line:
            package = read_conda_pin(line)
        if package:
            listing.packages.append(package)
        elif line:
            _add_requirement(listing, line.removeprefix("+ "), values)
        previous = whole_line.strip()
    return listing


def read_conda_pin(line: str) -> ListedPackage | None:
    """Read `name=version` or `name=version=build`."""
    pin = _CONDA_PIN.fullmatch(line)
    return make_conda_package(pin[1], pin[2], pin[3]) if pin else None


def make_conda_package(name: str, version: str, build: str | None) -> ListedPackage:
    """Return a row of conda's list, which also shows what pip installed."""
    if build in ("pypi_0", "<pip>", "dev_0"):
        return ListedPackage("pip", canonical_name(name), version)
    return ListedPackage("conda", name.lower(), version, build=build)


def _read_editable(line: str, previous: str) -> ListedPackage | None:
    editable = _EDITABLE.fullmatch(line)
    if not editable:
        return None
    source = editable[1]
    comment = _EDITABLE_COMMENT.match(previous)
    if comment:
        return ListedPackage("pip", canonical_name(comment[1]), comment[2], source, editable=True)
    egg = re.search(r"[#&]egg=([\w.-]+)", source)
    return ListedPackage("pip", canonical_name(egg[1]) if egg else "", None, source, editable=True)


def _read_row(line: str, is_conda_list: bool) -> ListedPackage | None:
    url = re.match(CONDA_URL, unquote(line), FLAGS)
    if url:
        return make_conda_package(url[1], url[2], url[3])
    row = _ROW.fullmatch(line)
    if not row:
        return None
    name, version, rest = row.groups()
    if rest and is_conda_list:
        return make_conda_package(name, version, rest.split()[0])
    # pip list has a column for the build number of a wheel, if any wheel has one.
    if rest is None or (rest.isdigit() and rest != "0"):
        return ListedPackage("pip", canonical_name(name), version)
    if _FOLDER.match(rest):
        if re.search(r"(?:site|dist)-packages", rest):  # the Location column of --verbose
            return ListedPackage("pip", canonical_name(name), version)
        return ListedPackage("pip", canonical_name(name), version, rest, editable=True)
    columns = _CONDA_COLUMNS.fullmatch(rest)
    return make_conda_package(name, version, columns[1]) if columns else None


def _add_requirement(listing: Listing, line: str, values: MarkerValues) -> None:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        if _INCLUDE.match(line) or re.match(r"[\w.-]+ ?[=<>~]=|[\w+]+://|\.{1,2}(?:/|$)", line):
            listing.unpinned.append(line)
        return
    if not marker_applies(str(requirement.marker or ""), values):
        return
    name = canonical_name(requirement.name)
    pins = [clause.version for clause in requirement.specifier if clause.operator in ("==", "===")]
    if requirement.url:
        listing.packages.append(ListedPackage("pip", name, source=requirement.url))
    elif len(pins) == 1 and "*" not in pins[0]:
        listing.packages.append(ListedPackage("pip", name, pins[0]))
    else:
        listing.unpinned.append(line)
