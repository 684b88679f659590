"""Describe conditions, outcomes and lower bounds in words."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.analysis.grid import GridAxis, Value
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.matrix.selectors import matches
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Finding
from envdoctor.search.chance import FailureRate, are_rates_different
from envdoctor.util.text import shorten_commits

# A percentage from fewer attempts would be a guess.
_MIN_ATTEMPTS_FOR_RATE = 20
# The present tense of each outcome, its past tense, and its plural.
VERBS = {
    Outcome.PASS: ("passes", "passed", "pass"),
    Outcome.FAIL: ("fails", "failed", "fail"),
    Outcome.CRASH: ("crashes", "crashed", "crash"),
    Outcome.TIMEOUT: ("times out", "timed out", "time out"),
    Outcome.OOM: ("runs out of memory", "ran out of memory", "run out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "failed to build", "fail to build"),
    Outcome.UNINSTALLABLE: ("cannot be installed", "could not be installed", "cannot be installed"),
}


def describe_finding(outcome: Outcome, flaky: bool, condition: Sequence[tuple[GridAxis, Sequence[Value]]]) -> str:
    """Return a sentence such as "Crashes when numpy is ≥ 2.0 and python is 3.9"."""
    verb = VERBS[outcome][0]
    if flaky:
        verb = f"sometimes {verb}"
    if not condition:
        return f"{verb.capitalize()} in every measured configuration"
    return f"{verb.capitalize()} when {describe_condition(condition)}"


def describe_condition(condition: Sequence[tuple[GridAxis, Sequence[Value]]]) -> str:
    """Return a phrase such as "numpy is ≥ 2.0 and python is 3.9"."""
    clauses = [f"{axis.name} is {_describe_values(axis, values)}" for axis, values in condition]
    return shorten_commits(" and ".join(clauses))


def describe_flaky_everywhere(outcome: Outcome, rates: Sequence[FailureRate], *, is_whole_grid: bool) -> str:
    """Return a sentence for a flaky failure that every measured cell has. `rates` has one rate for each cell."""
    total = sum(rates, FailureRate())
    verb = VERBS[outcome][0].capitalize()
    if total.attempts < _MIN_ATTEMPTS_FOR_RATE:
        return describe_finding(outcome, True, [])
    if are_rates_different(rates):
        return f"{verb} in every measured configuration, in some much more often than in others"
    if len(rates) > 1 and is_whole_grid:
        return f"{verb} {total.describe()}, whatever the axes"
    return f"{verb} {total.describe()} in every measured configuration"


def describe_unconfirmed(outcome: Outcome, rates: Sequence[FailureRate], failing: int, measured: int) -> str:
    """Return a sentence for a failure whose cause a sample leaves open or, with `rates`, whose passes may be luck."""
    verb = VERBS[outcome][0].capitalize()
    if not rates:
        return f"{verb} in {failing:,} of {measured:,} sampled configurations; they do not show which axes matter"
    total = sum(rates, FailureRate())
    counts = f"{total.failures:,} of {total.attempts:,} attempts"
    amount = f"in {counts}" if total.attempts < _MIN_ATTEMPTS_FOR_RATE else f"{total.describe()} ({counts})"
    return f"{verb} {amount}; the passes may be luck, so no cause is named"


def _describe_values(axis: GridAxis, values: Sequence[Value]) -> str:
    """Name each range of consecutive versions, and then each unordered value."""
    ranges: list[list[int]] = []
    for position in sorted(axis.position[value] for value in values if value in axis.position):
        if ranges and ranges[-1][-1] == position - 1:
            ranges[-1].append(position)
        else:
            ranges.append([position])
    # "≥" would include `latest`, so it is used only if that is true.
    open_ended = LATEST in values or LATEST not in axis.listed_position
    phrases = [phrase for positions in ranges for phrase in _describe_range(axis, positions, open_ended)]
    phrases += [_describe_value(axis, value) for value in values if value not in axis.position]
    return f"{', '.join(phrases[:-1])} or {phrases[-1]}" if phrases[1:] else phrases[0]


def _describe_range(axis: GridAxis, positions: Sequence[int], open_ended: bool) -> list[str]:
    low, high = axis.ordered[positions[0]], axis.ordered[positions[-1]]
    from_first, to_last = positions[0] == 0, positions[-1] == len(axis.ordered) - 1
    # A discovered list may have lost its older values, and they may have passed.
    if len(positions) > 1 and from_first and not to_last and not axis.info.groups:
        return [f"≤ {high}"]
    if len(positions) > 1 and to_last and not from_first and open_ended:
        return [f"≥ {low}"]
    if len(positions) > 2:
        return [f"{low} to {high}"]
    return [axis.ordered[position] for position in positions]


def _describe_value(axis: GridAxis, value: Value) -> str:
    if value is None:
        return "not given"
    info = axis.info.values.get(value)
    if value == NONE and info and info.subject:
        return "unset" if info.subject.kind == "env" else value
    return value or "empty"


def describe_floors(cell: CellResult) -> tuple[str, str]:
    """Return what the search showed for a cell, and what to do about it."""
    sentences = []
    for floor in cell.floors:
        text = f"{floor.name} has no floor of its own here"
        if floor.declared:
            text = f'"{floor.declared}" allows releases that do not work'
        text += f": {floor.works} is the lowest found to work"
        sentences.append(f"{text}, and {floor.fails} fails." if floor.fails else f"{text}.")
    scope = ", ".join(f"{axis} {value}" for axis, value in cell.values.items())
    if scope:
        sentences.append(f"This was measured with {scope}.")
    requirements = " and ".join(f"{floor.name}>={floor.works}" for floor in cell.floors)
    return " ".join(sentences), f"Require {requirements}."


def add_floor_notes(findings: Sequence[Finding], cells: Sequence[CellResult]) -> list[Finding]:
    """Return the findings, each with the floors that were found for one of its cells."""
    searched = [cell for cell in cells if cell.floors and cell.evidence]
    noted = []
    for finding in findings:
        failing = (cell for cell in searched if (finding.outcome, finding.signature) in cell.failure_keys)
        cell = next((cell for cell in failing if matches(finding.when, cell.values)), None)
        if cell:
            note, fix = describe_floors(cell)
            finding = replace(finding, note=f"{finding.note or ''} {note}".strip(), fix=finding.fix or fix)
        noted.append(finding)
    return noted
