"""Compare a cell's failed tests with the `tests` of `expect` entries."""

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from envdoctor.matrix.model import Expectation
from envdoctor.results.suites import SuiteResult


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    # Atomic groups keep a pattern with many stars fast.
    first, *rest = map(re.escape, pattern.split("*"))
    body = first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    return re.compile(rf"(?:^|(?<=::)|(?<=/)){body}(?:$|::|\[|/)")


def names_test(pattern: str, name: str) -> bool:
    """Return whether a pattern is a test's name, or a part of it such as its function or file. `*` is any text."""
    return bool(_compile(pattern).search(name))


def compare_tests(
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
