"""Read a user's configuration from pasted text, and compare its errors and stacks with a matrix's findings."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec.structs import replace

from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import LIMITS, CheckAxis, CheckData, CheckFinding, Component, UserConfig
from envdoctor.check.pasted.listings import CONDITIONAL_RULES, read_listings
from envdoctor.check.pasted.stacks import is_same_stack, parse_stacks
from envdoctor.check.pasted.text import (
    EXCEPTION,
    FLAGS,
    LEADING_VERSION,
    MAX_CHARACTERS,
    NOT_OWNED_RULES,
    PLATFORMS,
    SIGNALS,
    WORDED_LINE,
    clean_text,
    rewrite,
)
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.cells import is_extension
from envdoctor.errors import EnvdoctorError
from envdoctor.outcome import Outcome
from envdoctor.util.package_syntax import canonical_name

_Likeness = Literal["same", "recognized", "library", "alike", "other", "unknown"]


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
        self._symptoms = _SymptomReader(self._rest)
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


class _SymptomReader:
    """Parses cleaned text once, so that it can be compared with any number of matrices."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._stacks = parse_stacks(text)
        self._site = next((stack[0] for stack in self._stacks if stack and stack[0]), "")
        self._signals = [name for name, pattern in SIGNALS.items() if self._has(pattern)]
        self._exception = "".join(re.findall(EXCEPTION, text, FLAGS)[-1:])

    def read(self, data: CheckData, search: RegexSearch) -> UserConfig:
        """Return a configuration that says only what went wrong, and which findings that is or may be."""
        likenesses = [self._compare(finding, search) for finding in data.findings]

        def select(wanted: _Likeness) -> list[int]:
            return [index for index, likeness in enumerate(likenesses) if likeness == wanted]

        trace = "stack" if self._stacks else "crash" if self._signals else "error"
        # Findings can share a pattern. A crash then prefers a crash, and an error prefers another finding.
        recognized = select("recognized")
        recognized.sort(key=lambda index: (data.findings[index].shown.outcome is Outcome.CRASH) == (trace == "error"))
        failure = " in ".join(filter(None, [*self._signals[:1], self._site])) or self._exception
        return UserConfig(
            symptoms=select("same") + recognized,
            resembles=select("library") + select("alike"),
            trace=trace,
            other_failure=failure[: LIMITS["quoted"]] if set(likenesses) == {"other"} else "",
            notes=[say("same_library")] if select("library") else [],
        )

    def _has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._text, FLAGS))

    def _compare(self, finding: CheckFinding, search: RegexSearch) -> _Likeness:
        """Return "same" only if everything agrees that both the text and the finding show."""
        if finding.shown.signal in SIGNALS and self._signals and finding.shown.signal not in self._signals:
            return "other"
        if any(is_same_stack(pasted, measured) for pasted in self._stacks for measured in finding.stacks):
            return "same"
        is_elsewhere = self._is_elsewhere(finding)
        for sign in [] if is_elsewhere else finding.signs:
            if all(self._has(same) for shown, same in sign if self._has(shown)):
                return "same"
        if any(search.find(pattern, self._text) for pattern in finding.shown.recognize):
            return "recognized"
        if is_elsewhere:
            return "other"
        if self._site and self._site == finding.library:
            return "library"
        # An exception that was cut short is the start of the known one.
        is_start = self._exception and self._exception.rstrip(". \u2026") in finding.shown.summary
        if is_start or any(map(self._has, finding.hints)):
            return "alike"
        is_unread_stack = self._stacks and finding.shown.outcome is Outcome.CRASH
        return "other" if finding.can_rule_out and not is_unread_stack else "unknown"

    def _is_elsewhere(self, finding: CheckFinding) -> bool:
        """Return whether both stacks, which are not the same, name the function or the library that crashed."""
        if self._site.startswith("["):
            return finding.library not in ("", self._site)
        return bool(self._site) and any(not stack[0].startswith("[") for stack in finding.stacks)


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


def _find_mentions(axis: CheckAxis, patterns: Iterable[str], text: str) -> list[str]:
    """Return the values of the first built-in pattern that finds any."""
    found = (clean_matches(axis, re.findall(pattern, text, FLAGS | re.IGNORECASE)) for pattern in patterns)
    return next(filter(None, found), [])


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _unique_values(axis: CheckAxis, values: Iterable[str]) -> list[str]:
    return _unique_versions(values) if axis.versions else _unique(values)[: LIMITS["compared"]]


def _unique_versions(versions: Iterable[str]) -> list[str]:
    """Remove duplicates, and short forms of another version in the list, such as 3.6 beside 3.6.8."""
    candidates = _unique(versions)[: LIMITS["compared"]]
    return [version for version in candidates if not any(is_extension(other, version) for other in candidates)]
