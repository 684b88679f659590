"""Group a crash whose stack is incomplete with a similar crash whose stack shows more.

Inlining hides the innermost functions, and a jump to an invalid address leaves no stack at all. So only the cells
around such a crash can show which bug it is.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.evidence.comparison import describe_crash_kind, has_no_stack, is_same_build, shows_more_of
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Results
from envdoctor.util.grouping import group_by

Signatures = dict[int, str | None]


def build_grid(results: Results) -> Grid:
    """Return the grid of the results, in which the crashes that are one bug have one signature."""
    grid = Grid(results)
    crashes = [index for index, cell in enumerate(grid.cells) if cell.outcome is Outcome.CRASH]
    finder = ConditionFinder(grid)
    for indexes in group_by(crashes, lambda index: describe_crash_kind(grid.cells[index])).values():
        without_stack = [index for index in indexes if has_no_stack(grid.cells[index])]
        signatures = _merge_inlined(grid, [index for index in indexes if not has_no_stack(grid.cells[index])])
        if without_stack:
            signatures |= _place_without_stack(grid, finder, without_stack, signatures)
        for index, signature in signatures.items():
            grid.cells[index] = replace(grid.cells[index], signature=signature)
    return grid


def _merge_inlined(grid: Grid, indexes: Sequence[int]) -> Signatures:
    """Return each crash's signature. One that may be a shorter form of others takes that of the nearest."""
    signatures = {index: grid.cells[index].signature for index in indexes}
    stacks = defaultdict(list)
    for index in indexes:
        cell = grid.cells[index]
        stacks[tuple(cell.frames), tuple(cell.symbols), tuple(cell.python_frames)].append(index)
    # Longer stacks first, so that each takes a signature that is final.
    groups = sorted(stacks.values(), key=lambda group: -len(grid.cells[group[0]].frames))
    for group in groups:
        candidates = _find_candidates(grid, grid.cells[group[0]], groups)
        several = len({signatures[other] for other in candidates}) > 1
        among = cell_set(candidates)
        for index in group:
            nearest = cell_indexes(grid.find_nearest(index, among)) if several else candidates[:1]
            found = {signatures[other] for other in nearest}
            if len(found) == 1:
                signatures[index] = found.pop()
    return signatures


def _find_candidates(grid: Grid, shallow: CellResult, groups: Sequence[list[int]]) -> list[int]:
    """Return the cells whose crash `shallow` may be. The cells of each group have the same stack and build."""
    stacks = [(grid.cells[group[0]], group) for group in groups if grid.cells[group[0]].frames]
    # If the same build also crashes inside a function, it does not inline that function.
    not_inlined = {cell.frames[0] for cell, _ in stacks if is_same_build(cell, shallow)}
    deeper = []
    candidates = []
    for cell, group in stacks:
        if shows_more_of(cell, shallow) and cell.frames[0] not in not_inlined:
            deeper.append(cell)
            candidates += group
    for cell, group in stacks:
        # A crash in the caller, in a build that does not inline the deeper crash, is a bug of the caller's own.
        if cell.frames[:1] == shallow.frames[:1] and any(is_same_build(deep, cell) for deep in deeper):
            candidates += group
    return candidates


def _place_without_stack(
    grid: Grid, finder: ConditionFinder, without_stack: list[int], signatures: Signatures
) -> Signatures:
    """Give each crash that has no stack the signature of the only other crash that has the same cause."""
    matching = defaultdict(list)
    for signature, group in group_by(signatures, signatures.get).items():
        if _have_same_cause(finder, without_stack, group):
            joining = without_stack
        else:
            joining = _find_gaps(grid, finder.find_cover(group), cell_set(without_stack), cell_set(group))
        for index in joining:
            matching[index].append(signature)
    return {index: found[0] for index, found in matching.items() if len(found) == 1}


def _find_gaps(grid: Grid, cover: Sequence[Condition], without_stack: int, with_stack: int) -> list[int]:
    """Return the crashes with no stack that are the only reason why a condition of the cover names some axis."""
    gaps = 0
    for condition in cover:
        for dropped in condition.values:
            cells = condition.match_without(grid, dropped)
            if not cells & ~(with_stack | without_stack):
                gaps |= cells & without_stack
    return list(cell_indexes(gaps))


def _have_same_cause(finder: ConditionFinder, without_stack: list[int], with_stack: list[int]) -> bool:
    """Return whether the groups need fewer conditions together, and these lose an axis or keep a common clause."""
    apart = finder.find_cover(without_stack) + finder.find_cover(with_stack)
    together = finder.find_cover(without_stack + with_stack)
    if len(together) >= len(apart):
        return False
    if {axis for each in together for axis in each.values} < {axis for each in apart for axis in each.values}:
        return True
    clauses = [{(axis, frozenset(values)) for axis, values in each.values.items()} for each in apart + together]
    return bool(set.intersection(*clauses))
