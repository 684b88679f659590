"""Decide the verdict from the values that were read, ignoring any pasted stack or error."""

from collections.abc import Sequence

from envdoctor.check.data.model import CheckCell, CheckData, ShownFinding
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig, Verdict
from envdoctor.check.verdict.cells import (
    filter_by_values,
    filter_installable,
    get_exact_version,
    has_gaps,
    is_failing,
    list_unread_axes,
)
from envdoctor.check.verdict.describe import describe_behaviour, join_words
from envdoctor.check.verdict.fixes import find_fixes
from envdoctor.check.verdict.pins import find_different_pins, find_unmet_pins
from envdoctor.check.verdict.unmeasured import describe_closest_date, describe_unmeasured


def decide_by_values(data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues) -> CheckAnswer:
    """Return the answer that `cells` give for the user's values."""
    candidates = filter_by_values(data, cells, given)
    if not candidates:
        return describe_unmeasured(data, cells, given)
    measured = filter_installable(candidates)
    if not measured:
        return CheckAnswer(text=["This combination could not be installed, so it was not measured."])
    unread = list_unread_axes(data, given)
    date_axis = find_date_axis(data, config, given)
    if date_axis is not None:
        candidates = [cell for cell in measured if not find_unmet_pins(data, cell, config)]
        if not candidates:
            return describe_closest_date(data, measured, date_axis, config)
        unread.remove(date_axis)
    return _decide_measured(data, config, cells, given, candidates, unread)


def find_date_axis(data: CheckData, config: UserConfig, given: AxisValues) -> int | None:
    """Return the position of an unread `as_of` axis, if the user's packages can be compared in its place."""
    if not any(package.kind != "python" and config.has(package.key) for package, _ in data.pins):
        return None
    for position in list_unread_axes(data, given):
        if data.axes[position].order == "time":
            return position
    return None


def explain_finding(finding: ShownFinding | None) -> list[str]:
    """Return the sentences that describe a finding."""
    if finding is None:
        return []
    sentences = (f"{finding.text}.", finding.summary, finding.note, finding.fix)
    return [sentence for sentence in sentences if sentence]


def _decide_measured(
    data: CheckData,
    config: UserConfig,
    cells: Sequence[CheckCell],
    given: AxisValues,
    candidates: list[CheckCell],
    unread: list[int],
) -> CheckAnswer:
    """Return the answer when the user's configuration could be any of `candidates`."""
    measured = filter_installable(candidates)
    failing = [cell for cell in measured if is_failing(cell)]
    gaps = has_gaps(data, candidates, unread)
    verdict: Verdict = "ok"
    if len(failing) == len(measured) and not gaps:
        verdict = "broken"
    elif failing or unread:
        # An unread axis may have a value that nobody measured, so it never allows "ok".
        verdict = "depends"

    failing_cell = _choose_failing_cell(failing, config)
    finding = None
    if failing_cell and failing_cell.finding is not None:
        finding = data.findings[failing_cell.finding].shown
    user_cell = None
    if not unread:
        user_cell = failing_cell or measured[-1]

    behaviour = describe_behaviour(data, measured, unread, "unless")
    if verdict == "depends" and len(failing) in (0, len(measured)):
        behaviour += " wherever it was measured"
    text = [f"This configuration {behaviour}."]
    if verdict == "depends" and unread:
        names = [data.axes[position].name for position in unread]
        text.append(f"Not read: {join_words(names, 'and')}.")
        if gaps:
            text.append("Some combinations were not measured.")
    text += explain_finding(finding)
    text += _describe_differences(data, user_cell or measured[0], given, config)
    return CheckAnswer(
        verdict=verdict,
        cell=user_cell.id if user_cell else None,
        finding=finding,
        fixes=find_fixes(data, cells, measured, config),
        text=text,
    )


def _choose_failing_cell(failing: Sequence[CheckCell], config: UserConfig) -> CheckCell | None:
    """Return the first cell whose failure matches the pasted text, or else the first cell."""
    for cell in failing:
        if cell.finding in config.symptoms:
            return cell
    return failing[0] if failing else None


def _describe_differences(data: CheckData, cell: CheckCell, given: AxisValues, config: UserConfig) -> list[str]:
    """Return a sentence about the versions in which the cell differs from the user's, if there are any."""
    differences = []
    for position, text in given.items():
        version = get_exact_version(cell, position)
        if version and text not in (version, cell.values[position]):
            differences.append(f"{data.axes[position].name} {version} (yours: {text})")
    for package, version in find_different_pins(data, cell, config):
        differences.append(f"{package.name} {version} (yours: {config.installed[package.key]})")
    if not differences:
        return []
    return [f"It was measured with {join_words(differences, 'and')}."]
