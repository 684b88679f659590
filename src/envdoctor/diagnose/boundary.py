"""Bisection that tries the likely places first."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from envdoctor.analysis.bisection import MAX_UNKNOWN_TRIES
from envdoctor.util.versions import sort_key


def find_boundary(weights: Sequence[float], is_past: Callable[[int], bool | None]) -> tuple[int, int]:
    """Return the closest pair of a no and a later yes, given a no at 0 and a yes at `len(weights)`.

    `weights[n]` is how likely the change is between n and n + 1. Each question halves the weight that is left.
    An answer of None means unknown.
    """
    before = [0.0, *accumulate(weights)]
    low, high = 0, len(weights)
    unknown: set[int] = set()
    while len(unknown) < 2 * MAX_UNKNOWN_TRIES:
        untested = [index for index in range(low + 1, high) if index not in unknown]
        if not untested:
            break
        # Unknown places come in runs, so aim at the middle of the heaviest stretch that has none.
        stops = [low, *sorted(index for index in unknown if low < index < high), high]
        stretches = [(start, end) for start, end in pairwise(stops) if end > start + 1]
        outer = [(start, end) for start, end in stretches if start == low or end == high]
        start, end = max(outer or stretches, key=lambda stretch: before[stretch[1]] - before[stretch[0]])
        middle = (before[start] + before[end]) / 2
        index = min(range(start + 1, end), key=lambda index: abs(before[index] - middle))
        answer = is_past(index)
        if answer is None:
            unknown.add(index)
        elif answer:
            high = index
        else:
            low = index
    return low, high


def weigh_releases(versions: Sequence[str], *, is_python: bool = False) -> list[float]:
    """Return how likely each step between neighbouring releases is to break something. A major release is likeliest."""
    weights = []
    for first, second in pairwise(versions):
        one, other = sort_key(first, "version"), sort_key(second, "version")
        if one is None or other is None:
            weights.append(1.0)
        elif one.major != other.major:
            weights.append(40.0)
        elif is_python and one.minor != other.minor:
            weights.append(200.0)
        elif one.minor != other.minor:
            weights.append(5.0)
        else:
            weights.append(1.0)
    return weights
