"""Decide the verdict from the values and packages that were read."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.model import CheckCell, CheckData, Pin
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig, Verdict
from envdoctor.check.verdict.cells import (
    filter_by_values,
    filter_installable,
    find_fixes,
    has_gaps,
    is_failing,
    list_unread_axes,
)
from envdoctor.check.verdict.describe import describe_behaviour
from envdoctor.check.verdict.pins import describe_pins, find_different_pins, get_pins, is_other_series
from envdoctor.check.verdict.unmeasured import describe_unmeasured


def decide_by_values(data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues) -> CheckAnswer:
    """Return the answer that `cells` give for the user's values."""
    unread = list_unread_axes(data, given)
    # A date cannot be read, but the packages can be compared in its place.
    dates = [position for position in unread if data.axes[position].is_date]
    if not any(pin.package.kind == "pip" and config.has(pin.package.key) for pin in data.pins):
        dates = []
    if data.axes and not given and not dates:
        return CheckAnswer(text=[say("nothing_read")])
    candidates = filter_by_values(data, cells, given)
    if not candidates:
        return describe_unmeasured(data, cells, given)
    measured = filter_installable(candidates)
    if not measured:
        return CheckAnswer(text=[say("uninstallable")])
    if dates:
        closest = min(reversed(measured), key=lambda cell: len(_find_other_dated_pins(data, cell, config)))
        measured = [cell for cell in measured if not _find_other_dated_pins(data, cell, config)]
        if not measured:
            return _describe_closest_date(data, config, closest, dates[0])
        if all(_is_date_certain(data, cell, config) for cell in measured):
            unread.remove(dates[0])
    return _decide_measured(data, config, cells, given, measured, unread)


def _find_other_dated_pins(data: CheckData, cell: CheckCell, config: UserConfig) -> list[Pin]:
    return [pin for pin in find_different_pins(data, cell, config) if pin.dated]


def _is_date_certain(data: CheckData, cell: CheckCell, config: UserConfig) -> bool:
    """Return whether the user has the cell's error, or has listed every package that tells its date from others."""
    dated = [pin for pin in get_pins(data, cell) if pin.dated]
    listed = [pin for pin in dated if config.has(pin.package.key)]
    return len(listed) == len(dated) or (bool(listed) and _has_symptom(cell, config))


def _has_symptom(cell: CheckCell, config: UserConfig) -> bool:
    return any(index in config.symptoms for index in (cell.finding, *cell.other_findings))


def _describe_closest_date(data: CheckData, config: UserConfig, cell: CheckCell, position: int) -> CheckAnswer:
    closest = say(
        "closest_date",
        axis=data.axes[position].name,
        value=cell.values[position],
        behaviour=describe_behaviour(data, [cell], [], "when"),
        differences=join_words(describe_pins(_find_other_dated_pins(data, cell, config), config)),
    )
    return CheckAnswer(text=[say("no_date"), closest], differs_from=None if is_failing(cell) else cell.id)


def _decide_measured(
    data: CheckData,
    config: UserConfig,
    cells: Sequence[CheckCell],
    given: AxisValues,
    measured: list[CheckCell],
    unread: list[int],
) -> CheckAnswer:
    """Return the answer when the user's configuration could be any of `measured`."""
    failing = [cell for cell in measured if is_failing(cell)]
    matching = [cell for cell in failing if _has_symptom(cell, config)]
    cell = (matching or failing or measured[::-1])[0]
    gaps = has_gaps(data, cell, unread)
    verdict: Verdict = "ok"
    if len(failing) == len(measured) and not gaps and not any(data.axes[position].is_date for position in unread):
        verdict = "broken"
    elif failing or unread:
        # An unread axis may have a value that nobody measured, so it never allows "ok".
        verdict = "depends"
    elif cell.unconfirmed:
        verdict = "unknown"

    is_uniform = verdict == "depends" and len(failing) in (0, len(measured))
    behaviour = describe_behaviour(data, measured, unread, "unless")
    text = [say("does_so_far" if is_uniform else "does", behaviour=behaviour)]
    if verdict == "depends" and unread:
        text.append(say("unread", axes=join_words([data.axes[position].name for position in unread])))
        if gaps:
            text.append(say("gaps"))
    answer = CheckAnswer(
        verdict=verdict,
        cell=None if unread else cell.id,
        finding=None if cell.finding is None else data.findings[cell.finding].shown,
        fixes=find_fixes(data, cells, measured),
        text=text,
    )
    return _compare_lock(data, config, given, cell, answer)


def _compare_lock(
    data: CheckData, config: UserConfig, given: AxisValues, cell: CheckCell, answer: CheckAnswer
) -> CheckAnswer:
    """Name the versions in which the cell differs from the user's. With another major series, nothing is known."""
    pins = find_different_pins(data, cell, config)
    major = []
    if answer.verdict != "depends" and not _has_symptom(cell, config):
        major = [pin for pin in pins if is_other_series(pin, config)]
    if major:
        lead = say("other_series", differences=join_words(describe_pins(major, config)))
        answer = CheckAnswer(text=[lead, say("as_measured", sentence=answer.text[0])])

    differences = []
    for position, yours in given.items():
        version = cell.held[position] if cell.held else None
        if version and yours not in (version, cell.values[position]):
            differences.append(say("yours", name=data.axes[position].name, version=version, yours=yours))
    # A system library that the user has under another name would show as missing.
    named = [pin for pin in pins if pin not in major and (pin.package.kind == "pip" or config.has(pin.package.key))]
    differences += describe_pins(named, config)
    text = list(answer.text)
    if differences:
        text.append(say("differences", differences=join_words(differences)))
    packages = [pin.package for pin in get_pins(data, cell) if pin.package.kind == "pip"]
    unlisted = [package.name for package in packages if package.key not in config.installed]
    if answer.verdict == "ok" and config.installed and unlisted:
        text.append(say("not_compared", names=join_words(unlisted)))
    can_diagnose = answer.verdict != "depends" and not is_failing(cell) and any(pin.package in packages for pin in pins)
    return replace(answer, text=text, differs_from=cell.id if can_diagnose else None)
