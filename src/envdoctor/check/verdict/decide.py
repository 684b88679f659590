"""Decide the answer from the user's values and packages, their platform, and any pasted stack or error."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.sentences import DIAGNOSE, join_words, say
from envdoctor.check.model import LIMITS, AxisValues, CheckAnswer, CheckCell, CheckData, Pin, UserConfig, Verdict
from envdoctor.check.verdict.cells import (
    describe_behaviour,
    describe_unmeasured,
    describe_values,
    filter_by_values,
    filter_installable,
    find_fixes,
    is_failing,
    list_unread_axes,
    select_measured_values,
)
from envdoctor.matrix.model import NONE
from envdoctor.results.model import Finding


def decide(data: CheckData, config: UserConfig) -> CheckAnswer:
    """Return the answer of one matrix for the user's configuration."""
    given = {}
    for position, axis in enumerate(data.axes):
        value = config.values.get(axis.name)
        # Findings use the word "unset" for a variable that is `none`.
        if value == "unset" and all(known.name != value for known in axis.values):
            value = NONE
        if value:
            given[position] = value
    answer = _decide_verdict(data, config, given)
    first, *rest = answer.text
    text = [first, *_explain_finding(data, answer.finding), *rest, *_describe_cell(data, answer)]
    text += _describe_rivals(data, config, given) + data.variations + config.notes
    is_open = answer.verdict in ("depends", "unknown") or (config.unread and not answer.matched)
    if data.cells and (is_open or answer.differs_from):
        text.append(say("diagnose"))
        answer = replace(answer, diagnose=DIAGNOSE)
    values = {data.axes[position].name: value for position, value in given.items()}
    return replace(answer, matrix=data.name, values=values, text=list(dict.fromkeys(text)))


def _decide_verdict(data: CheckData, config: UserConfig, given: AxisValues) -> CheckAnswer:
    if not data.cells:
        return CheckAnswer(text=[say("no_cells")])
    own = [cell for cell in data.cells if data.settings[cell.setting].platform.startswith(config.platform or "")]
    cells = own or data.cells
    answer = _decide_by_values(data, config, cells, given)
    if not own:
        first = say("other_platform", platform=config.platform, platforms=data.platforms, sentence=answer.text[0])
        answer = replace(answer, verdict="unknown", cell=None, text=[first, *answer.text[1:]])
    if config.symptoms:
        return _add_match(data, config, cells, given, answer)
    if answer.verdict in ("ok", "broken") and config.guessed:
        answer = _add_doubt(answer, say("guessed", axes=join_words(config.guessed)))
    return _add_unread_text(data, config, answer) if config.unread else answer


def _add_match(
    data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues, answer: CheckAnswer
) -> CheckAnswer:
    """Lead with the failure that the text shows, and give its fixes unless the user's values rule it out."""
    trace = "stack" if config.trace == "stack" else "error"
    possible = filter_by_values(data, cells, select_measured_values(data, cells, given))
    for index in config.symptoms:
        failing = [cell for cell in possible if index in cell.findings and answer.cell in (None, cell.id)]
        if not failing:
            continue
        finding = data.findings[index].shown
        fixes = answer.fixes if answer.finding is finding and answer.fixes else find_fixes(data, cells, failing)
        verdict = "depends" if not given and answer.verdict == "unknown" else answer.verdict
        text = [say("match", trace=trace), *answer.text]
        return replace(answer, verdict=verdict, finding=finding, fixes=fixes, matched=True, text=text)
    answer = _add_doubt(answer, say("match_elsewhere", trace=trace))
    return replace(answer, cell=None, finding=_remove_advice(data.findings[config.symptoms[0]].shown), fixes=[])


def _add_unread_text(data: CheckData, config: UserConfig, answer: CheckAnswer) -> CheckAnswer:
    """Say what is known of text that is no listing and matches no finding. It may report a failure, so it is not ok."""
    verdict = "unknown" if answer.verdict == "ok" else answer.verdict
    if config.other_failure:
        trace = "error" if config.trace == "error" else "crash"
        answer = _add_doubt(answer, say("no_match", trace=trace, failure=config.other_failure))
        # The finding is about the user's versions, not about their error, so it comes after both.
        return replace(answer, verdict=verdict, text=[" ".join(answer.text[:2]), *answer.text[2:]])
    sentence = say("resembles") if config.resembles else say("not_understood", line=config.unread)
    if config.resembles and not answer.finding:
        finding = _remove_advice(data.findings[config.resembles[0]].shown)
        return replace(_add_doubt(answer, sentence), verdict=verdict, finding=finding)
    return _add_doubt(answer, sentence) if answer.verdict == "ok" else replace(answer, text=[*answer.text, sentence])


def _explain_finding(data: CheckData, finding: Finding | None) -> list[str]:
    if finding is None:
        return []
    own_fix = next((known.own_fix for known in data.findings if known.shown is finding), "")
    sentences = (f"{finding.text}.", finding.summary, finding.note, finding.fix, own_fix)
    return [sentence for sentence in sentences if sentence]


def _describe_cell(data: CheckData, answer: CheckAnswer) -> list[str]:
    """Name the other failures and the measurements of the user's cell."""
    cell = next((cell for cell in data.cells if cell.id == answer.cell), None)
    if cell is None:
        return []
    findings = [data.findings[index].shown for index in cell.findings]
    others = [finding for finding in findings if answer.finding and finding is not answer.finding]
    sentences = [say("also_fails", summary=finding.summary) for finding in others[: LIMITS["failures"]]]
    if len(others) > LIMITS["failures"]:
        sentences.append(say("more_failures"))
    return sentences + [data.notes[index] for index in cell.notes]


def _describe_rivals(data: CheckData, config: UserConfig, given: AxisValues) -> list[str]:
    """Say what each value does, for the axes of which the text gives several."""
    sentences = []
    for position in list_unread_axes(data, given):
        axis = data.axes[position].name
        values = config.rivals.get(axis, [])
        if values:
            sentences.append(say("rivals", axis=axis, values=join_words(values)))
            sentences += describe_values(data, data.cells, given, position, values)
    return sentences


def _decide_by_values(
    data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues
) -> CheckAnswer:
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


def _add_doubt(answer: CheckAnswer, sentence: str) -> CheckAnswer:
    """Lead the answer with the reason why it is not known."""
    first, *rest = answer.text
    if answer.verdict != "unknown":
        first = say("as_measured", sentence=first)
    return replace(answer, verdict="unknown", text=[sentence, first, *rest])


def _remove_advice(finding: Finding) -> Finding:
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
        answer = replace(answer, finding=answer.finding and _remove_advice(answer.finding), fixes=[])
    return replace(_add_doubt(answer, sentence), cell=None)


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
    pins = _get_pins(data, cell)
    pins = [pin for pin in pins if pin.package.kind in ("pip", "python") or config.has(pin.package.key)]
    different = [pin for pin in pins if config.installed.get(pin.package.key, pin.version) != pin.version]
    described = [_describe_pin(pin, config) for pin in different]
    differences += [words for words in described if words not in answer.text[0]]
    text = list(answer.text)
    if differences:
        text.append(say("differences", differences=join_words(differences)))
    unlisted = [f"{pin.package.name} {pin.version}" for pin in pins if pin.package.key not in config.installed]
    if answer.verdict in ("ok", "broken") and unlisted and not config.is_chosen:
        text.append(say("not_compared", names=join_words(unlisted)))
    is_passing = answer.verdict != "depends" and not is_failing(cell)
    differs = is_passing and any(pin.package.kind == "pip" for pin in different)
    return replace(answer, text=text, differs_from=cell.id if differs else None)
