"""Read a user's configuration from pasted text."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from envdoctor.check.data.model import LIMITS, CheckAxis, CheckData, Component
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.listings import CONDITIONAL_RULES, read_listings
from envdoctor.check.pasted.text import FLAGS, MAX_CHARACTERS, PLATFORMS, WORDED_LINE, clean_text, rewrite
from envdoctor.check.pasted.versions import LEADING_VERSION, NOT_OWNED_RULES
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.readers.symptoms import SymptomReader
from envdoctor.check.verdict.cells import is_extension
from envdoctor.errors import EnvdoctorError
from envdoctor.util.package_names import canonical_name


class PasteReader:
    """Parses the text once, so that it can be read for any number of matrices."""

    def __init__(self, pasted: str) -> None:
        if len(pasted) > MAX_CHARACTERS:
            raise EnvdoctorError(say("too_long"))
        text = clean_text(pasted)
        self._listings, self._rest = read_listings(text)
        certain = rewrite(CONDITIONAL_RULES, text)
        self._certain_listings = self._listings if certain == text else read_listings(certain)[0]
        self._text = rewrite(NOT_OWNED_RULES, text)
        self._prose = rewrite(NOT_OWNED_RULES, self._rest)
        self._is_empty = not re.search(WORDED_LINE, text, FLAGS)
        self._platform = next((name for pattern, name in PLATFORMS if re.search(pattern, text, FLAGS)), None)
        self._symptoms = SymptomReader(self._rest)
        self._search = RegexSearch()

    def read(self, data: CheckData, chosen: Mapping[str, str]) -> UserConfig:
        """Return what the text says about this matrix, with the values that the user chose in place of the text's.

        If the text gives two values for an axis, neither is used, because a guess could lead to a wrong verdict.
        """
        self._search.skipped.clear()
        values, rivals, guessed = dict(chosen), {}, []
        for axis in (axis for axis in data.axes if axis.name not in chosen):
            found, is_certain = self._find_axis_values(axis)
            if len(found) > 1:
                rivals[axis.name] = found
            elif found:
                values[axis.name] = found[0]
                if not is_certain:
                    guessed.append(axis.name)
        versions = {package.key: self._get_listed_versions(package) for package in data.list_components()}
        versions["python:python"] = self._find_axis_values(data.python)[0]
        installed = {key: " or ".join(found) for key, found in versions.items() if found}
        config = self._symptoms.read(data, self._search)
        has_packages = any(key.startswith("pip:") for key in installed)
        missing = [axis for axis in data.axes if axis.name not in values and not (axis.is_date and has_packages)]
        if missing:
            axes, sources = [axis.label for axis in missing], _unique(axis.source for axis in missing)
            config.notes.append(say("what_to_paste", axes=join_words(axes), sources=join_words(sources)))
        if self._search.skipped:
            config.notes.append(say("skipped", count=len(self._search.skipped)))
        return replace(
            config,
            values=values,
            installed=installed,
            is_chosen=self._is_empty,
            guessed=guessed,
            rivals=rivals,
            unread=self._find_unread_line(data),
            platform=self._platform,
        )

    def _find_unread_line(self, data: CheckData) -> str:
        rest = self._rest
        for axis in (*data.axes, data.python):
            for pattern in axis.stated:
                rest = re.sub(pattern, "", rest, flags=FLAGS | re.IGNORECASE)
        line = re.search(WORDED_LINE, rest, FLAGS)
        return line[0].strip(" ")[: LIMITS["quoted"]] if line else ""

    def _find_axis_values(self, axis: CheckAxis) -> tuple[list[str], bool]:
        """Return the axis's values from the best source that gives any, and whether that source leaves no doubt."""
        listed = [axis.label_version(one, text) for one in axis.packages for text in self._get_listed_versions(one)]
        if listed:
            is_certain = any(canonical_name(package.name) in self._certain_listings for package in axis.packages)
            return _unique_values(axis, listed + _find_mentions(axis, axis.stated, self._prose)), is_certain
        found = clean_matches(axis, self._find_all(axis.recognize)) or _find_mentions(axis, axis.stated, self._text)
        found += self._find_recognized_values(axis)
        return _unique_values(axis, found or _find_mentions(axis, axis.prose, self._prose)), bool(found)

    def _find_all(self, patterns: Iterable[str]) -> list[str]:
        return [match for pattern in patterns for match in self._search.find(pattern, self._text)]

    def _get_listed_versions(self, package: Component) -> list[str]:
        if package.kind in ("env", "machine"):
            return []
        return _unique_versions(self._listings.get(canonical_name(package.name), []))

    def _find_recognized_values(self, axis: CheckAxis) -> list[str]:
        """Return the values whose own `recognize` patterns match.

        A pattern for "tessdata" also matches inside "tessdata_best". In that case only the longer match counts.
        """
        matches = {value.name: _unique(self._find_all(value.recognize))[: LIMITS["compared"]] for value in axis.values}
        every = set().union(*matches.values())
        longest = {match for match in every if not any(match != other and match in other for other in every)}
        return [name for name, texts in matches.items() if longest.intersection(texts)]


def _find_mentions(axis: CheckAxis, patterns: Iterable[str], text: str) -> list[str]:
    """Return the values of the first built-in pattern that finds any."""
    found = (clean_matches(axis, re.findall(pattern, text, FLAGS | re.IGNORECASE)) for pattern in patterns)
    return next(filter(None, found), [])


def clean_matches(axis: CheckAxis, matches: Iterable[str]) -> list[str]:
    """Trim what a pattern matched. On an axis of versions, keep only versions and the axis's own values.

    This is needed because `tesseract (\\S+)` also matches "crashes" in prose, and the full stop after a version.
    """
    names = {value.name for value in axis.values}
    cleaned = []
    for match in matches:
        text = match[:200].strip(" \n")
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
