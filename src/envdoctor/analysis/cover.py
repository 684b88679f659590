"""Find a cover: a few simple conditions that together match all cells of one failure.

Finding the smallest cover is NP-hard, so the candidates come from a sample of cells, and the work is limited.
"""

from collections.abc import Sequence
from itertools import chain, combinations, islice

from envdoctor.analysis.conditions import Condition, Failure
from envdoctor.analysis.grid import Grid, unite

_SAMPLE_SIZE = 24
_MAX_COMBINATIONS = 20_000
# The limit for one grid. After it, the first condition found is used: still true, but perhaps not the simplest.
_MAX_THOROUGH_SEARCHES = 500


class ConditionFinder:
    """Finds covers for the failures of one grid, which share one limit on work."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._searches_left = _MAX_THOROUGH_SEARCHES
        # Many failed tests have the same cells.
        self._known: dict[tuple[int, ...], list[Condition]] = {}

    def find_cover(self, indexes: Sequence[int]) -> list[Condition]:
        """Return conditions that together match exactly the cells with these indexes."""
        if tuple(indexes) not in self._known:
            self._known[tuple(indexes)] = self._search(indexes)
        return self._known[tuple(indexes)]

    def _search(self, indexes: Sequence[int]) -> list[Condition]:
        failure = Failure(self._grid, indexes)
        cover = self._find_single_condition(failure)
        if not cover:
            greedy, candidates = self._find_greedy_cover(failure, indexes)
            cover = _improve_cover(_drop_redundant(greedy), candidates, failure.cells)
        return [failure.fill_gaps(condition) for condition in cover]

    def _find_single_condition(self, failure: Failure) -> list[Condition]:
        """Return the simplest cover that has one condition, or [] if none is found."""
        if self._searches_left <= 0:
            return []
        self._searches_left -= 1
        return sorted(failure.find_complete_conditions(), key=Condition.complexity)[:1]

    def _find_greedy_cover(self, failure: Failure, indexes: Sequence[int]) -> tuple[list[Condition], list[Condition]]:
        """Keep taking the condition that matches most uncovered cells. Return the cover, and all candidates."""
        # For each set of cells, the simplest condition that matches it.
        candidates: dict[int, Condition] = {}
        cover = []
        uncovered = failure.cells
        while uncovered:
            if self._searches_left > 0:
                seeds = [index for index in indexes if (uncovered >> index) & 1]
                self._add_candidates(failure, seeds, candidates)
                best = min(candidates.values(), key=lambda c: (-(c.cells & uncovered).bit_count(), c.complexity()))
            else:
                best = failure.find_any_condition(seed=uncovered.bit_length() - 1)
            cover.append(best)
            uncovered &= ~best.cells
        return cover, list(candidates.values())

    def _add_candidates(self, failure: Failure, seeds: Sequence[int], candidates: dict[int, Condition]) -> None:
        """Search from an evenly spaced sample of the seeds, and add what is found to `candidates`."""
        step = len(seeds) // _SAMPLE_SIZE + 1
        for seed in seeds[::step]:
            self._searches_left -= 1
            for condition in failure.find_conditions(seed):
                known = candidates.get(condition.cells)
                if known is None or condition.complexity() < known.complexity():
                    candidates[condition.cells] = condition


def _drop_redundant(cover: Sequence[Condition]) -> list[Condition]:
    """Drop each condition whose cells are all matched by the others."""
    # A stack. Its top holds the cells of all conditions after the one being checked.
    matched_later = [0]
    for condition in reversed(cover[1:]):
        matched_later.append(matched_later[-1] | condition.cells)
    kept = []
    matched_earlier = 0
    for condition in cover:
        if condition.cells & ~(matched_earlier | matched_later.pop()):
            kept.append(condition)
            matched_earlier |= condition.cells
    return kept


def _improve_cover(greedy: list[Condition], candidates: Sequence[Condition], cells: int) -> list[Condition]:
    """Try combinations of the largest candidates, since a greedy cover can have an extra condition or axis."""
    largest = sorted(candidates, key=lambda condition: -condition.cells.bit_count())[:_SAMPLE_SIZE]
    sizes = range(2, min(len(greedy), len(largest)) + 1)
    covers = chain.from_iterable(combinations(largest, size) for size in sizes)
    best = greedy
    for cover in islice(covers, _MAX_COMBINATIONS):
        if unite(condition.cells for condition in cover) == cells and _cover_size(cover) < _cover_size(best):
            best = list(cover)
    return best


def _cover_size(cover: Sequence[Condition]) -> tuple[int, int]:
    """Return the number of conditions, and the total number of axes that they name."""
    return len(cover), sum(len(condition.values) for condition in cover)
