"""From pasted text to a reading."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from envdoctor.check.data.model import CheckAxis, CheckData, CheckFinding, Component
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.stacks import pasted_frames, same_stack
from envdoctor.check.pasted.text import FLAGS, MAX_CHARACTERS, clean_text, error_lines, pasted_platform
from envdoctor.check.pasted.versions import LISTINGS
from envdoctor.check.readers.packages import labelled, packages_in
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.cells import extends_at
from envdoctor.check.verdict.describe import list_of
from envdoctor.errors import EnvdoctorError
from envdoctor.util.package_names import canonical_name

_MAX_COMPARED = 20
_VERSION = re.compile(r"v?(\d(?:[\w.+~:!-]*\w)?)", re.ASCII)


class PasteReader:
    """Text that has been taken apart once, to be read against any number of matrices."""

    def __init__(self, pasted: str) -> None:
        if len(pasted) > MAX_CHARACTERS:
            raise EnvdoctorError(
                f"The text is over {MAX_CHARACTERS:,} characters. Paste only the versions and the stack."
            )
        self._text = clean_text(pasted)
        self._stacks = pasted_frames(self._text)
        self._errors = error_lines(self._text)
        self._platform = pasted_platform(self._text)
        self._search = RegexSearch(self._text)
        self._listings: dict[str, list[str]] = defaultdict(list)
        for pattern in LISTINGS:
            for name, version in re.findall(pattern, self._text, FLAGS | re.IGNORECASE):
                self._listings[canonical_name(name)].append(version)

    def read(self, guide: CheckData) -> UserConfig:
        """An axis that the text gives in two ways is left unread, since a guess could be a wrong verdict."""
        self._search.skipped.clear()
        found = {axis.name: next(filter(None, self._mentions(axis)), list[str]()) for axis in guide.axes}
        listed = {package.key: self._listed(package) for package in packages_in(guide)}
        symptoms = [index for index, finding in enumerate(guide.findings) if self._shows(finding)]
        notes = [
            f"The text gives {axis} as {list_of(texts, 'and')}, so none was taken from it."
            for axis, texts in found.items()
            if len(texts) > 1
        ]
        if self._search.skipped:
            notes.append(f"{len(self._search.skipped)} of the matrix's patterns could not be run on this text.")
        return UserConfig(
            values={axis: texts[0] for axis, texts in found.items() if len(texts) == 1},
            installed={key: versions[0] for key, versions in listed.items() if len(versions) == 1},
            symptoms=symptoms,
            trace="stack" if self._stacks else "error" if self._errors else None,
            platform=self._platform,
            notes=notes,
        )

    def _mentions(self, axis: CheckAxis) -> Iterator[list[str]]:
        """The surest source first."""
        yield _unique(
            labelled(axis, package, version) for package in axis.packages for version in self._listed(package)
        )
        settle = _distinct if axis.versions else _unique
        recognized = trimmed(axis, (text for pattern in axis.recognize for text in self._search.find(pattern)))
        yield settle([*recognized, *self._marked(axis)])
        for pattern in axis.prose:
            yield settle(trimmed(axis, re.findall(pattern, self._text, FLAGS | re.IGNORECASE)))

    def _listed(self, package: Component) -> list[str]:
        return [] if package.kind == "env" else _distinct(self._listings.get(canonical_name(package.name), []))

    def _marked(self, axis: CheckAxis) -> list[str]:
        """A pattern for "tessdata" also matches inside "tessdata_best", and then the longer match is meant."""
        marks = {
            value.name: _unique(text for pattern in value.recognize for text in self._search.find(pattern))
            for value in axis.values
        }
        every = {text for texts in marks.values() for text in texts[:_MAX_COMPARED]}
        own = {text for text in every if not any(text != other and text in other for other in every)}
        return [name for name, texts in marks.items() if own.intersection(texts[:_MAX_COMPARED])]

    def _shows(self, finding: CheckFinding) -> bool:
        return (
            any(same_stack(stack, finding.frames) for stack in self._stacks)
            or (finding.error is not None and any(line.startswith(finding.error) for line in self._errors))
            or any(map(self._search.find, finding.recognize))
        )


def trimmed(axis: CheckAxis, found: Iterable[str]) -> list[str]:
    """A pattern for `tesseract (\\S+)` also takes "crashes" from prose, and the full stop after a version."""
    texts = [text for whole in found if (text := whole[:200].strip(" \n"))]
    if not axis.versions:
        return texts
    names = {value.name for value in axis.values}
    versions = (text if text in names else (match := _VERSION.match(text)) and match[1] for text in texts)
    return list(filter(None, versions))


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _distinct(versions: Iterable[str]) -> list[str]:
    """3.6 beside 3.6.8 is one version, said twice."""
    every = _unique(versions)[:_MAX_COMPARED]
    return [short for short in every if not any(extends_at(long, short, ".-+") for long in every)]
