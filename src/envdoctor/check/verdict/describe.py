"""What a set of cells does, in words."""

from collections.abc import Sequence

from envdoctor.analysis.sentences import VERBS
from envdoctor.check.data.model import CheckCell, CheckData
from envdoctor.check.verdict.cells import fails
from envdoctor.outcome import WORST_FIRST

MAX_NAMED = 8
_Box = dict[int, dict[str | None, None]]


def list_of(items: Sequence[str], word: str) -> str:
    if len(items) > MAX_NAMED:
        items = [*items[: MAX_NAMED - 1], f"{len(items) - MAX_NAMED + 1} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def behaviour(guide: CheckData, cells: Sequence[CheckCell], unread: Sequence[int], word: str) -> str:
    """Such as "passes" or "crashes unless model is none". `word` is the form to prefer where both are true."""
    failing, passing = [cell for cell in cells if fails(cell)], [cell for cell in cells if not fails(cell)]
    if not failing:
        return "passes"
    outcomes = {cell.outcome for cell in failing}
    verb = list_of([VERBS[outcome][0] for outcome in WORST_FIRST if outcome in outcomes], "or") or "fails"
    said = f"sometimes {verb}" if all(cell.flaky for cell in failing) else verb
    if not passing:
        return said
    forms = {"when": _condition(guide, failing, passing, unread), "unless": _condition(guide, passing, failing, unread)}
    form = next((name for name in (word, *forms) if forms[name]), None)
    if form:
        return f"{said} {form} {forms[form]}"
    return f"{said} in {len(failing)} of {len(cells)} measured configurations"


def _condition(
    guide: CheckData, inside: list[CheckCell], outside: list[CheckCell], unread: Sequence[int]
) -> str | None:
    """The values of the unread axes that hold all of `inside` and none of `outside`."""

    def leaks(box: _Box) -> bool:
        return any(all(cell.values[position] in values for position, values in box.items()) for cell in outside)

    sides = {position: dict.fromkeys(cell.values[position] for cell in inside) for position in unread}
    box = {position: values for position, values in sides.items() if None not in values}
    if leaks(box):
        return None
    for needless in list(box):
        without = {position: values for position, values in box.items() if position != needless}
        box = box if leaks(without) else without
    return " and ".join(
        f"{guide.axes[position].name} is {list_of([str(value) for value in values], 'or')}"
        for position, values in box.items()
    )
