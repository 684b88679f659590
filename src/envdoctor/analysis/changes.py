"""Find what changed between two runs of a matrix. An outage is not a change."""

from typing import get_args

from envdoctor.analysis.lock_diff import diff_locks
from envdoctor.analysis.missing_stacks import has_no_stack
from envdoctor.analysis.predecessors import Predecessors
from envdoctor.analysis.sentences import VERBS
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Change, ChangeKind, Results


def compute_changes(before: Results | None, after: Results) -> list[Change]:
    """Return the changes, regressions first. The first run on a platform has none."""
    if before is None or before.host.platform != after.host.platform:
        return []
    predecessors = Predecessors(before, after)
    earlier = {cell.id: cell for cell in before.cells if cell.outcome.measured}
    changes = []
    for cell in after.cells:
        if cell.latest_outcome.measured and not cell.outdated:
            change = _compare_cells(earlier.get(cell.id) or predecessors.find(cell), cell)
            if change:
                changes.append(change)

    current_ids = {cell.id for cell in after.cells} | set(after.pending)
    if after.shard:
        current_ids.update(after.shard.grid)
    for cell in earlier.values():
        if cell.id not in current_ids and not predecessors.is_superseded(cell):
            changes.append(_build_retired_change(cell))
    return sorted(changes, key=lambda change: get_args(ChangeKind).index(change.kind))


def classify_change(before: CellResult, after: CellResult) -> ChangeKind | None:
    """Return the kind of change between two measured results, or None if there is none.

    It is not a change when a flaky cell passes, or fails in the same way as before.
    """
    if before.platform and after.platform and before.platform != after.platform:
        return None
    if after.flaky and not before.flaky:
        return "flaky"
    if before.outcome is Outcome.PASS:
        return None if after.outcome is Outcome.PASS else "regressed"
    if after.outcome is Outcome.PASS:
        return None if before.flaky else "fixed"
    if before.flaky and not after.flaky:
        return "changed"
    return None if _is_same_failure(before, after) else "changed"


def _is_same_failure(before: CellResult, after: CellResult) -> bool:
    if before.outcome is not after.outcome:
        return False
    if has_no_stack(before) and has_no_stack(after):
        return (before.signal, before.process) == (after.signal, after.process)
    # A resolver's message for the same conflict changes as the index grows.
    return after.outcome is Outcome.UNINSTALLABLE or before.signature == after.signature


def _compare_cells(before: CellResult | None, after: CellResult) -> Change | None:
    """Return the change from `before` to `after`, or None. `before` is None for a new cell."""
    present = _describe_outcome(after, past=False)
    if before is None:
        text = f"{_cell_name(after)} is new, and {present}"
        return Change("new", after.id, after.values, text, after=after.outcome, summary=after.summary)
    kind = classify_change(before, after)
    if kind is None:
        return None
    past = _describe_outcome(before, past=True)
    if (before.outcome, before.flaky) == (after.outcome, after.flaky):
        past += " differently"
    if before.id == after.id:
        text = f"{_cell_name(after)} now {present}; it {past} before"
    else:
        text = f"{after.id} {present}; {before.id} {past}"
    return Change(
        kind,
        after.id,
        after.values,
        text,
        before_cell=None if before.id == after.id else before.id,
        before=before.outcome,
        after=after.outcome,
        summary=after.summary or before.summary,
        packages=diff_locks(before.lock, after.lock) if _was_installed(before) and _was_installed(after) else {},
    )


def _build_retired_change(cell: CellResult) -> Change:
    text = f"{_cell_name(cell)} has left the matrix; it last {_describe_outcome(cell, past=True)}"
    return Change("retired", cell.id, cell.values, text, before=cell.outcome)


def _was_installed(cell: CellResult) -> bool:
    return cell.outcome is not Outcome.UNINSTALLABLE


def _describe_outcome(cell: CellResult, *, past: bool) -> str:
    present_tense, past_tense = VERBS[cell.outcome]
    verb = past_tense if past else present_tense
    return f"sometimes {verb}" if cell.flaky else verb


def _cell_name(cell: CellResult) -> str:
    return cell.id or "The repro"
