"""Compare the errors and stacks in pasted text with a matrix's findings."""

import re

from envdoctor.check.data.model import CheckData, CheckFinding
from envdoctor.check.model import UserConfig
from envdoctor.check.pasted.stacks import FLAGS, is_same_stack, parse_stacks
from envdoctor.check.pasted.text import DESCRIPTION_RULES, TRACES, TROUBLE, find_label, rewrite
from envdoctor.check.pasted.words import reduce_to_words
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.outcome import Outcome


class SymptomReader:
    """Parses cleaned text once, so that it can be compared with any number of matrices."""

    def __init__(self, text: str) -> None:
        self._text = text
        report = rewrite(DESCRIPTION_RULES, text)
        self._words = reduce_to_words(f"\n{report}\n")
        self._stacks = parse_stacks(report)
        self._printed = find_label(TRACES, report)
        self._has_trouble = bool(re.search(TROUBLE, report, FLAGS | re.IGNORECASE))

    def read(self, data: CheckData, search: RegexSearch) -> UserConfig:
        """Return a configuration that says only what went wrong, and which findings that is or may be."""
        shown, recognized, resembles = [], [], []
        for index, finding in enumerate(data.findings):
            if self._shows(finding):
                shown.append(index)
            elif any(search.find(pattern, self._text) for pattern in finding.recognize):
                recognized.append(index)
            elif not self._has_other_stack(finding) and any(hint in self._words for hint in finding.hints):
                resembles.append(index)
        # Findings can share a pattern. A crash then prefers a crash, and anything else prefers another finding.
        is_crash = self._printed in ("stack", "crash")
        recognized.sort(key=lambda index: (data.findings[index].shown.outcome is Outcome.CRASH) != is_crash)
        trace = self._printed or ("problem" if self._has_trouble else None)
        is_distinct = bool(self._printed and data.findings) and all(map(self._rules_out, data.findings))
        return UserConfig(
            symptoms=shown + recognized, resembles=resembles, trace=trace, is_distinct=is_distinct and not resembles
        )

    def _shows(self, finding: CheckFinding) -> bool:
        if any(is_same_stack(pasted, measured) for pasted in self._stacks for measured in finding.stacks):
            return True
        if self._has_other_stack(finding):
            return False
        return any(all(phrase in self._words for phrase in sign) for sign in finding.signs)

    def _has_other_stack(self, finding: CheckFinding) -> bool:
        """Return whether the text and the finding both name the function that crashed."""
        return bool(finding.stacks) and any(stack and stack[0] for stack in self._stacks)

    def _rules_out(self, finding: CheckFinding) -> bool:
        """Return whether the text, which does not show the finding, is of a kind that would show it."""
        if finding.shown.outcome is Outcome.CRASH and self._stacks:
            return self._has_other_stack(finding)
        return finding.can_rule_out
