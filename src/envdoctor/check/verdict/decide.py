"""Decide the answer from the user's values, their platform, and any pasted stack or error."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.model import LIMITS, CheckCell, CheckData, ShownFinding
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig
from envdoctor.check.verdict.cells import (
    filter_by_values,
    find_fixes,
    list_unread_axes,
    select_measured_values,
)
from envdoctor.check.verdict.configuration import decide_by_values
from envdoctor.check.verdict.describe import describe_values


def decide(data: CheckData, config: UserConfig) -> CheckAnswer:
    """Return the answer of one matrix for the user's configuration."""
    given = {}
    for position, axis in enumerate(data.axes):
        if config.values.get(axis.name):
            given[position] = config.values[axis.name]
    answer = _decide_verdict(data, config, given)
    first, *rest = answer.text
    text = [
        first,
        *_explain_finding(data, answer.finding),
        *rest,
        *_describe_cell(data, answer),
        *_describe_rivals(data, config, given),
    ]
    text += data.variations + config.notes
    if answer.differs_from:
        text.append(say("diagnose"))
    values = {data.axes[position].name: value for position, value in given.items()}
    return replace(answer, matrix=data.name, values=values, text=list(dict.fromkeys(text)))


def _decide_verdict(data: CheckData, config: UserConfig, given: AxisValues) -> CheckAnswer:
    if not data.cells:
        return CheckAnswer(text=[say("no_cells")])
    own = [cell for cell in data.cells if data.settings[cell.setting].platform.startswith(config.platform or "")]
    cells = own or data.cells
    answer = decide_by_values(data, config, cells, given)
    if not own:
        first = say("other_platform", platform=config.platform, platforms=data.platforms, sentence=answer.text[0])
        answer = replace(answer, verdict="unknown", cell=None, text=[first, *answer.text[1:]])
    if config.symptoms:
        return _add_match(data, config, cells, given, answer)
    if config.trace:
        return _add_trouble(data, config, answer)
    if answer.verdict == "ok" and config.mentioned:
        return _put_first(answer, say("mentioned", axes=join_words(config.mentioned)))
    return answer


def _put_first(answer: CheckAnswer, sentence: str) -> CheckAnswer:
    """Lead the answer with a sentence that rules out "ok"."""
    first, *rest = answer.text
    if answer.verdict != "unknown":
        first = say("as_measured", sentence=first)
    verdict = "unknown" if answer.verdict == "ok" else answer.verdict
    return replace(answer, verdict=verdict, text=[sentence, first, *rest])


def _add_match(
    data: CheckData, config: UserConfig, cells: Sequence[CheckCell], given: AxisValues, answer: CheckAnswer
) -> CheckAnswer:
    """Lead with the failure that the text shows, and give its fixes unless the user's values rule it out."""
    trace = "stack" if config.trace == "stack" else "error"
    possible = filter_by_values(data, cells, select_measured_values(data, cells, given))
    for index in config.symptoms:
        failing = [
            cell
            for cell in possible
            if index in (cell.finding, *cell.other_findings) and answer.cell in (None, cell.id)
        ]
        if not failing:
            continue
        finding = data.findings[index].shown
        fixes = answer.fixes if answer.finding is finding and answer.fixes else find_fixes(data, cells, failing)
        verdict = "depends" if not given and answer.verdict == "unknown" else answer.verdict
        text = [say("match", trace=trace), *answer.text]
        return replace(answer, verdict=verdict, finding=finding, fixes=fixes, matched=True, text=text)
    answer = _put_first(answer, say("match_elsewhere", trace=trace))
    return replace(answer, verdict="unknown", cell=None, finding=_remove_advice(data, config.symptoms[0]), fixes=[])


def _add_trouble(data: CheckData, config: UserConfig, answer: CheckAnswer) -> CheckAnswer:
    """Say how a crash, hang or error that matches no finding compares with them."""
    if config.is_distinct:
        # The finding is about the user's versions, not about their error, so it comes after both.
        answer = _put_first(answer, say("no_match", trace="error" if config.trace == "error" else "crash"))
        return replace(answer, text=[" ".join(answer.text[:2]), *answer.text[2:]])
    sentence = say("resembles" if config.resembles else "not_comparable")
    if answer.finding:
        return replace(answer, text=[*answer.text, sentence])
    finding = _remove_advice(data, config.resembles[0]) if config.resembles else None
    return replace(_put_first(answer, sentence), finding=finding)


def _remove_advice(data: CheckData, index: int) -> ShownFinding:
    """Return a finding without its advice, which is for a configuration that this user may not have."""
    return replace(data.findings[index].shown, note=None, fix=None, link=None)


def _explain_finding(data: CheckData, finding: ShownFinding | None) -> list[str]:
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
    findings = [data.findings[index].shown for index in (cell.finding, *cell.other_findings) if index is not None]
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
