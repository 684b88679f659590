"""The verdict on the values that were read, leaving aside any pasted stack."""

from collections.abc import Sequence

from envdoctor.check.data.model import CheckCell, CheckData, ShownFinding
from envdoctor.check.model import CheckAnswer, Given, UserConfig, Verdict
from envdoctor.check.verdict.cells import fails, has_gaps, held, installable, narrowed
from envdoctor.check.verdict.describe import behaviour, list_of
from envdoctor.check.verdict.fixes import fixes
from envdoctor.check.verdict.pins import other_pins, unmet_pins
from envdoctor.check.verdict.unmeasured import closest_date, unmeasured


def by_configuration(guide: CheckData, reading: UserConfig, cells: Sequence[CheckCell], given: Given) -> CheckAnswer:
    candidates = narrowed(guide, cells, given)
    if not candidates:
        return unmeasured(guide, cells, given)
    live = installable(candidates)
    if not live:
        return CheckAnswer(text=["This combination could not be installed, so it was not measured."])
    dated = dated_axis(guide, reading, given)
    if dated is not None:
        candidates = [cell for cell in live if not unmet_pins(guide, cell, reading)]
        if not candidates:
            return closest_date(guide, live, dated, reading)
    unread = [position for position in range(len(guide.axes)) if position not in given and position != dated]
    return _measured(guide, reading, cells, given, candidates, unread)


def dated_axis(guide: CheckData, reading: UserConfig, given: Given) -> int | None:
    """The position of an unread `as_of` axis that the user's packages can stand for."""
    if not any(package.kind != "python" and reading.has(package.key) for package, _ in guide.pins):
        return None
    return next((at for at, axis in enumerate(guide.axes) if axis.order == "time" and at not in given), None)


def because(finding: ShownFinding | None) -> list[str]:
    return list(filter(None, (f"{finding.text}.", finding.summary, finding.note, finding.fix))) if finding else []


def _measured(
    guide: CheckData,
    reading: UserConfig,
    cells: Sequence[CheckCell],
    given: Given,
    candidates: list[CheckCell],
    unread: list[int],
) -> CheckAnswer:
    live = installable(candidates)
    failing = [cell for cell in live if fails(cell)]
    gaps = has_gaps(guide, candidates, unread)
    # An unread axis may have a value that nobody measured, so it never allows "ok".
    verdict: Verdict = "broken" if len(failing) == len(live) and not gaps else "depends" if failing or unread else "ok"
    culprit = min(failing, key=lambda cell: cell.finding not in reading.symptoms, default=None)
    finding = guide.findings[culprit.finding].shown if culprit and culprit.finding is not None else None
    scope = " wherever it was measured" if verdict == "depends" and len(failing) in (0, len(live)) else ""
    text = [f"This configuration {behaviour(guide, live, unread, 'unless')}{scope}."]
    if verdict == "depends" and unread:
        text.append(f"Not read: {list_of([guide.axes[position].name for position in unread], 'and')}.")
        text += ["Some combinations were not measured."] if gaps else []
    sole = None if unread else culprit or live[-1]
    return CheckAnswer(
        verdict=verdict,
        cell=sole.id if sole else None,
        finding=finding,
        fixes=fixes(guide, cells, live, reading),
        text=[*text, *because(finding), *_caveats(guide, sole or live[0], given, reading)],
    )


def _caveats(guide: CheckData, cell: CheckCell, given: Given, reading: UserConfig) -> list[str]:
    builds = [
        f"{guide.axes[position].name} {version} (yours: {text})"
        for position, text in given.items()
        if (version := held(cell, position)) and text not in (version, cell.values[position])
    ]
    pins = [
        f"{package.name} {version} (yours: {reading.installed[package.key]})"
        for package, version in other_pins(guide, cell, reading)
    ]
    return [f"It was measured with {list_of(builds + pins, 'and')}."] if builds or pins else []
