"""Read uv's output."""

import json
import re
from collections.abc import Callable
from typing import Literal

import msgspec

from envdoctor.errors import BuildFailed, SetupError, Unavailable, Uninstallable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.packages.outages import classify_failure
from envdoctor.privacy.redaction import redact
from envdoctor.util.package_syntax import canonical_name

# uv passes over a release that it cannot read, and says so only with this value of RUST_LOG.
LOG_UNREADABLE = "uv_resolver=warn"
FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([^`]+)`")
# How uv and pip say that an index lacks a project, a version or a file. An outage can look like each of these.
_MISSING = re.compile(
    r"(?:there (?:is|are) no versions? of|only the following versions of|No matching distribution found for) ([\w.-]+)"
    r"|\bonly ([\w.-]+)\S* (?:is|are) available"
    r"|(?<!\S)([\w.-]+)\S* (?:was not found in the|ha(?:s|ve) no (?:usable )?(?:wheels|source))"
)
_UNREADABLE = re.compile(
    r"`([\w.-]+)==(\S+)` has (?:an invalid package format|invalid metadata|inconsistent metadata)"
    r"|Failed to extract archive: ([\w.-]+)==(\S+)"
    r"|Wheel '([\w.-]+)' located at \S*/[^-/]+-([^-/]+)-\S* is invalid"
)
_NO_UPLOAD_TIME = re.compile(r"([\w.-]+?)-\d\S* is missing an upload date")
_TOO_NEW = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer`.* The requested version, \S+ was published at")


class _Change(msgspec.Struct):
    """One entry of uv's JSON. A package that must be built from a URL or a folder has no version yet."""

    name: str
    action: Literal["installed", "reinstalled", "uninstalled"]
    version: str | None = None


class _Plan(msgspec.Struct):
    """What `uv pip install --dry-run --output-format json` prints."""

    changes: list[_Change]


def read_planned_pins(output: str, *, has_urls: bool) -> list[str]:
    """Return what a dry run would install, as `name==version` or `name @ URL`. Raise SetupError if that is not clear.

    uv's JSON names the packages, but not their URLs. So if a requirement `has_urls`, each must be in the text too.
    """
    try:
        document, _ = json.JSONDecoder().raw_decode(output, output.rfind("\n{") + 1)
        plan = msgspec.convert(document, _Plan)
    except ValueError as error:
        raise _unreadable_plan_error(str(error), output) from None
    urls = dict(re.findall(r"^ \+ (\S+) @ (\S+)", output, re.MULTILINE))
    words = set(output.split())
    pins = []
    for change in plan.changes:
        if change.action == "uninstalled":
            continue
        pin = f"{change.name}=={change.version}"
        if change.name in urls:
            pin = f"{change.name} @ {urls[change.name]}"
        elif not change.version or (has_urls and pin not in words):
            raise _unreadable_plan_error(f"it does not say where {change.name} comes from", output)
        pins.append(pin)
    return pins


def _unreadable_plan_error(reason: str, output: str) -> SetupError:
    summary = f"uv's list of packages to install cannot be read ({reason}). Upgrade envdoctor, or report this."
    return SetupError(summary, redact(output))


def find_missing_projects(output: str) -> list[str]:
    """Return the projects of which uv or pip found no release, or not the one that it needed."""
    return list(dict.fromkeys(canonical_name("".join(groups)) for groups in _MISSING.findall(output)))


def find_unreadable_releases(output: str) -> list[tuple[str, str]]:
    """Return the project and version of each release whose file or metadata uv or pip could not read."""
    releases = []
    for groups in _UNREADABLE.findall(output):
        project, version = filter(None, groups)
        releases.append((canonical_name(project), version))
    return list(dict.fromkeys(releases))


def classify_uv_failure(output: str, confirm: Callable[[], None]) -> SetupError:
    """Return the error behind a failed uv command. `confirm` raises Unavailable if the indexes do not bear it out."""
    undated = set(map(canonical_name, _NO_UPLOAD_TIME.findall(output)))
    # Some indexes lack the times of a few files. That does not matter if the pinned release has one.
    undated -= set(map(canonical_name, _TOO_NEW.findall(output)))
    for project in find_missing_projects(output):
        if project in undated:
            summary = f"as_of needs upload times, and the package index lacks them for files of {project}"
            return classify_failure(output, Unavailable(summary))
    return classify_failure(output, _read_error(output), confirm)


def _read_error(output: str) -> SetupError:
    """Return the error that the output shows, if the indexes answered properly."""
    failed = FAILED_BUILD.search(output)
    if failed and "No solution found" not in output:
        name = failed[1].partition(" @ ")[0].rpartition("/")[2]
        summary = f"{name} does not build: {summarize_build_log(output[failed.end() :])}"
        is_local_project = "file://" in failed[1] and not failed[1].endswith((".tar.gz", ".zip"))
        return BuildFailed(summary) if is_local_project else Uninstallable(summary)
    reason = re.search(r"No solution found.*?cause: (.*?)(?:\n\n|\nUsing Python |\nerror: |\Z)", output, re.DOTALL)
    if reason:
        return Uninstallable(_shorten(" ".join(reason[1].split())))
    refusal = re.search(
        r"incompatible|not compatible|requires Python|Invalid wheel|wheel .*is invalid|Failed to (build|parse)", output
    )
    summary = f"uv: {summarize_build_log(output)}"
    return Uninstallable(summary) if refusal else SetupError(summary)


def _shorten(reason: str) -> str:
    reason = reason.replace("we can conclude that your requirements are unsatisfiable", "there is no solution")
    return reason if len(reason) <= 400 else f"{reason[:240]} … {reason[-150:]}"
