"""What changed between two runs of a matrix. An outage is no change."""

from typing import get_args

from envdoctor.analysis.lock_diff import diff_locks
from envdoctor.analysis.missing_stacks import has_no_stack
from envdoctor.analysis.predecessors import Predecessors
from envdoctor.analysis.sentences import VERBS
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Change, ChangeKind, Results


def compute_changes(before: Results | None, after: Results) -> list[Change]:
    """Regressions first. The first run, on any one platform, has nothing to differ from."""
    if before is None or before.host.platform != after.host.platform:
        return []
    succession = Predecessors(before, after)
    earlier = {cell.id: cell for cell in before.cells if cell.outcome.measured}
    changes = [
        _change(earlier.get(cell.id) or succession.predecessor(cell), cell)
        for cell in after.cells
        if cell.latest_outcome.measured and not cell.outdated
    ]
    remaining = {*(cell.id for cell in after.cells), *after.pending, *(after.shard.grid if after.shard else ())}
    changes += [
        _retired(cell) for cell in earlier.values() if not (cell.id in remaining or succession.superseded(cell))
    ]
    return sorted(filter(None, changes), key=lambda change: get_args(ChangeKind).index(change.kind))


def classify_change(before: CellResult, after: CellResult) -> ChangeKind | None:
    """Every pair of measured results. A flaky cell that passes, or fails as it did, has only had its luck."""
    if before.platform and after.platform and before.platform != after.platform:
        return None
    if after.flaky and not before.flaky:
        return "flaky"
    if before.outcome is Outcome.PASS:
        return None if after.outcome is Outcome.PASS else "regressed"
    if after.outcome is Outcome.PASS:
        return None if before.flaky else "fixed"
    return "changed" if (before.flaky and not after.flaky) or not _same_failure(before, after) else None


def _same_failure(before: CellResult, after: CellResult) -> bool:
    if before.outcome is not after.outcome:
        return False
    if has_no_stack(before) and has_no_stack(after):
        return (before.signal, before.process) == (after.signal, after.process)
    # A resolver words one conflict differently as the index grows.
    return after.outcome is Outcome.UNINSTALLABLE or before.signature == after.signature


def _change(before: CellResult | None, after: CellResult) -> Change | None:
    does = _verb(after, past=False)
    if before is None:
        text = f"{_name(after)} is new, and {does}"
        return Change("new", after.id, after.values, text, after=after.outcome, summary=after.summary)
    kind = classify_change(before, after)
    if kind is None:
        return None
    did = _verb(before, past=True)
    if (before.outcome, before.flaky) == (after.outcome, after.flaky):
        did += " differently"
    same = before.id == after.id
    return Change(
        kind,
        after.id,
        after.values,
        f"{_name(after)} now {does}; it {did} before" if same else f"{after.id} {does}; {before.id} {did}",
        before_cell=None if same else before.id,
        before=before.outcome,
        after=after.outcome,
        summary=after.summary or before.summary,
        packages=diff_locks(before.lock, after.lock) if _installed(before) and _installed(after) else {},
    )


def _retired(cell: CellResult) -> Change:
    text = f"{_name(cell)} has left the matrix; it last {_verb(cell, past=True)}"
    return Change("retired", cell.id, cell.values, text, before=cell.outcome)


def _installed(cell: CellResult) -> bool:
    return cell.outcome is not Outcome.UNINSTALLABLE


def _verb(cell: CellResult, *, past: bool) -> str:
    return ("sometimes " if cell.flaky else "") + VERBS[cell.outcome][past]


def _name(cell: CellResult) -> str:
    return cell.id or "The repro"
