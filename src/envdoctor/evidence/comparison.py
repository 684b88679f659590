"""Sort, join and compare results, and decide whether two show the same failure, also across builds and releases."""

from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.evidence.model import MAX_SYMBOLS, Classification
from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.samples import combine_measurements
from envdoctor.evidence.signatures import find_crash_site, normalize_message, strip_version
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.failures import SuiteResult
from envdoctor.results.model import CellResult, InconclusiveRun, Lock, PackageChanges

Judged = CellResult | Classification


def is_same_failure(one: Judged, other: Judged) -> bool:
    """Return whether two results have the same outcome, for the same reason as far as can be told."""
    if one.outcome is not other.outcome:
        return False
    # A resolver's message for the same conflict changes as the index grows.
    if one.outcome is Outcome.UNINSTALLABLE or _have_same_signature(one, other):
        return True
    if isinstance(one, CellResult) and isinstance(other, CellResult) and one.failure_keys == other.failure_keys:
        # The same tests fail. In older results, a summary may have only their count.
        return not (read_error(one).test and read_error(other).test)
    if one.outcome is not Outcome.CRASH or describe_crash_kind(one) != describe_crash_kind(other):
        return False
    # A stored crash may have taken the signature of another cell, so the stacks decide.
    if has_no_stack(one) or has_no_stack(other):
        return True
    if one.frames and other.frames and find_crash_site(one.frames) == find_crash_site(other.frames):
        return one.frames != ["main"] or one.python_frames == other.python_frames
    return shows_more_of(one, other) or shows_more_of(other, one)


def _have_same_signature(one: Judged, other: Judged) -> bool:
    """Return whether the signatures are equal, by the newest rules that both results have."""
    if one.signature == other.signature:
        return True
    if one.signature_v1 and other.signature_v1:
        return False
    return (one.signature_v1 or one.signature) == (other.signature_v1 or other.signature)


def has_no_stack(cell: Judged) -> bool:
    """Return whether a crash left no stack. An abort does not count, because its message may identify it."""
    return cell.signal not in (None, "SIGABRT") and not (cell.frames or cell.python_frames)


def describe_crash_kind(cell: Judged) -> tuple[str | None, str, str]:
    """Return what identifies a crash apart from its place: the signal, the program, and the reason that it gave."""
    error = read_error(cell)
    reason = f"{error.type} {error.message}".strip()
    if not reason.startswith("Assertion"):
        reason = " ".join(normalize_message(reason))
    return cell.signal, strip_version(cell.process or ""), reason


def shows_more_of(deep: Judged, shallow: Judged) -> bool:
    """Return whether `shallow` has the stack of `deep`, but for inlined functions or all its native frames."""
    if not shallow.frames:
        return bool(deep.frames and shallow.python_frames) and _get_python_place(deep) == _get_python_place(shallow)
    depth = _find_depth(deep, shallow)
    if not depth or is_same_build(deep, shallow):
        return False
    # A function is not inlined into another library.
    if len({library for library, _ in deep.symbols[: depth + 1]}) > 1:
        return False
    callers = shallow.frames[1:2]
    return set(callers) <= set(deep.frames[depth + 1 :])


def is_same_build(deep: Judged, shallow: Judged) -> bool:
    """Return whether the function where `shallow` crashed has code of the same size in both."""
    depth = _find_depth(deep, shallow)
    return bool(shallow.symbols) and deep.symbols[depth : depth + 1] == shallow.symbols[:1]


def _get_python_place(cell: Judged) -> list[str]:
    """Return the Python stack without the line numbers of packages, which differ between releases."""
    return [frame.rpartition(":")[0] if "/" in frame else frame for frame in cell.python_frames]


def _find_depth(deep: Judged, shallow: Judged) -> int:
    """Return how many frames `deep` has inside the function where `shallow` crashed, or 0 if it is not there."""
    if not shallow.frames or shallow.frames[0].startswith("["):
        return 0
    site = shallow.frames[0]
    return deep.frames.index(site) if site in deep.frames[:MAX_SYMBOLS] else 0


def sort_cells(cells: Iterable[CellResult], axes: dict[str, list[str]]) -> list[CellResult]:
    """Sort cells in the order of the axes and their values. Unknown values come last."""
    positions = {axis: {value: index for index, value in enumerate(values)} for axis, values in axes.items()}

    def sort_key(cell: CellResult) -> tuple[list[int], str]:
        indexes = [by_value.get(cell.values.get(axis, ""), len(by_value)) for axis, by_value in positions.items()]
        return indexes, cell.id

    return sorted(cells, key=sort_key)


def diff_locks(before: Lock, after: Lock) -> PackageChanges:
    """Return the old and the new version of each package that differs, by name.

    If packages of two kinds have one name and both differ, the later one is listed as `kind:name`.
    """
    changes: PackageChanges = {}
    new_by_kind = after.versions_by_kind()
    for kind, old in before.versions_by_kind().items():
        new = new_by_kind[kind]
        if old == new:
            continue
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            key = f"{kind}:{name}" if name in changes else name
            changes[key] = (old.get(name), new.get(name))
    return changes


def choose_tests(suites: Iterable[SuiteResult | None]) -> SuiteResult | None:
    """Return the tests that stand for several attempts: those with the most failures."""
    return max(filter(None, suites), key=lambda tests: tests.failed, default=None)


def add_attempts(old: CellResult, new: CellResult) -> CellResult:
    """Return one result for two measurements of a cell, which each passed or failed. The worse one describes it."""
    worst = min(old, new, key=lambda cell: (*WORST_FIRST, Outcome.PASS).index(cell.outcome))
    return replace(
        worst,
        attempts=old.attempts + new.attempts,
        tests=choose_tests(cell.tests for cell in (old, new) if cell.outcome is worst.outcome),
        measurements=combine_measurements(old.attempts + new.attempts),
        flaky=old.flaky or new.flaky or old.outcome is not new.outcome,
        caveats=list(dict.fromkeys(old.caveats + new.caveats)),
        follow_up=old.follow_up,
        read_files=old.read_files and (new.read_files or {}) | old.read_files,
    )


def merge_result(old: CellResult | None, new: CellResult) -> CellResult:
    """Return the result to store. If the new one measured nothing, keep the old one and note the failed try."""
    if new.outcome.measured or old is None or not old.outcome.measured:
        return new
    log = new.attempts[-1].log if new.attempts else None
    inconclusive = InconclusiveRun(new.outcome, new.summary, new.measured, log)
    return replace(old, lapse=inconclusive, outdated=is_outdated(old, new.recipe))


def is_outdated(old: CellResult, recipe: Recipe | None) -> bool:
    """Return whether a result was measured with another recipe. The order of packages follows the axes: ignore it."""
    if old.unknown_keys:
        return True
    return old.recipe != recipe and _sort_packages(old.recipe) != _sort_packages(recipe)


def _sort_packages(recipe: Recipe | None) -> Recipe | None:
    if recipe is None:
        return None
    spec = recipe.environment
    pip = replace(spec.pip, named=tuple(sorted(spec.pip.named)))
    spec = replace(spec, apt=tuple(sorted(spec.apt)), conda=tuple(sorted(spec.conda)), pip=pip)
    return replace(recipe, environment=spec, unset_env=tuple(sorted(recipe.unset_env)))
