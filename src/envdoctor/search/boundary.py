"""The search that every bisection uses. It asks yes-or-no questions about positions, and may get no answer."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

# How many positions are tried inside an unknown range before all of it is assumed to be unknown.
MAX_UNKNOWN_TRIES = 12


def find_boundary(
    low: int, high: int, is_like_low: Callable[[int], bool | None], weights: Sequence[float] = ()
) -> tuple[int, int]:
    """Return the closest pair of a yes and a later no, given a yes at `low` and a no at `high`. None means unknown.

    `weights[n]` is how likely the change is between n and n + 1. Each question halves the weight that is left.
    """
    weight_before = [0.0, *accumulate(weights)].__getitem__ if weights else float
    unknown: list[int] = []
    tries_left = MAX_UNKNOWN_TRIES
    while True:
        gaps = _find_untested_gaps(low, high, unknown)
        # Gaps next to `low` or `high` come first, because they can narrow the answer.
        outer_gaps = [(start, end) for start, end in gaps if start == low or end == high]
        if not outer_gaps:
            if not gaps or tries_left == 0:
                return low, high
            tries_left -= 1
        start, end = max(outer_gaps or gaps, key=lambda gap: weight_before(gap[1]) - weight_before(gap[0]))
        middle = _find_middle(start, end, weight_before)
        answer = is_like_low(middle)
        if answer is None:
            unknown.append(middle)
        elif answer:
            low = middle
        else:
            high = middle


def _find_untested_gaps(low: int, high: int, unknown: Sequence[int]) -> list[tuple[int, int]]:
    """Return each pair of tested positions, from `low` to `high`, that has only untested ones between them."""
    inside = sorted(index for index in unknown if low < index < high)
    return [(start, end) for start, end in pairwise([low, *inside, high]) if end > start + 1]


def _find_middle(start: int, end: int, weight_before: Callable[[int], float]) -> int:
    """Return the position between two others that splits their weight most evenly."""
    half = (weight_before(start) + weight_before(end)) / 2
    return min(range(start + 1, end), key=lambda index: abs(weight_before(index) - half))
