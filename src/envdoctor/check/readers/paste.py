"""Read a user's configuration from pasted text."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from envdoctor.check.data.model import LIMITS, CheckAxis, CheckData, Component
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.stacks import FLAGS
from envdoctor.check.pasted.text import MAX_CHARACTERS, PLATFORMS, clean_text, find_label, rewrite
from envdoctor.check.pasted.versions import CONDITIONAL_RULES, LEADING_VERSION, NOT_OWNED_RULES, STATEMENT
from envdoctor.check.readers.packages import label_version, list_components
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.readers.symptoms import SymptomReader
from envdoctor.check.verdict.cells import is_extension
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.model import NONE
from envdoctor.packages.listings.read import find_versions
from envdoctor.util.package_names import canonical_name


class PasteReader:
    """Parses the text once, so that it can be read for any number of matrices."""

    def __init__(self, pasted: str) -> None:
        if len(pasted) > MAX_CHARACTERS:
            raise EnvdoctorError(say("too_long"))
        text = clean_text(pasted)
        self._listings = find_versions(text)
        self._prose = rewrite(NOT_OWNED_RULES, text)
        certain = rewrite(CONDITIONAL_RULES, text)
        self._certain_listings = self._listings if certain == text else find_versions(certain)
        self._statements = "\n".join(re.findall(STATEMENT, rewrite(CONDITIONAL_RULES, self._prose), FLAGS))
        self._platform = find_label(PLATFORMS, text)
        self._symptoms = SymptomReader(text)
        self._search = RegexSearch()

    def read(self, data: CheckData, chosen: Mapping[str, str]) -> UserConfig:
        """Return what the text says about this matrix, with the values that the user chose in place of the text's.

        If the text gives two values for an axis, neither is used, because a guess could lead to a wrong verdict.
        """
        self._search.skipped.clear()
        values = dict(chosen)
        rivals = {}
        mentioned = []
        for axis in data.axes:
            if axis.name in chosen:
                continue
            found, is_certain = self._find_axis_values(axis)
            if len(found) > 1:
                rivals[axis.name] = found
            elif found:
                values[axis.name] = found[0]
                if not is_certain:
                    mentioned.append(axis.name)
        installed = {}
        for package in list_components(data):
            versions = self._get_listed_versions(package)
            if len(versions) == 1:
                installed[package.key] = versions[0]
        config = self._symptoms.read(data, self._search)
        notes = []
        missing = [axis for axis in data.axes if axis.name not in values and not (axis.is_date and installed)]
        if missing:
            sources = join_words(_unique(axis.source for axis in missing))
            notes.append(say("what_to_paste", axes=join_words([axis.name for axis in missing]), sources=sources))
        if self._search.skipped:
            notes.append(say("skipped", count=len(self._search.skipped)))
        return replace(
            config,
            values=values,
            installed=installed,
            mentioned=mentioned,
            rivals=rivals,
            platform=self._platform,
            notes=notes,
        )

    def _find_axis_values(self, axis: CheckAxis) -> tuple[list[str], bool]:
        """Return the axis's values, from a listing if there is one, and whether the text leaves no doubt of them."""
        listed: list[str] = []
        for package in axis.packages:
            listed.extend(label_version(axis, package, version) for version in self._get_listed_versions(package))
        mentions = self._find_mentions(axis, self._prose)
        found = _unique(listed) or mentions
        is_listed = listed and any(canonical_name(package.name) in self._certain_listings for package in axis.packages)
        is_stated = bool(is_listed or self._find_mentions(axis, self._statements))
        return found, is_stated and len(_unique_values(axis, found + mentions)) == 1

    def _find_mentions(self, axis: CheckAxis, text: str) -> list[str]:
        """Return the values that the matrix's own patterns find, or else those that the built-in patterns find."""
        found = clean_matches(axis, self._find_all(axis.recognize, text)) + self._find_recognized_values(axis, text)
        for pattern in axis.prose:
            if not found:
                found = clean_matches(axis, re.findall(pattern, text, FLAGS | re.IGNORECASE))
        return _unique_values(axis, found)

    def _find_all(self, patterns: Iterable[str], text: str) -> list[str]:
        matches = []
        for pattern in patterns:
            matches += self._search.find(pattern, text)
        return matches

    def _get_listed_versions(self, package: Component) -> list[str]:
        if package.kind in ("env", "machine"):
            return []
        return _unique_versions(self._listings.get(canonical_name(package.name), []))

    def _find_recognized_values(self, axis: CheckAxis, text: str) -> list[str]:
        """Return the values whose own `recognize` patterns match.

        A pattern for "tessdata" also matches inside "tessdata_best". In that case only the longer match counts.
        """
        matches = {}
        all_matches: set[str] = set()
        for value in axis.values:
            matches[value.name] = _unique(self._find_all(value.recognize, text))[: LIMITS["compared"]]
            all_matches.update(matches[value.name])
        longest = set()
        for match in all_matches:
            if not any(match != other and match in other for other in all_matches):
                longest.add(match)
        return [name for name, texts in matches.items() if longest.intersection(texts)]


def clean_matches(axis: CheckAxis, matches: Iterable[str]) -> list[str]:
    """Trim what a pattern matched. On an axis of versions, keep only versions and the axis's own values.

    This is needed because `tesseract (\\S+)` also matches "crashes" in prose, and the full stop after a version.
    """
    names = {value.name for value in axis.values}
    cleaned = []
    for match in matches:
        text = match[:200].strip(" \n")
        if text == "unset" and text not in names:
            text = NONE
        if axis.versions and text not in names:
            version = re.search(LEADING_VERSION, text, re.ASCII)
            text = version[1] if version else ""
        if text:
            cleaned.append(text)
    return cleaned


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _unique_values(axis: CheckAxis, values: Iterable[str]) -> list[str]:
    return _unique_versions(values) if axis.versions else _unique(values)[: LIMITS["compared"]]


def _unique_versions(versions: Iterable[str]) -> list[str]:
    """Remove duplicates, and short forms of another version in the list, such as 3.6 beside 3.6.8."""
    candidates = _unique(versions)[: LIMITS["compared"]]
    return [version for version in candidates if not any(is_extension(other, version) for other in candidates)]
