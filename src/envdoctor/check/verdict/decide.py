"""From a reading to its answer: the configuration, the platform and any pasted stack, weighed together."""

from msgspec.structs import replace

from envdoctor.check.data.model import CheckData, ShownFinding
from envdoctor.check.model import CheckAnswer, Given, UserConfig
from envdoctor.check.verdict.configuration import because, by_configuration, dated_axis
from envdoctor.check.verdict.describe import list_of
from envdoctor.outcome import Outcome


def decide(guide: CheckData, reading: UserConfig) -> CheckAnswer:
    given = {at: text for at, axis in enumerate(guide.axes) if (text := reading.values.get(axis.name))}
    answer = _decide(guide, reading, given)
    unmatched = [f"The pasted {reading.trace} matches no known failure."] if reading.trace else []
    return replace(
        answer,
        matrix=guide.name,
        values={guide.axes[position].name: text for position, text in given.items()},
        text=[*answer.text, *([] if reading.symptoms else unmatched), *reading.notes],
    )


def _decide(guide: CheckData, reading: UserConfig, given: Given) -> CheckAnswer:
    if not guide.cells:
        return CheckAnswer(text=["No cell of this matrix has been measured."])
    suspects = [guide.findings[index].shown for index in reading.symptoms]
    trace = reading.trace or "error"
    if not given and dated_axis(guide, reading, given) is None:
        return _by_trace_alone(suspects, trace)
    platforms = [guide.settings[cell.setting].platform for cell in guide.cells]
    cells = [cell for cell, on in zip(guide.cells, platforms, strict=True) if on.startswith(reading.platform or "")]
    if not cells:
        measured_on = list_of(list(dict.fromkeys(platforms)), "and")
        there = by_configuration(guide, reading, guide.cells, given).text[0]
        return CheckAnswer(text=[f"Nothing was measured on {reading.platform}.", f"On {measured_on}: {there}"])
    answer = by_configuration(guide, reading, cells, given)
    if not suspects:
        return answer
    if answer.finding in suspects:
        return replace(answer, text=[*answer.text, f"The pasted {trace} matches this failure."])
    # The finding's advice is for a configuration that this user does not have.
    return CheckAnswer(
        finding=replace(suspects[0], note=None, fix=None, link=None),
        neighbours=answer.neighbours,
        text=[
            f"Same {trace}, different configuration: it matches a failure that was measured elsewhere.",
            f"{suspects[0].text}.",
            *(answer.text if answer.verdict == "unknown" else [f"As measured: {answer.text[0]}"]),
        ],
    )


def _by_trace_alone(suspects: list[ShownFinding], trace: str) -> CheckAnswer:
    if not suspects:
        return CheckAnswer(text=["Nothing that this matrix varies was read."])
    finding = min(suspects, key=lambda suspect: (suspect.outcome is Outcome.CRASH) != (trace == "stack"))
    first = (
        f"The {trace} matches a known failure. Whether it is yours depends on your configuration, which was not read."
    )
    return CheckAnswer(verdict="depends", finding=finding, text=[first, *because(finding)])
