"""Find the measured cells that match a user's configuration or are closest to it, and describe what they do."""

import re
from collections.abc import Sequence

from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import (
    LIMITS,
    NOT_INSTALLED,
    VERBS_WORST_FIRST,
    AxisValues,
    CheckAnswer,
    CheckAxis,
    CheckCell,
    CheckData,
    FixCommand,
    Neighbour,
)
from envdoctor.check.pasted.text import LEADING_VERSION, NOT_A_BUILD, SORT_RULES, SPELLING_RULES, rewrite
from envdoctor.outcome import Outcome


def is_failing(cell: CheckCell) -> bool:
    """Return whether the cell failed in any attempt."""
    return cell.outcome is not Outcome.PASS or cell.flaky


def filter_installable(cells: Sequence[CheckCell]) -> list[CheckCell]:
    return [cell for cell in cells if cell.outcome is not Outcome.UNINSTALLABLE]


def is_extension(text: str, value: str, separators: str = ".-+") -> bool:
    """Return whether `text` is `value` followed by one of the separators, as 7.3.0 is an extension of 7."""
    return len(text) > len(value) and text.startswith(value) and text[len(value)] in separators


def _match_axis_value(axis: CheckAxis, spellings: set[str], text: str) -> str | None:
    """Return the longest value of the axis that the text equals or is a build of."""
    names = []
    for value in axis.values:
        suffix = text[len(value.name) :]
        is_build = is_extension(text, value.name, value.extends_at) and not re.search(NOT_A_BUILD, suffix)
        if is_build or value.name in spellings:
            names.append(value.name)
    return max(names, key=len, default=None)


def filter_by_values(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> list[CheckCell]:
    """Return the cells whose value or exact version matches on every axis that was read."""
    for position, text in given.items():
        spellings = {text, rewrite(SPELLING_RULES, text)}
        name = _match_axis_value(data.axes[position], spellings, text)
        matching = []
        for cell in cells:
            if (name is not None and cell.values[position] == name) or (cell.held and cell.held[position] in spellings):
                matching.append(cell)
        cells = matching
    return list(cells)


def select_measured_values(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> AxisValues:
    """Return those of the user's values that some cell has."""
    return {position: text for position, text in given.items() if filter_by_values(data, cells, {position: text})}


def list_unread_axes(data: CheckData, given: AxisValues) -> list[int]:
    return [position for position in range(len(data.axes)) if position not in given]


def find_fixes(data: CheckData, cells: Sequence[CheckCell], candidates: Sequence[CheckCell]) -> list[FixCommand]:
    """Return the smallest changes that pass, whichever of `candidates` the user really has."""
    passing = {tuple(cell.values) for cell in cells if not (is_failing(cell) or cell.unconfirmed)}
    proposals: dict[str, FixCommand] = {}
    for cell in candidates:
        for index in cell.fixes:
            proposals.setdefault(str(data.fixes[index].change), data.fixes[index])
    tried = list(proposals.values())[: LIMITS["tried"]]
    working = [fix for fix in tried if all(_apply_fix(data, fix, cell) in passing for cell in candidates)]
    return sorted(working, key=lambda fix: len(fix.change))[: LIMITS["fixes"]]


def _apply_fix(data: CheckData, fix: FixCommand, cell: CheckCell) -> tuple[str | None, ...]:
    return tuple(fix.change.get(axis.name, value) for axis, value in zip(data.axes, cell.values, strict=True))


def describe_behaviour(data: CheckData, cells: Sequence[CheckCell], unread: Sequence[int], preferred: str) -> str:
    """Return a phrase such as "passes" or "crashes unless model is none".

    `preferred` is "when" or "unless": the form to use if both are true.
    """
    failing = [cell for cell in cells if is_failing(cell)]
    passing = [cell for cell in cells if not is_failing(cell)]
    if not failing:
        return say("unconfirmed" if any(cell.unconfirmed for cell in cells) else "passes")
    outcomes = {cell.outcome for cell in failing}
    verbs = [verb for outcome, verb in VERBS_WORST_FIRST if outcome in outcomes]
    phrase = join_words(verbs, "or") or "fails"
    if all(cell.flaky for cell in failing):
        phrase = say("sometimes", phrase=phrase)
    if not passing:
        return phrase
    is_confirmed = not any(cell.unconfirmed for cell in passing)
    conditions = {
        "when": _describe_condition(data, failing, passing, unread),
        "unless": _describe_condition(data, passing, failing, unread) if is_confirmed else None,
    }
    for form in (preferred, "when", "unless"):
        if conditions[form]:
            return f"{phrase} {form} {conditions[form]}"
    return say("partly", phrase=phrase, count=len(failing), total=len(cells))


def describe_values(
    data: CheckData, cells: Sequence[CheckCell], given: AxisValues, position: int, values: Sequence[str]
) -> list[str]:
    """Say what each of some values of one axis does with the user's other values, if that was measured."""
    sentences = []
    for value in values:
        chosen = {**given, position: value}
        measured = filter_installable(filter_by_values(data, cells, chosen))
        if measured:
            behaviour = describe_behaviour(data, measured, list_unread_axes(data, chosen), "when")
            sentences.append(say("value_does", axis=data.axes[position].name, value=value, behaviour=behaviour))
    return sentences


def _describe_condition(
    data: CheckData, inside: list[CheckCell], outside: list[CheckCell], unread: Sequence[int]
) -> str | None:
    """Return a condition on the unread axes that is true for all of `inside` and none of `outside`, if there is one."""
    allowed = {position: dict.fromkeys(cell.values[position] for cell in inside) for position in unread}

    def matches_outside(positions: list[int]) -> bool:
        return any(all(cell.values[position] in allowed[position] for position in positions) for cell in outside)

    needed = [position for position in unread if None not in allowed[position]]
    if matches_outside(needed):
        return None
    parts = []
    for position in list(needed):
        if matches_outside([other for other in needed if other != position]):
            values = join_words([str(value) for value in allowed[position]], "or")
            parts.append(say("axis_is", axis=data.axes[position].name, values=values))
        else:
            needed.remove(position)
    return " and ".join(parts)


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
