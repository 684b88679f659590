"""Decide whether a cell's new result is a change, given all its earlier results."""

import re

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.sentences import VERBS
from envdoctor.evidence.comparison import diff_locks, is_same_failure
from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.signatures import normalize_message
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Change, ChangeKind, Lock, Results
from envdoctor.search.chance import count_missing_runs, describe_few_runs

# A cell that has been flaky must give the same result in this many runs in a row before that is a change.
RUNS_TO_CONFIRM = 3
RUNS_TO_FORGET_FLAKY = 20
_MAX_FLAKY_FAILURES = 5
_VERSION = re.compile(r"\d+\.\d+(?:[.+-]?[a-zA-Z]*\.?\d\w*)*")


class CellHistory(Struct, frozen=True, omit_defaults=True):
    """What a cell's earlier results mean for its next one. A new build starts from its predecessor's history."""

    latest: CellResult
    # The result that the next one is compared with. A result that may be chance does not replace it.
    baseline: CellResult
    # One result for each failure that has come and gone between attempts.
    flaky: list[CellResult] = []
    # The number of runs in a row with the latest result.
    streak: int = 1
    # The result with which a change from `baseline` began, while it may still be chance.
    first_doubtful: CellResult | None = None
    passed_since_flaky: bool = False
    # The baseline's failure was reported as a regression, on too few runs to rule out chance.
    may_withdraw: bool = False


def history_key(cell_id: str) -> str:
    """Return a cell's id in a form that does not depend on the order of the axes."""
    return ",".join(sorted(cell_id.split(",")))


def engine_name(engine: str) -> str:
    """Return an engine's name without its version, such as "local" or "docker"."""
    return engine.partition(" ")[0].lower()


def was_measured_locally(results: Results, cell: CellResult) -> bool:
    """Return whether a cell was measured without a container."""
    return engine_name(cell.engine or results.host.engine) == "local"


def start_history(cell: CellResult) -> CellHistory:
    """Return the history of a cell that has only this result."""
    latest = _strip(cell)
    return CellHistory(latest, cell, [latest] if cell.flaky else [])


def is_same_measurement(first: CellResult, second: CellResult) -> bool:
    """Return whether one result is a copy of the other, kept by a run that did not measure the cell."""
    return (first.measured, first.attempts) == (second.measured, second.attempts) and is_same_result(first, second)


def is_same_result(before: CellResult, after: CellResult) -> bool:
    """Return whether both pass, or both fail in the same way and as reliably."""
    return before.flaky == after.flaky and _is_same_bug(before, after)


def _is_same_bug(before: CellResult, after: CellResult) -> bool:
    """Return whether the failure is the same, or its message differs only in the version that it names."""
    if is_same_failure(before, after):
        return True
    if (before.outcome, before.signal, before.frames[:1]) != (after.outcome, after.signal, after.frames[:1]):
        return False
    old, new = read_error(before), read_error(after)
    # A signature ignores numbers, but not the "dev7" or "g1a2b3c" of a version.
    differ = normalize_message(old.message) != normalize_message(new.message)
    old_words, new_words = (normalize_message(_VERSION.sub("0", error.message)) for error in (old, new))
    return differ and (old.type, old.test, old_words) == (new.type, new.test, new_words)


def count_doubtful_runs(history: CellHistory) -> int:
    """Return in how many runs a cell that has been flaky has had a result that is not yet reported as a change."""
    is_waiting = history.flaky and not history.latest.flaky and _classify(history.baseline, history.latest)
    return history.streak if is_waiting else 0


def add_result(history: CellHistory, cell: CellResult) -> tuple[CellHistory, Change | None]:
    """Return the history with a measured result added, and the change that the result shows, if any."""
    baseline = history.baseline
    if baseline.platform and cell.platform and baseline.platform != cell.platform:
        return start_history(cell), None
    old_engine, new_engine = engine_name(history.latest.engine), engine_name(cell.engine)
    if old_engine and new_engine and old_engine != new_engine:
        if is_same_result(baseline, cell):
            return replace(history, latest=_strip(cell), baseline=cell), None
        if _may_be_chance(history, cell):
            return replace(history, latest=_strip(cell)), None
        caveat = f"The engine changed from {old_engine} to {new_engine}, so this is no regression and no fix."
        return start_history(cell), _build_change("changed", baseline, cell, caveat)

    if cell.passed_on_rerun and history.latest.outcome.failure:
        history, change = _add_flaky_result(history, replace(history.latest, flaky=True, lock=cell.lock))
        caveats = ["It passed when it was run again, with nothing changed."]
        history = replace(history, latest=_strip(cell), baseline=cell, streak=1, first_doubtful=None)
        return history, change and replace(change, caveats=caveats, withdraws=True)
    streak = history.streak + 1 if is_same_result(history.latest, cell) else 1
    history = replace(history, latest=_strip(cell), streak=streak)
    if cell.flaky:
        return _add_flaky_result(history, cell)
    if streak >= RUNS_TO_FORGET_FLAKY:
        history = replace(history, flaky=[], passed_since_flaky=False)
    kind = _classify(baseline, cell)
    if _may_be_chance(history, cell):
        return _add_doubtful_result(history, cell, kind)
    change = _build_change(kind, baseline, cell) if kind else None
    may_withdraw = cell.may_be_flaky and (kind == "regressed" or (history.may_withdraw and not kind))
    return replace(history, baseline=cell, first_doubtful=None, may_withdraw=may_withdraw), change


def _add_flaky_result(history: CellHistory, cell: CellResult) -> tuple[CellHistory, Change | None]:
    """Remember a flaky failure. It is a change only the first time that it is seen."""
    history = replace(history, first_doubtful=_find_first_doubtful(history, cell))
    if _is_known_flaky(history, cell):
        return history, None
    flaky = [*history.flaky, history.latest][-_MAX_FLAKY_FAILURES:]
    change = _build_change("flaky", history.baseline, cell)
    if history.may_withdraw and _is_same_bug(history.baseline, cell):
        caveat = "Its earlier failure had too few attempts to show this, so it may have been flaky all along."
        change = replace(change, caveats=[caveat], withdraws=True)
    return replace(history, flaky=flaky), change


def _add_doubtful_result(
    history: CellHistory, cell: CellResult, kind: ChangeKind | None
) -> tuple[CellHistory, Change | None]:
    """Add a result that a flaky failure could explain."""
    baseline, first = history.baseline, history.first_doubtful
    passes = cell.outcome is Outcome.PASS
    if first and not history.passed_since_flaky and _is_other_build(baseline, first):
        if passes and not kind and not _is_other_build(first, cell):
            # This build has failed before, so it must not become the last good one.
            return history, None
        if kind == "regressed" and _is_other_build(first, cell):
            # The failure came with one build, and a later build always shows it.
            return start_history(cell), _build_change(kind, baseline, cell, first=first)
    if kind and history.streak < RUNS_TO_CONFIRM:
        return replace(history, first_doubtful=_find_first_doubtful(history, cell)), None
    passed_since_flaky = history.passed_since_flaky or passes
    settled = replace(history, baseline=cell, first_doubtful=None, passed_since_flaky=passed_since_flaky)
    if kind is None:
        return settled, None
    caveat = f"It has been flaky, so this may be chance. It had this result in {history.streak} runs in a row."
    return settled, _build_change(kind, baseline, cell, caveat, first=first)


def _find_first_doubtful(history: CellHistory, cell: CellResult) -> CellResult:
    """Return the first of the passes in a row, or of the failures in a row, that end with this result."""
    first = history.first_doubtful
    return first if first and first.outcome is cell.outcome else cell


def _may_be_chance(history: CellHistory, cell: CellResult) -> bool:
    """Return whether a known flaky failure is all that separates a result from the baseline."""
    if not history.flaky:
        return False
    if cell.outcome is Outcome.PASS:
        return history.baseline.outcome is Outcome.PASS or _is_known_flaky(history, history.baseline)
    return _is_known_flaky(history, cell)


def _is_known_flaky(history: CellHistory, cell: CellResult) -> bool:
    return any(_is_same_bug(known, cell) for known in history.flaky)


def _is_other_build(before: CellResult, after: CellResult) -> bool:
    return history_key(before.id) != history_key(after.id) or bool(diff_locks(before.lock, after.lock))


def _classify(before: CellResult, after: CellResult) -> ChangeKind | None:
    """Return the kind of change to a result that is not flaky, or None if there is none."""
    if before.outcome is Outcome.PASS:
        return None if after.outcome is Outcome.PASS else "regressed"
    if after.outcome is Outcome.PASS:
        return None if before.flaky else "fixed"
    return None if is_same_result(before, after) else "changed"


def _strip(cell: CellResult) -> CellResult:
    """Return the result without the large fields that comparing outcomes does not need."""
    return replace(cell, lock=Lock(), recipe=None, fixes=[])


def _build_change(
    kind: ChangeKind, before: CellResult, after: CellResult, *caveats: str, first: CellResult | None = None
) -> Change:
    """Describe the change from `before` to `after`. `first` is an earlier result that already showed it."""
    first = first or after
    present, past = _describe_outcome(after, past=False), _describe_outcome(before, past=True)
    if (before.outcome, before.flaky) == (after.outcome, after.flaky):
        past += " differently"
    same_cell = history_key(before.id) == history_key(after.id)
    if same_cell:
        text = f"{_cell_name(after)} now {present}; it {past} before"
    else:
        text = f"{after.id} {present}; {before.id} {past}"
    if same_cell and before.recipe and after.recipe and before.recipe != after.recipe:
        caveats += ("The recipe changed too.",)
    if first.flaky and kind == "regressed":
        caveats += ("At first it failed in only some attempts, so earlier passes may have been chance.",)
    again = [max(len(cell.attempts) - 1, 0) for cell in (before, after)]
    may_be_lucky_pass = kind == "fixed" and before.may_be_flaky and count_missing_runs(*again)
    if may_be_lucky_pass or (kind == "regressed" and after.may_be_flaky):
        caveats += (f"This {describe_few_runs(len(after.attempts))}.",)
    installed = Outcome.UNINSTALLABLE not in (before.outcome, first.outcome)
    return Change(
        kind,
        after.id,
        after.values,
        text,
        before_cell=None if same_cell else before.id,
        before=before.outcome,
        after=after.outcome,
        summary=after.summary or before.summary,
        packages=diff_locks(before.lock, first.lock) if installed else {},
        first_cell=None if history_key(first.id) == history_key(after.id) else first.id,
        caveats=list(caveats),
    )


def build_new_change(cell: CellResult) -> Change:
    """Describe a cell that was measured for the first time."""
    text = f"{_cell_name(cell)} is new, and {_describe_outcome(cell, past=False)}"
    return Change("new", cell.id, cell.values, text, after=cell.outcome, summary=cell.summary)


def build_retired_change(cell: CellResult) -> Change:
    """Describe a cell that is no longer in the matrix."""
    text = f"{_cell_name(cell)} has left the matrix; it last {_describe_outcome(cell, past=True)}"
    return Change("retired", cell.id, cell.values, text, before=cell.outcome)


def _describe_outcome(cell: CellResult, *, past: bool) -> str:
    present_tense, past_tense, _ = VERBS[cell.outcome]
    verb = past_tense if past else present_tense
    return f"sometimes {verb}" if cell.flaky else verb


def _cell_name(cell: CellResult) -> str:
    return cell.id or "The repro"
