"""Describe a configuration that was not measured, by the closest ones that were."""

import re
from collections.abc import Sequence

from envdoctor.check.data.model import LIMITS, NOT_INSTALLED, CheckAxis, CheckCell, CheckData
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import AxisValues, CheckAnswer, Neighbour
from envdoctor.check.pasted.text import rewrite
from envdoctor.check.pasted.versions import LEADING_VERSION, SORT_RULES
from envdoctor.check.verdict.cells import filter_by_values, filter_installable, list_unread_axes, select_measured_values
from envdoctor.check.verdict.describe import describe_behaviour, describe_values


def describe_unmeasured(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> CheckAnswer:
    """Return the answer when no cell has all the user's values."""
    known = select_measured_values(data, cells, given)
    if len(known) == len(given):
        return CheckAnswer(text=[say("no_combination")])
    similar = filter_by_values(data, filter_installable(cells), known)
    neighbours = []
    sentences = []
    for position, text in given.items():
        if position in known:
            continue
        axis = data.axes[position]
        sentences.append(say("not_installed" if text == NOT_INSTALLED else "unmeasured", axis=axis.name, value=text))
        measured = {cell.values[position] for cell in similar}
        nearest = _find_nearest_values(axis, text, measured)
        for value in nearest:
            neighbour = _describe_neighbour(data, similar, position, value, known)
            neighbours.append(neighbour)
            sentences += filter(None, [neighbour.text, neighbour.note])
        if measured and not nearest:
            names = [value.name for value in axis.values if value.name in measured]
            sentences.append(say("measured", values=join_words(names)))
            if len(names) <= LIMITS["described"]:
                sentences += describe_values(data, similar, known, position, names)
    return CheckAnswer(neighbours=neighbours, text=list(dict.fromkeys(sentences)))


def _describe_neighbour(
    data: CheckData, cells: Sequence[CheckCell], position: int, value: str, known: AxisValues
) -> Neighbour:
    cells = [cell for cell in cells if cell.values[position] == value]
    behaviour = describe_behaviour(data, cells, list_unread_axes(data, {**known, position: value}), "when")
    axes = join_words([data.axes[other].name for other in known])
    sentence = say("neighbour_with" if known else "neighbour", axes=axes, value=value, behaviour=behaviour)
    findings = [data.findings[cell.findings[0]].shown for cell in cells if cell.findings]
    note = findings[0].note or findings[0].summary if findings else None
    return Neighbour(data.axes[position].name, value, sentence, note or None)


def make_sort_key(version: str) -> str:
    """Return text that sorts as versions, Debian versions and dates do. It is simple enough to have in the page too."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), rewrite(SORT_RULES, version.lower()))


def _find_nearest_values(axis: CheckAxis, text: str, measured: set[str | None]) -> list[str]:
    """Return the measured values just below and just above the text."""
    if not re.search(LEADING_VERSION, text):
        return []
    key = make_sort_key(text)
    values = [value for value in axis.ordered if value in measured]
    below = [value for value in values if make_sort_key(value) <= key]
    above = [value for value in values if value not in below]
    return below[-1:] + above[:1]
