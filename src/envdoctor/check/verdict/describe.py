"""Describe in words what a set of cells does."""

from collections.abc import Sequence

from envdoctor.analysis.sentences import VERBS
from envdoctor.check.data.model import CheckCell, CheckData
from envdoctor.check.verdict.cells import is_failing
from envdoctor.outcome import WORST_FIRST

MAX_NAMED = 8
# The values that are allowed on each axis, by the axis's position.
_Condition = dict[int, list[str | None]]


def join_words(items: Sequence[str], conjunction: str) -> str:
    """Join the items as "a, b and c". A long list ends in "3 more"."""
    if len(items) > MAX_NAMED:
        items = [*items[: MAX_NAMED - 1], f"{len(items) - MAX_NAMED + 1} more"]
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def describe_behaviour(data: CheckData, cells: Sequence[CheckCell], unread: Sequence[int], preferred: str) -> str:
    """Return a phrase such as "passes" or "crashes unless model is none".

    `preferred` is "when" or "unless": the form to use if both are true.
    """
    failing = [cell for cell in cells if is_failing(cell)]
    passing = [cell for cell in cells if not is_failing(cell)]
    if not failing:
        return "passes"
    outcomes = {cell.outcome for cell in failing}
    verbs = [VERBS[outcome][0] for outcome in WORST_FIRST if outcome in outcomes]
    phrase = join_words(verbs, "or") or "fails"
    if all(cell.flaky for cell in failing):
        phrase = f"sometimes {phrase}"
    if not passing:
        return phrase
    conditions = {
        "when": _describe_condition(data, failing, passing, unread),
        "unless": _describe_condition(data, passing, failing, unread),
    }
    for form in (preferred, "when", "unless"):
        if conditions[form]:
            return f"{phrase} {form} {conditions[form]}"
    return f"{phrase} in {len(failing)} of {len(cells)} measured configurations"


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
        parts.append(f"{data.axes[position].name} is {join_words(names, 'or')}")
    return " and ".join(parts)


def _matches_any(condition: _Condition, cells: list[CheckCell]) -> bool:
    for position, values in condition.items():
        allowed = set(values)
        cells = [cell for cell in cells if cell.values[position] in allowed]
    return bool(cells)
