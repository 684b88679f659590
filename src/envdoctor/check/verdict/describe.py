"""Describe in words what a set of cells does."""

from collections.abc import Sequence

from envdoctor.check.data.model import VERBS_WORST_FIRST, CheckCell, CheckData
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import AxisValues
from envdoctor.check.verdict.cells import filter_by_values, filter_installable, is_failing, list_unread_axes

# The values that are allowed on each axis, by the axis's position.
_Condition = dict[int, list[str | None]]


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
    condition: _Condition = {}
    for position in unread:
        values = list(dict.fromkeys(cell.values[position] for cell in inside))
        if None not in values:
            condition[position] = values
    if _matches_any(condition, outside):
        return None
    for position in list(condition):
        shorter = dict(condition)
        del shorter[position]
        if not _matches_any(shorter, outside):
            condition = shorter
    parts = []
    for position, values in condition.items():
        names = [str(value) for value in values]
        parts.append(say("axis_is", axis=data.axes[position].name, values=join_words(names, "or")))
    return " and ".join(parts)


def _matches_any(condition: _Condition, cells: list[CheckCell]) -> bool:
    for position, values in condition.items():
        allowed = set(values)
        cells = [cell for cell in cells if cell.values[position] in allowed]
    return bool(cells)
