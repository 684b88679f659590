"""Tell whether a run got further than another, and whether a pass did the work that failed."""

import re
from collections import Counter
from collections.abc import Container

from envdoctor.outcome import Outcome
from envdoctor.search.causes.hints import lacks_dependency
from envdoctor.search.oracle import Run
from envdoctor.util.text import strip_control_codes

_PYTEST_TOTALS = re.compile(r"(?m)^=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in [\d.]+ ?s")
_UNITTEST_TOTALS = re.compile(r"(?m)^Ran (\d+) tests? in .*\s+(?:OK|FAILED)(.*)")
_MARKS = re.compile(r"(?m)^(?:\S+\.py )?([.sxXFE]+)(?: +\[ *\d+%\])?$")
_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")


def count_tests(run: Run) -> Counter[str] | None:
    """Return how many tests passed, failed, were left out or had an error, if a test runner printed that."""
    log = strip_control_codes(run.log)
    counts: Counter[str] = Counter()
    for totals in _PYTEST_TOTALS.findall(log):
        for number, word in re.findall(r"(\d+) (passed|failed|error|skipped|xfailed|deselected)", totals):
            counts[word if word in ("passed", "failed", "error") else "left out"] += int(number)
    for total, rest in _UNITTEST_TOTALS.findall(log):
        found = {word: int(number) for word, number in re.findall(r"([a-z][a-z ]*)=(\d+)", rest)}
        counts["left out"] += found.get("skipped", 0) + found.get("expected failures", 0)
        counts["failed"] += found.get("failures", 0) + found.get("errors", 0)
        counts["passed"] += max(int(total) - sum(found.values()), 0)
    return counts or None


def does_same_work(before: Run, after: Run) -> bool:
    """Return whether a run has at least the tests of an earlier one, and leaves out no more of them."""
    old, new = count_tests(before), count_tests(after)
    if new is None:
        return old is None
    ran = new["passed"] + new["failed"] + new["error"]
    if old is None:
        return ran > 0
    if "during collection" in before.log or "_FailedTest" in before.log:
        # It is not known which tests the files that did not load would have skipped.
        return ran >= old["passed"] + old["failed"] + old["error"]
    stopped_early = "stopping after" in before.log
    is_complete = ran >= old["passed"] + old["failed"] + (old["error"] and not old["passed"])
    return is_complete and (new["left out"] <= old["left out"] or (stopped_early and not _skips_failed(before, after)))


def is_further(before: Run, after: Run, changed_modules: Container[str]) -> bool:
    """Return whether another failure may be the next one, and not one that comes before the first."""
    if not after.failed or after.classification.outcome in (Outcome.TIMEOUT, Outcome.BUILD_FAILED):
        return False
    old, new = count_tests(before), count_tests(after)
    if old and old["passed"] + old["failed"]:
        tests = [run.classification.error and run.classification.error.test for run in (before, after)]
        gain = (new or Counter())["passed"] - old["passed"]
        return does_same_work(before, after) and (gain > 0 or (gain == 0 and tests[0] == tests[1]))
    if old and new is None:
        return False
    stacks = (reversed(run.classification.python_frames) for run in (before, after))
    for one, other in zip(*stacks, strict=False):
        first, second = _FRAME.fullmatch(one), _FRAME.fullmatch(other)
        if one != other and first and second:
            # The lines of another release cannot be compared.
            module = re.split(r"[/.]", first[2])[0]
            if first.group(1, 2) == second.group(1, 2) and module not in changed_modules:
                return int(second[3]) > int(first[3])
            break
    # An edit that leaves a module missing has broken something, unless such an error was the start.
    return "No module named" not in after.classification.summary or lacks_dependency(before) or is_importing(before)


def is_importing(run: Run) -> bool:
    """Return whether a run failed while it imported a package."""
    return any(frame.startswith("<module> (") and "/" in frame for frame in run.classification.python_frames)


def _skips_failed(before: Run, after: Run) -> bool:
    """Return whether the test at which `pytest -x` stopped is not seen to pass, by the marks of its progress lines."""
    old, new = ("".join(_MARKS.findall(strip_control_codes(run.log))) for run in (before, after))
    return not old or new[len(old) - 1 : len(old)] != "."
