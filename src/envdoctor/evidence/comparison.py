"""Decide whether two results show the same failure, also across builds and across releases of envdoctor."""

from envdoctor.evidence.model import MAX_SYMBOLS, Classification
from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.signatures import find_crash_site, normalize_message, strip_version
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult

Judged = CellResult | Classification


def is_same_failure(one: Judged, other: Judged) -> bool:
    """Return whether two results have the same outcome, for the same reason as far as can be told."""
    if one.outcome is not other.outcome:
        return False
    # A resolver's message for the same conflict changes as the index grows.
    if one.outcome is Outcome.UNINSTALLABLE or _have_same_signature(one, other):
        return True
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
