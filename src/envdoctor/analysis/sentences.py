"""Conditions and outcomes in words."""

from collections.abc import Sequence
from itertools import groupby

from envdoctor.analysis.grid import GridAxis, Value
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.outcome import Outcome

# Present and past.
VERBS = {
    Outcome.PASS: ("passes", "passed"),
    Outcome.FAIL: ("fails", "failed"),
    Outcome.CRASH: ("crashes", "crashed"),
    Outcome.TIMEOUT: ("times out", "timed out"),
    Outcome.OOM: ("runs out of memory", "ran out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "failed to build"),
    Outcome.UNINSTALLABLE: ("cannot be installed", "could not be installed"),
}


def finding_text(outcome: Outcome, flaky: bool, condition: Sequence[tuple[GridAxis, Sequence[Value]]]) -> str:
    verb = ("sometimes " if flaky else "") + VERBS[outcome][0]
    clauses = [f"{axis.name} is {_alternatives(_phrases(axis, values))}" for axis, values in condition]
    return verb.capitalize() + (f" when {' and '.join(clauses)}" if clauses else " in every measured configuration")


def _alternatives(phrases: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))


def _phrases(axis: GridAxis, values: Sequence[Value]) -> list[str]:
    positions = sorted(axis.position[value] for value in values if value in axis.position)
    # "≥" would speak for `latest` too.
    open_ended = LATEST in values or LATEST not in axis.listing
    phrases = []
    for _, pairs in groupby(enumerate(positions), key=lambda pair: pair[1] - pair[0]):
        phrases += _range(axis, [position for _, position in pairs], open_ended)
    return phrases + [_name(axis, value) for value in values if value not in axis.position]


def _range(axis: GridAxis, run: Sequence[int], open_ended: bool) -> list[str]:
    low, high = axis.ordered[run[0]], axis.ordered[run[-1]]
    from_first, to_last = run[0] == 0, run[-1] == len(axis.ordered) - 1
    if len(run) > 1 and from_first and not to_last:
        return [f"≤ {high}"]
    if len(run) > 1 and to_last and not from_first and open_ended:
        return [f"≥ {low}"]
    return [f"{low} to {high}"] if len(run) > 2 else [axis.ordered[position] for position in run]


def _name(axis: GridAxis, value: Value) -> str:
    if value is None:
        return "not given"
    own = axis.info.values.get(value)
    if value == NONE and own and own.subject:
        return "unset" if own.subject.kind == "env" else value
    return value or "empty"
