"""Decide the answer from the user's values, their platform, and any pasted stack or error."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.model import LIMITS, CheckCell, CheckData
from envdoctor.check.data.sentences import DIAGNOSE, join_words, say
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig
from envdoctor.check.verdict.cells import filter_by_values, find_fixes, list_unread_axes, select_measured_values
from envdoctor.check.verdict.configuration import add_doubt, decide_by_values, remove_advice
from envdoctor.check.verdict.describe import describe_values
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
    answer = decide_by_values(data, config, cells, given)
    if not own:
        first = say("other_platform", platform=config.platform, platforms=data.platforms, sentence=answer.text[0])
        answer = replace(answer, verdict="unknown", cell=None, text=[first, *answer.text[1:]])
    if config.symptoms:
        return _add_match(data, config, cells, given, answer)
    if answer.verdict in ("ok", "broken") and config.guessed:
        answer = add_doubt(answer, say("guessed", axes=join_words(config.guessed)))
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
    answer = add_doubt(answer, say("match_elsewhere", trace=trace))
    return replace(answer, cell=None, finding=remove_advice(data.findings[config.symptoms[0]].shown), fixes=[])


def _add_unread_text(data: CheckData, config: UserConfig, answer: CheckAnswer) -> CheckAnswer:
    """Say what is known of text that is no listing and matches no finding. It may report a failure, so it is not ok."""
    verdict = "unknown" if answer.verdict == "ok" else answer.verdict
    if config.other_failure:
        trace = "error" if config.trace == "error" else "crash"
        answer = add_doubt(answer, say("no_match", trace=trace, failure=config.other_failure))
        # The finding is about the user's versions, not about their error, so it comes after both.
        return replace(answer, verdict=verdict, text=[" ".join(answer.text[:2]), *answer.text[2:]])
    sentence = say("resembles") if config.resembles else say("not_understood", line=config.unread)
    if config.resembles and not answer.finding:
        finding = remove_advice(data.findings[config.resembles[0]].shown)
        return replace(add_doubt(answer, sentence), verdict=verdict, finding=finding)
    return add_doubt(answer, sentence) if answer.verdict == "ok" else replace(answer, text=[*answer.text, sentence])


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
