"""Decide the verdict from the values and packages that were read."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.model import CheckCell, CheckData, Pin
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig, Verdict
from envdoctor.check.verdict.cells import filter_by_values, filter_installable, find_fixes, is_failing, list_unread_axes
from envdoctor.check.verdict.describe import describe_behaviour
from envdoctor.check.verdict.unmeasured import describe_unmeasured
from envdoctor.results.model import Finding


def decide_by_values(data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues) -> CheckAnswer:
    """Return the answer that `cells` give for the user's values."""
    unread = list_unread_axes(data, given)
    # A date cannot be read, but the packages can be compared in its place.
    has_packages = any(pin.package.kind == "pip" and config.has(pin.package.key) for pin in data.pins)
    dates = [position for position in unread if has_packages and data.axes[position].is_date]
    if data.axes and not given and not dates:
        return CheckAnswer(text=[say("nothing_read")])
    candidates = filter_by_values(data, cells, given)
    if not candidates:
        return describe_unmeasured(data, cells, given)
    measured = filter_installable(candidates)
    if not measured:
        return CheckAnswer(text=[say("uninstallable")])
    conflicts = {cell.id: sum(_is_conflict(pin, config) for pin in _get_pins(data, cell)) for cell in measured}
    fewest = min(conflicts.values())
    measured = [cell for cell in measured if conflicts[cell.id] == fewest]

    failing = [cell for cell in measured if is_failing(cell)]
    matching = [cell for cell in failing if set(cell.findings) & set(config.symptoms)]
    cell = (matching or failing or measured[::-1])[0]
    is_uniform = len(failing) in (0, len(measured))
    dates = dates if is_uniform else []
    if matching or all(pin.package.key in config.installed for pin in _get_pins(data, cell) if pin.dated):
        unread = [position for position in unread if position not in dates]
    # An unread axis may have a value that nobody measured. Only the user's own error makes up for that.
    verdict: Verdict = "broken" if failing else "unknown" if cell.unconfirmed else "ok"
    if not is_uniform or (unread and not matching):
        verdict = "depends"
    behaviour = describe_behaviour(data, measured, unread, "unless")
    text = [say("does_so_far" if is_uniform and unread else "does", behaviour=behaviour)]
    if unread:
        text.append(say("unread", axes=join_words([data.axes[position].label for position in unread])))
    answer = CheckAnswer(
        verdict=verdict,
        cell=None if unread else cell.id,
        finding=data.findings[cell.findings[0]].shown if cell.findings else None,
        fixes=find_fixes(data, cells, measured),
        text=text,
    )
    if not matching:
        answer = _require_pins(data, config, cell, dates, answer)
    return _name_differences(data, config, given, cell, answer)


def add_doubt(answer: CheckAnswer, sentence: str) -> CheckAnswer:
    """Lead the answer with the reason why it is not known."""
    first, *rest = answer.text
    if answer.verdict != "unknown":
        first = say("as_measured", sentence=first)
    return replace(answer, verdict="unknown", text=[sentence, first, *rest])


def remove_advice(finding: Finding) -> Finding:
    """Return a finding without its advice, which is for a configuration that this user may not have."""
    return replace(finding, note=None, fix=None, link=None, fixes=[])


def _get_pins(data: CheckData, cell: CheckCell) -> list[Pin]:
    return [data.pins[index] for index in data.settings[cell.setting].pins]


def _is_conflict(pin: Pin, config: UserConfig) -> bool:
    """Return whether the user has, or may have, a version that the cell says nothing about."""
    yours = config.installed.get(pin.package.key, pin.version)
    if pin.named or pin.dated:
        return pin.version not in (yours, yours.partition("+")[0])
    return config.has(pin.package.key) and not all(f"{one}.".startswith(pin.series) for one in yours.split(" or "))


def _describe_pin(pin: Pin, config: UserConfig) -> str:
    return say("yours", name=pin.package.name, version=pin.version, yours=config.installed[pin.package.key])


def _require_pins(
    data: CheckData, config: UserConfig, cell: CheckCell, dates: list[int], answer: CheckAnswer
) -> CheckAnswer:
    """Withdraw the verdict unless the user's Python and packages are those that were measured."""
    pins = _get_pins(data, cell)
    conflicts = [pin for pin in pins if _is_conflict(pin, config)]
    unlisted = [pin for pin in pins if pin.named and pin.package.key not in config.installed]
    if conflicts:
        differences = [f"{data.axes[position].name} {cell.values[position]}" for position in dates]
        differences += [_describe_pin(pin, config) for pin in conflicts]
        sentence = say("other_versions", differences=join_words(differences))
    elif unlisted and not config.is_chosen:
        sentence = say("unlisted", names=join_words([pin.package.name for pin in unlisted]))
    else:
        return answer
    # A fix is worth trying on another Python, as on another platform, but not with other packages.
    if any(pin.package.kind != "python" for pin in conflicts + unlisted):
        answer = replace(answer, finding=answer.finding and remove_advice(answer.finding), fixes=[])
    return replace(add_doubt(answer, sentence), cell=None)


def _name_differences(
    data: CheckData, config: UserConfig, given: AxisValues, cell: CheckCell, answer: CheckAnswer
) -> CheckAnswer:
    """Name the other versions in which the cell differs from the user's, and those that were not compared."""
    differences = []
    for position, yours in given.items():
        version = cell.held[position] if cell.held else None
        if version and yours not in (version, cell.values[position]):
            differences.append(say("yours", name=data.axes[position].name, version=version, yours=yours))
    # A system library that the user has under another name would show as missing.
    pins = [
        pin for pin in _get_pins(data, cell) if pin.package.kind in ("pip", "python") or config.has(pin.package.key)
    ]
    different = [pin for pin in pins if config.installed.get(pin.package.key, pin.version) != pin.version]
    described = [_describe_pin(pin, config) for pin in different]
    differences += [words for words in described if words not in answer.text[0]]
    text = list(answer.text)
    if differences:
        text.append(say("differences", differences=join_words(differences)))
    unlisted = [f"{pin.package.name} {pin.version}" for pin in pins if pin.package.key not in config.installed]
    if answer.verdict in ("ok", "broken") and unlisted and not config.is_chosen:
        text.append(say("not_compared", names=join_words(unlisted)))
    differs = (
        answer.verdict != "depends" and not is_failing(cell) and any(pin.package.kind == "pip" for pin in different)
    )
    return replace(answer, text=text, differs_from=cell.id if differs else None)
