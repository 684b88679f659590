"""Describe a configuration that was not measured, by the closest ones that were."""

from collections.abc import Sequence

from envdoctor.check.data.model import CheckAxis, CheckCell, CheckData
from envdoctor.check.model import NOT_INSTALLED, AxisValues, CheckAnswer, Neighbour, UserConfig
from envdoctor.check.verdict.cells import filter_by_value, filter_by_values, filter_installable, list_unread_axes
from envdoctor.check.verdict.describe import describe_behaviour, join_words
from envdoctor.check.verdict.pins import find_unmet_pins
from envdoctor.util.versions import sort_key


def describe_unmeasured(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> CheckAnswer:
    """Return the answer when no cell has all the user's values."""
    known = {}
    unknown = {}
    for position, text in given.items():
        if filter_by_value(data, cells, position, text):
            known[position] = text
        else:
            unknown[position] = text
    if not unknown:
        return CheckAnswer(text=["Each of these values was measured, but not this combination."])
    similar = filter_by_values(data, filter_installable(cells), known)
    neighbours = []
    sentences = []
    for position, text in unknown.items():
        part = _describe_unmeasured_value(data, similar, position, text, known)
        neighbours += part.neighbours
        sentences += part.text
    return CheckAnswer(neighbours=neighbours, text=list(dict.fromkeys(sentences)))


def _describe_unmeasured_value(
    data: CheckData, cells: Sequence[CheckCell], position: int, text: str, known: AxisValues
) -> CheckAnswer:
    """Say that one value was not measured, and what the measured values next to it do."""
    axis = data.axes[position]
    sentences = [f"{axis.name} is not installed." if text == NOT_INSTALLED else f"{axis.name} {text} was not measured."]
    known_names = [data.axes[other].name for other in known]
    opening = f"With your {join_words(known_names, 'and')}, its" if known_names else "Its"
    unread = list_unread_axes(data, known)
    unread.remove(position)
    measured = {cell.values[position] for cell in cells}
    neighbours = []
    for value in _find_nearest_values(axis, text, measured):
        value_cells = [cell for cell in cells if cell.values[position] == value]
        sentence = f"{opening} neighbour {value} {describe_behaviour(data, value_cells, unread, 'when')}."
        note = _find_note(data, value_cells)
        neighbours.append(Neighbour(axis.name, value, sentence, note))
        sentences.append(sentence)
        if note:
            sentences.append(note)
    names = [value.name for value in axis.values if value.name in measured]
    if names and not neighbours:
        sentences.append(f"Measured: {join_words(names, 'and')}.")
    return CheckAnswer(neighbours=neighbours, text=sentences)


def _find_note(data: CheckData, cells: Sequence[CheckCell]) -> str | None:
    """Return the note, or else the summary, of the first finding among the cells."""
    for cell in cells:
        if cell.finding is not None:
            finding = data.findings[cell.finding].shown
            return finding.note or finding.summary or None
    return None


def _find_nearest_values(axis: CheckAxis, text: str, measured: set[str | None]) -> list[str]:
    """Return the measured values just below and just above the text."""
    key = sort_key(text, axis.order)
    if key is None:
        return []
    below = []
    above = []
    for value in axis.ordered:
        if value not in measured:
            continue
        if sort_key(value, axis.order) > key:
            above.append(value)
        else:
            below.append(value)
    return below[-1:] + above[:1]


def describe_closest_date(
    data: CheckData, cells: Sequence[CheckCell], position: int, config: UserConfig
) -> CheckAnswer:
    """Describe the date whose packages are most like the user's. A date itself cannot be read from a machine."""
    closest = min(reversed(cells), key=lambda cell: len(find_unmet_pins(data, cell, config)))
    pins = [f"{package.name} {version}" for package, version in find_unmet_pins(data, closest, config)]
    label = f"{data.axes[position].name} {closest.values[position]}"
    behaviour = describe_behaviour(data, [closest], [], "when")
    return CheckAnswer(
        text=[
            "These packages are not what any measured date resolved to.",
            f"The closest is {label}, which {behaviour}; it had {join_words(pins, 'and')}.",
        ]
    )
