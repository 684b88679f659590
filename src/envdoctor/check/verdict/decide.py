"""Decide the answer from the user's values, their platform, and any pasted stack or error."""

from msgspec.structs import replace

from envdoctor.check.data.model import CheckData, ShownFinding
from envdoctor.check.model import AxisValues, CheckAnswer, UserConfig
from envdoctor.check.verdict.configuration import decide_by_values, explain_finding, find_date_axis
from envdoctor.check.verdict.describe import join_words
from envdoctor.outcome import Outcome


def decide(data: CheckData, config: UserConfig) -> CheckAnswer:
    """Return the answer of one matrix for the user's configuration."""
    given = {}
    values = {}
    for position, axis in enumerate(data.axes):
        value = config.values.get(axis.name)
        if value:
            given[position] = value
            values[axis.name] = value
    answer = _decide_verdict(data, config, given)
    text = list(answer.text)
    if config.trace and not config.symptoms:
        text.append(f"The pasted {config.trace} matches no known failure.")
    return replace(answer, matrix=data.name, values=values, text=text + config.notes)


def _decide_verdict(data: CheckData, config: UserConfig, given: AxisValues) -> CheckAnswer:
    if not data.cells:
        return CheckAnswer(text=["No cell of this matrix has been measured."])
    matched = [data.findings[index].shown for index in config.symptoms]
    trace = config.trace or "error"
    if not given and find_date_axis(data, config, given) is None:
        return _decide_by_trace(matched, trace)
    cells = [cell for cell in data.cells if data.settings[cell.setting].platform.startswith(config.platform or "")]
    if not cells:
        return _describe_other_platforms(data, config, given)
    answer = decide_by_values(data, config, cells, given)
    if not matched:
        return answer
    if answer.finding in matched:
        return replace(answer, text=[*answer.text, f"The pasted {trace} matches this failure."])
    return _describe_other_configuration(answer, matched[0], trace)


def _decide_by_trace(matched: list[ShownFinding], trace: str) -> CheckAnswer:
    """Return the answer when no value was read. A stack prefers a crash, and an error prefers any other finding."""
    if not matched:
        return CheckAnswer(text=["Nothing that this matrix varies was read."])
    finding = matched[0]
    for candidate in matched:
        if (candidate.outcome is Outcome.CRASH) == (trace == "stack"):
            finding = candidate
            break
    first = (
        f"The {trace} matches a known failure. Whether it is yours depends on your configuration, which was not read."
    )
    return CheckAnswer(verdict="depends", finding=finding, text=[first, *explain_finding(finding)])


def _describe_other_platforms(data: CheckData, config: UserConfig, given: AxisValues) -> CheckAnswer:
    """Return the answer when nothing was measured on the user's platform."""
    platforms = dict.fromkeys(data.settings[cell.setting].platform for cell in data.cells)
    measured_on = join_words(list(platforms), "and")
    result = decide_by_values(data, config, data.cells, given).text[0]
    return CheckAnswer(text=[f"Nothing was measured on {config.platform}.", f"On {measured_on}: {result}"])


def _describe_other_configuration(answer: CheckAnswer, finding: ShownFinding, trace: str) -> CheckAnswer:
    """Return the answer when the pasted trace matches a finding that the user's values do not."""
    text = [f"Same {trace}, different configuration: it matches a failure that was measured elsewhere."]
    text.append(f"{finding.text}.")
    if answer.verdict == "unknown":
        text += answer.text
    else:
        text.append(f"As measured: {answer.text[0]}")
    # The finding's advice is for a configuration that this user does not have.
    without_advice = replace(finding, note=None, fix=None, link=None)
    return CheckAnswer(finding=without_advice, neighbours=answer.neighbours, text=text)
