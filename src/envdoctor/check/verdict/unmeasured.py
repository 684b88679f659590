"""What can be said of a configuration that was not measured."""

from collections.abc import Sequence

from envdoctor.check.data.model import CheckAxis, CheckCell, CheckData
from envdoctor.check.model import NOT_INSTALLED, CheckAnswer, Given, Neighbour, UserConfig
from envdoctor.check.verdict.cells import fitting, installable, narrowed
from envdoctor.check.verdict.describe import behaviour, list_of
from envdoctor.check.verdict.pins import unmet_pins
from envdoctor.util.versions import sort_key


def unmeasured(guide: CheckData, cells: Sequence[CheckCell], given: Given) -> CheckAnswer:
    strange = {position: text for position, text in given.items() if not fitting(guide, cells, position, text)}
    if not strange:
        return CheckAnswer(text=["Each of these values was measured, but not this combination."])
    known = {position: text for position, text in given.items() if position not in strange}
    near = narrowed(guide, installable(cells), known)
    unread = [position for position in range(len(guide.axes)) if position not in known]
    parts = [_about_axis(guide, near, position, text, unread) for position, text in strange.items()]
    return CheckAnswer(
        neighbours=[neighbour for part in parts for neighbour in part.neighbours],
        text=list(dict.fromkeys(sentence for part in parts for sentence in part.text)),
    )


def _about_axis(
    guide: CheckData, cells: Sequence[CheckCell], position: int, text: str, unread: list[int]
) -> CheckAnswer:
    axis = guide.axes[position]
    measured = {cell.values[position] for cell in cells}
    sentences = [f"{axis.name} is not installed." if text == NOT_INSTALLED else f"{axis.name} {text} was not measured."]
    yours = [other.name for at, other in enumerate(guide.axes) if at not in unread]
    opening = f"With your {list_of(yours, 'and')}, its" if yours else "Its"
    neighbours = []
    for value in _nearest_values(axis, text, measured):
        own = [cell for cell in cells if cell.values[position] == value]
        finding = next((guide.findings[cell.finding].shown for cell in own if cell.finding is not None), None)
        said = f"{opening} neighbour {value} {behaviour(guide, own, [at for at in unread if at != position], 'when')}."
        note = (finding.note or finding.summary or None) if finding else None
        neighbours.append(Neighbour(axis.name, value, said, note))
        sentences += [said, note] if note else [said]
    if not neighbours and (names := [value.name for value in axis.values if value.name in measured]):
        sentences.append(f"Measured: {list_of(names, 'and')}.")
    return CheckAnswer(neighbours=neighbours, text=sentences)


def _nearest_values(axis: CheckAxis, text: str, measured: set[str | None]) -> list[str]:
    own = sort_key(text, axis.order)
    if own is None:
        return []
    ordered = [value for value in axis.ordered if value in measured]
    below = sum(not sort_key(value, axis.order) > own for value in ordered)
    return ordered[max(below - 1, 0) : below + 1]


def closest_date(guide: CheckData, cells: Sequence[CheckCell], position: int, reading: UserConfig) -> CheckAnswer:
    """A date cannot be read from a machine, but what was resolved on it can be compared."""
    closest = min(reversed(cells), key=lambda cell: len(unmet_pins(guide, cell, reading)))
    pins = list_of([f"{package.name} {version}" for package, version in unmet_pins(guide, closest, reading)], "and")
    label = f"{guide.axes[position].name} {closest.values[position]}"
    return CheckAnswer(
        text=[
            "These packages are not what any measured date resolved to.",
            f"The closest is {label}, which {behaviour(guide, [closest], [], 'when')}; it had {pins}.",
        ]
    )
