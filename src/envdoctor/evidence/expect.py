"""Compare a cell's result with the matrix's `expect` entry."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from envdoctor.evidence.model import Classification
from envdoctor.matrix.model import Expectation, Matrix
from envdoctor.matrix.selectors import matches, resolve_selectors
from envdoctor.outcome import Outcome
from envdoctor.results.document import find_main_log, read_log_text
from envdoctor.results.failures import SuiteResult
from envdoctor.results.model import CellResult
from envdoctor.util.regex import RegexTimeoutError, find_first
from envdoctor.util.text import join_limited, strip_control_codes

_CAVEAT_PREFIX = "In expect, "


def is_expected(classification: Classification, output: str, expectation: Expectation | None) -> bool:
    """Return whether a result is what the matrix expects. A cell that was not measured always counts as expected.

    Raises RegexTimeoutError if the `output` pattern is too slow.
    """
    outcome = classification.outcome
    if not outcome.measured:
        return True
    if expectation is None:
        return outcome is Outcome.PASS
    if not expectation.outcomes:
        return True
    if outcome not in expectation.outcomes:
        return False
    # Among several outcomes, details describe those that can have them: `[pass, crash]` with a signal allows a pass.
    if outcome is Outcome.PASS and len(set(expectation.outcomes)) > 1:
        return True
    crash_details_apply = outcome is Outcome.CRASH or Outcome.CRASH not in expectation.outcomes
    if crash_details_apply and not _matches_crash(classification, expectation):
        return False
    if expectation.output is None:
        return True
    return any(find_first(expectation.output, text) is not None for text in (output, strip_control_codes(output)))


def _matches_crash(classification: Classification, expectation: Expectation) -> bool:
    """Return whether the result has the expected signal and frame, if any are given."""
    if expectation.signal and expectation.signal != classification.signal:
        return False
    frames = (*classification.frames, *classification.python_frames)
    return not expectation.frame or any(expectation.frame in frame for frame in frames)


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    # Atomic groups keep a pattern with many stars fast.
    first, *rest = map(re.escape, pattern.split("*"))
    body = first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    return re.compile(rf"(?:^|(?<=::)|(?<=/)){body}(?:$|::|\[|/)")


def names_test(pattern: str, name: str) -> bool:
    """Return whether a pattern is a test's name, or a part of it such as its function or file. `*` is any text."""
    return bool(_compile(pattern).search(name))


def _compare_tests(
    tests: SuiteResult | None, entries: Mapping[int, Expectation]
) -> tuple[SuiteResult | None, list[str]]:
    """Return the tests with the entry that names each failure, and what does not agree with the entries."""
    if tests is None:
        return None, ["tests are named, but none was read"] if entries else []
    patterns = [(index, pattern) for index, entry in entries.items() for pattern in entry.tests]
    # Where a pass is allowed too, the tests may fail but need not.
    unmet = {pattern: None for index, pattern in patterns if len(entries[index].outcomes) == 1}
    failures = []
    for test in tests.failures:
        matching = [(index, pattern) for index, pattern in patterns if names_test(pattern, test.name)]
        failures.append(replace(test, expectation=matching[0][0] if matching else None))
        for _, pattern in matching:
            unmet.pop(pattern, None)
    others = [test.name for test in failures if test.expectation is None] if entries else []
    problems = [f"{name} fails, and is not named" for name in others] + [f"{name} does not fail" for name in unmet]
    return replace(tests, failures=failures), problems


def make_expectation_checker(matrix: Matrix, folder: Path) -> Callable[[CellResult], CellResult]:
    """Return a function that applies the matrix's first matching `expect` entry to a cell."""
    selectors = resolve_selectors(matrix, [when for when, _ in matrix.expect])
    expectations = [expectation for _, expectation in matrix.expect]

    def check_expectation(cell: CellResult) -> CellResult:
        indexes = [index for index, selector in enumerate(selectors) if matches(selector, cell.values)]
        return apply_expectation(cell, indexes, expectations, folder)

    return check_expectation


def apply_expectation(
    cell: CellResult, indexes: Sequence[int], expectations: Sequence[Expectation], folder: Path
) -> CellResult:
    """Return the cell with `expected` set by the first of the matching entries. With none, a pass is expected.

    If that entry names tests, then those that the other entries name are expected to fail too.
    """
    index = indexes[0] if indexes else None
    expectation = None if index is None else expectations[index]
    output = read_log_text(folder, find_main_log(cell)) if expectation and expectation.output else ""
    classification = Classification.of(cell)
    caveats = [caveat for caveat in cell.caveats if not caveat.startswith(_CAVEAT_PREFIX)]
    try:
        expected = is_expected(classification, output, expectation)
    except RegexTimeoutError as error:
        expected = False
        caveats.append(f"{_CAVEAT_PREFIX}{error}.")
    entries = {}
    if expectation and expectation.tests and cell.evidence:
        entries = {other: expectations[other] for other in indexes if expectations[other].tests}
    tests, problems = _compare_tests(cell.tests, entries)
    if problems:
        expected = False
        caveats.append(f"{_CAVEAT_PREFIX}the tests differ: {join_limited(problems, 5, '; ')}.")
    return replace(cell, tests=tests, expectation=index, expected=expected, caveats=caveats)
