"""Compare the errors and stacks in pasted text with a matrix's findings."""

import re
from typing import Literal

from envdoctor.check.data.model import LIMITS, CheckData, CheckFinding
from envdoctor.check.data.sentences import say
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.stacks import is_same_stack, parse_stacks
from envdoctor.check.pasted.text import EXCEPTION, FLAGS, SIGNALS
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.outcome import Outcome

_Likeness = Literal["same", "recognized", "library", "alike", "other", "unknown"]


class SymptomReader:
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
