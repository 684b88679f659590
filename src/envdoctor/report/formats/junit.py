"""JUnit XML: a suite for each matrix, a case for each cell and each of its tests. Only the unexpected fail."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from envdoctor.outcome import Outcome
from envdoctor.report.views.commands import format_replay_command
from envdoctor.report.views.suites import read_states
from envdoctor.report.views.wording import describe_fix
from envdoctor.results.document import find_main_log, read_excerpt
from envdoctor.results.failures import SKIPPED
from envdoctor.results.model import CellResult, Results
from envdoctor.util.text import one_line, strip_control_codes

_MAX_LOG_BYTES = 16_000
_TAGS_TO_COUNT = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def format_junit(matrices: Sequence[tuple[Results, Path]]) -> str:
    """Return the JUnit XML. Each path is that matrix's report folder, which holds its logs."""
    root = Element("testsuites", name="envdoctor")
    root.extend(_build_suite(results, folder) for results, folder in matrices)
    _add_counts(root)
    del root.attrib["skipped"]  # Jenkins' junit-10.xsd allows it only on a suite
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_counts(element: Element) -> None:
    for attribute, tag in _TAGS_TO_COUNT.items():
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    seconds = sum(float(case.get("time", 0)) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")


def _build_suite(results: Results, folder: Path) -> Element:
    suite = Element("testsuite", name=one_line(results.name), timestamp=results.started.removesuffix("Z"))
    pending = dict.fromkeys(results.pending)
    for cell in results.cells:
        if cell.id not in pending:
            case = _add_case(suite, cell.id, sum(attempt.seconds for attempt in cell.attempts))
            _add_result(case, results, cell, folder)
            _add_tests(suite, cell, folder)
    for cell_id in pending:
        SubElement(_add_case(suite, cell_id, 0), "skipped", message="The run ended before this cell was measured.")
    _add_counts(suite)
    return suite


def _add_case(suite: Element, cell_id: str, seconds: float) -> Element:
    matrix = suite.attrib["name"]
    return SubElement(suite, "testcase", classname=matrix, name=one_line(cell_id) or matrix, time=f"{seconds:.3f}")


def _add_result(case: Element, results: Results, cell: CellResult, folder: Path) -> None:
    """Mark a test case as skipped, failed or in error, according to its cell."""
    outcome = cell.latest_outcome
    summary = cell.lapse.summary if cell.lapse else cell.summary
    label = f"{outcome} (flaky)" if cell.flaky else str(outcome)
    message = one_line(f"{label}: {summary}").removesuffix(":")
    if cell.outdated and not cell.lapse:
        SubElement(case, "skipped", message="Its recipe has changed since it was measured.")
    elif outcome is Outcome.UNAVAILABLE:
        SubElement(case, "skipped", message=message)
    elif outcome is Outcome.ERROR or not cell.expected:
        tag = "error" if outcome is Outcome.ERROR else "failure"
        message = "It passed, and was expected not to." if outcome is Outcome.PASS else message
        SubElement(case, tag, message=message, type=outcome.value).text = _advice(results, cell, folder)
        log = cell.lapse.log if cell.lapse else find_main_log(cell)
        SubElement(case, "system-out").text = read_excerpt(folder, log, _MAX_LOG_BYTES)
    elif outcome is not Outcome.PASS:
        SubElement(case, "system-out").text = f"As expected, {message}"


def _add_tests(suite: Element, cell: CellResult, folder: Path) -> None:
    """Add a case for each of a cell's tests, with the cell in its class name."""
    if not cell.tests or cell.outdated or cell.lapse:
        return
    group = one_line(f"{suite.attrib['name']}[{cell.id}]")
    failures = {test.name: test for test in cell.tests.failures}
    for name, state in read_states(folder, cell.tests).items():
        case = SubElement(suite, "testcase", classname=group, name=one_line(name))
        failure = failures.get(name)
        if failure and not cell.expected and failure.expectation is None:
            SubElement(case, "failure", message=one_line(failure.summary), type=failure.outcome.value)
        elif failure:
            SubElement(case, "skipped", message=one_line(f"As expected, {failure.summary}"))
        elif state == SKIPPED:
            SubElement(case, "skipped")


def _advice(results: Results, cell: CellResult, folder: Path) -> str:
    """Return the top frames, the fixes and the command that reproduces the failure."""
    lines = []
    if not cell.lapse:
        lines += [f"  at {frame}" for frame in (cell.frames or cell.python_frames)[:10]]
        lines += [f"To pass: {describe_fix(fix.change, results)}" for fix in cell.fixes[:3]]
    lines.append(f"Reproduce: {format_replay_command(results, cell, folder)}")
    return strip_control_codes("\n".join(lines))
