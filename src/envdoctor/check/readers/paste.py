"""Read a user's configuration from pasted text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from envdoctor.check.data.model import CheckAxis, CheckData, CheckFinding, Component
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.stacks import is_same_stack, parse_stacks
from envdoctor.check.pasted.text import FLAGS, MAX_CHARACTERS, clean_text, detect_platform, find_error_lines
from envdoctor.check.pasted.versions import LISTINGS
from envdoctor.check.readers.packages import label_version, list_components
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.cells import is_extension
from envdoctor.check.verdict.describe import join_words
from envdoctor.errors import EnvdoctorError
from envdoctor.util.package_names import canonical_name

_MAX_COMPARED = 20
_VERSION = re.compile(r"v?(\d(?:[\w.+~:!-]*\w)?)", re.ASCII)


class PasteReader:
    """Parses the text once, so that it can be read for any number of matrices."""

    def __init__(self, pasted: str) -> None:
        if len(pasted) > MAX_CHARACTERS:
            raise EnvdoctorError(
                f"The text is over {MAX_CHARACTERS:,} characters. Paste only the versions and the stack."
            )
        self._text = clean_text(pasted)
        self._stacks = parse_stacks(self._text)
        self._errors = find_error_lines(self._text)
        self._platform = detect_platform(self._text)
        self._search = RegexSearch(self._text)
        self._listings: dict[str, list[str]] = defaultdict(list)
        for pattern in LISTINGS:
            for name, version in re.findall(pattern, self._text, FLAGS | re.IGNORECASE):
                self._listings[canonical_name(name)].append(version)

    def read(self, data: CheckData) -> UserConfig:
        """Return what the text says about this matrix.

        If the text gives two values for an axis, neither is used, because a guess could lead to a wrong verdict.
        """
        self._search.skipped.clear()
        values = {}
        notes = []
        for axis in data.axes:
            found = self._find_axis_values(axis)
            if len(found) == 1:
                values[axis.name] = found[0]
            elif found:
                notes.append(f"The text gives {axis.name} as {join_words(found, 'and')}, so none was taken from it.")
        installed = {}
        for package in list_components(data):
            versions = self._get_listed_versions(package)
            if len(versions) == 1:
                installed[package.key] = versions[0]
        symptoms = [index for index, finding in enumerate(data.findings) if self._matches_finding(finding)]
        if self._search.skipped:
            notes.append(f"{len(self._search.skipped)} of the matrix's patterns could not be run on this text.")
        trace: Literal["stack", "error"] | None = None
        if self._stacks:
            trace = "stack"
        elif self._errors:
            trace = "error"
        return UserConfig(
            values=values, installed=installed, symptoms=symptoms, trace=trace, platform=self._platform, notes=notes
        )

    def _find_axis_values(self, axis: CheckAxis) -> list[str]:
        """Return the axis's values from the best source that has any: listings, the matrix's patterns, then prose."""
        found = []
        for package in axis.packages:
            for version in self._get_listed_versions(package):
                found.append(label_version(axis, package, version))
        if found:
            return _unique(found)
        found = clean_matches(axis, self._find_all(axis.recognize)) + self._find_recognized_values(axis)
        for pattern in axis.prose:
            if not found:
                found = clean_matches(axis, re.findall(pattern, self._text, FLAGS | re.IGNORECASE))
        return _unique_versions(found) if axis.versions else _unique(found)

    def _find_all(self, patterns: Iterable[str]) -> list[str]:
        matches = []
        for pattern in patterns:
            matches += self._search.find(pattern)
        return matches

    def _get_listed_versions(self, package: Component) -> list[str]:
        if package.kind == "env":
            return []
        return _unique_versions(self._listings.get(canonical_name(package.name), []))

    def _find_recognized_values(self, axis: CheckAxis) -> list[str]:
        """Return the values whose own `recognize` patterns match.

        A pattern for "tessdata" also matches inside "tessdata_best". In that case only the longer match counts.
        """
        matches = {}
        all_matches: set[str] = set()
        for value in axis.values:
            matches[value.name] = _unique(self._find_all(value.recognize))[:_MAX_COMPARED]
            all_matches.update(matches[value.name])
        longest = set()
        for text in all_matches:
            if not any(text != other and text in other for other in all_matches):
                longest.add(text)
        return [name for name, texts in matches.items() if longest.intersection(texts)]

    def _matches_finding(self, finding: CheckFinding) -> bool:
        if any(is_same_stack(stack, finding.frames) for stack in self._stacks):
            return True
        if finding.error is not None and any(line.startswith(finding.error) for line in self._errors):
            return True
        return any(self._search.find(pattern) for pattern in finding.recognize)


def clean_matches(axis: CheckAxis, matches: Iterable[str]) -> list[str]:
    """Trim what a pattern matched. On an axis of versions, keep only versions and the axis's own values.

    This is needed because `tesseract (\\S+)` also matches "crashes" in prose, and the full stop after a version.
    """
    names = {value.name for value in axis.values}
    cleaned = []
    for match in matches:
        text = match[:200].strip(" \n")
        if not text:
            continue
        if not axis.versions or text in names:
            cleaned.append(text)
            continue
        version = _VERSION.match(text)
        if version:
            cleaned.append(version[1])
    return cleaned


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _unique_versions(versions: Iterable[str]) -> list[str]:
    """Remove duplicates, and short forms of another version in the list, such as 3.6 beside 3.6.8."""
    candidates = _unique(versions)[:_MAX_COMPARED]
    kept = []
    for version in candidates:
        if not any(is_extension(other, version, ".-+") for other in candidates):
            kept.append(version)
    return kept
