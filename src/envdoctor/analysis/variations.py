"""Find the measurements that differ between cells, and the condition for each value."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.analysis.sentences import describe_condition
from envdoctor.evidence.samples import Sample
from envdoctor.results.model import Results, ValueGroup, Variation

_MAX_DESCRIBED = 4


def compute_variations(results: Results) -> list[Variation]:
    """Return a variation for each measurement that differs. Cells that did not print it are ignored."""
    variations = []
    for name in dict.fromkeys(name for cell in results.cells for name in cell.measurements):
        found = {cell.id: Sample.of_cell(cell, name) for cell in results.cells if cell.evidence}
        grid = Grid(replace(results, cells=[cell for cell in results.cells if found.get(cell.id)]))
        samples = [sample for sample in found.values() if sample]
        groups = group_alike(samples)
        if len(groups) > 1:
            variations.append(_build_variation(name, grid, samples, groups, sampled=results.sampled))
    return variations


def group_alike(samples: Sequence[Sample]) -> list[list[int]]:
    """Return the indexes of the samples in groups that differ from each other, in the order of the grid."""
    compare_text = all(sample.is_steady and not sample.tolerance for sample in samples)
    by_text: dict[str, list[int]] = {}
    numbers = {}
    for index, sample in enumerate(samples):
        if sample.numbers and not compare_text:
            numbers[index] = sample.numbers
        elif sample.is_steady:
            by_text.setdefault(sample.value, []).append(index)
        else:
            return []  # text that changes by itself may be the same elsewhere only by luck
    groups = list(by_text.values())
    waiting = [sorted(numbers, key=lambda index: float(samples[index].value))] if numbers else []
    while waiting:
        group = waiting.pop()
        cut = _find_cut(group, numbers) if samples[group[0]].differs_from(samples[group[-1]]) else None
        if cut:
            waiting += [group[:cut], group[cut:]]
        else:
            groups.append(sorted(group))
    return sorted(groups)


def _find_cut(group: Sequence[int], numbers: Mapping[int, list[float]]) -> int | None:
    """Return where sorted samples have their widest gap, in which no attempt of any of them lies."""
    lowest_after = [numbers[index][0] for index in group]
    for position in reversed(range(len(group) - 1)):
        lowest_after[position] = min(lowest_after[position], lowest_after[position + 1])
    gaps = {}
    highest = numbers[group[0]][-1]
    for position in range(1, len(group)):
        if highest < lowest_after[position]:
            gaps[position] = (highest, lowest_after[position])
        highest = max(highest, numbers[group[position]][-1])
    # Among positive numbers, a step from 1 to 10 is a larger one than from 100 to 120.
    widths = {cut: high / low if lowest_after[0] > 0 else high - low for cut, (low, high) in gaps.items()}
    return max(widths, key=widths.__getitem__, default=None)


def _build_variation(
    name: str, grid: Grid, samples: Sequence[Sample], groups: Sequence[list[int]], *, sampled: bool
) -> Variation:
    finder = ConditionFinder(grid)
    covers = [finder.find_cover(indexes) for indexes in groups]
    is_open = sampled and any(
        condition.find_untested_axes(grid, cell_set(indexes))
        for indexes, cover in zip(groups, covers, strict=True)
        for condition in cover
    )
    entries, phrases = [], []
    for indexes, cover in zip(groups, covers, strict=True):
        for condition in [Condition({}, cell_set(indexes))] if is_open else cover:
            alike = Sample([text for index in cell_indexes(condition.cells) for text in samples[index].texts])
            clauses = condition.list_clauses(grid)
            entries.append(ValueGroup(condition.name_values(grid), alike.value, condition.cells.bit_count()))
            phrases.append(f"{'' if alike.is_steady else 'about '}{alike.value} when {describe_condition(clauses)}")
    if is_open:
        text = f"{name} has {len(groups):,} different values; the sample does not show which axes matter"
    elif len(phrases) > _MAX_DESCRIBED:
        axes = " and ".join(dict.fromkeys(axis for entry in entries for axis in entry.when))
        text = f"{name} has {len(groups):,} different values, depending on {axes}"
    else:
        text = f"{name} is {'; '.join(phrases)}"
    if any(len(sample.texts) == 1 for sample in samples):
        text += " (some were measured only once, so this may be chance)"
    return Variation(name, text, entries)
