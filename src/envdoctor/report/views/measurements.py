"""Describe what each cell counted and measured, and lay out a plot of each measurement."""

import math
from collections.abc import Sequence

from msgspec import Struct

from envdoctor.analysis.grid import Grid, GridAxis
from envdoctor.analysis.variations import group_alike
from envdoctor.evidence.samples import Sample
from envdoctor.matrix.model import LATEST
from envdoctor.report.views.suites import describe_counts
from envdoctor.report.views.wording import describe_configuration, shorten_apart, take_turns
from envdoctor.results.model import CellResult, Results
from envdoctor.util.text import pluralize

_MAX_VALUE_LENGTH = 28
_MAX_LABEL_LENGTH = 10
_NOT_MEASURED = "not measured"
_MAX_IN_GRID = 3
_MAX_LINES = 6
_MAX_LABELS = 6
_MAX_PLOTS = 12
# A range of more than this factor is drawn on a logarithmic scale.
_LOG_FACTOR = 1000

# The cells of one line, by their position on the axis.
_Line = dict[int, tuple[CellResult, Sample]]


class PlotPoint(Struct, frozen=True):
    """One cell. `x` and the heights of its median, lowest and highest value go from 0 to 1."""

    label: str
    x: float
    y: float
    low: float
    high: float
    # Whether the line continues from the point before; a value that was not measured leaves a gap.
    joined: bool


class Plot(Struct, frozen=True):
    """One measurement along one axis, with a line for each combination of the other axes."""

    axis: str
    lines: dict[str, list[PlotPoint]]
    lines_left_out: int
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, str]]
    is_logarithmic: bool


class MeasurementView(Struct, frozen=True):
    """A sentence about one measurement, and its plot if it has numbers along an ordered axis."""

    name: str
    text: str
    varies: bool
    caveats: list[str]
    plot: Plot | None


class CellFacts:
    """Gives the short phrases that follow a cell's outcome in a grid: its test counts, and its measurements."""

    def __init__(self, results: Results) -> None:
        self._labels = {}
        for name in _list_names(results):
            values = {cell.measurements.get(name, _NOT_MEASURED) for cell in results.cells}
            self._labels[name] = shorten_apart(values, _MAX_VALUE_LENGTH)

    def describe(self, cell: CellResult) -> list[str]:
        """Return the phrases for one cell."""
        if not cell.evidence:
            return []
        facts = [describe_counts(cell.tests)] if cell.tests else []
        for name in [name for name in self._labels if cell.recipe and name in cell.recipe.measure][:_MAX_IN_GRID]:
            sample = Sample.of_cell(cell, name)
            value = self._labels[name][cell.measurements.get(name, _NOT_MEASURED)]
            facts.append(f"{name} {value}" + (" (not steady)" if sample and not sample.is_steady else ""))
        return facts


def _list_names(results: Results) -> list[str]:
    """Return the names of the measurements: those with a variation, then others that differ, then the constants."""
    cells = [cell for cell in results.cells if cell.evidence]
    names = dict.fromkeys(name for cell in cells if cell.recipe for name in cell.recipe.measure)
    varying = {variation.name for variation in results.variations}
    return sorted(names, key=lambda name: (name not in varying, len({c.measurements.get(name) for c in cells}) == 1))


def build_measurement_views(results: Results) -> list[MeasurementView]:
    """Return a view of each measurement that the matrix asks for."""
    names = _list_names(results)
    if not names:
        return []
    grid = Grid(results)
    variations = {variation.name: variation for variation in results.variations}
    views: list[MeasurementView] = []
    for name in names:
        asked = [cell for cell in grid.cells if cell.recipe and name in cell.recipe.measure]
        measured = [(cell, sample) for cell in asked if (sample := Sample.of_cell(cell, name))]
        samples = [sample for _, sample in measured]
        caveats = []
        if samples and len(samples) < len(asked):
            caveats.append(f"It was not measured in {pluralize(len(asked) - len(samples), 'configuration')}.")
        if unsteady := sum(not sample.is_steady for sample in samples):
            amount = "by more than its tolerance" if samples[0].tolerance else "and has no tolerance"
            caveats.append(f"In {pluralize(unsteady, 'configuration')} it changes between attempts {amount}.")
        variation = variations.get(name)
        matter = {axis for group in variation.groups for axis in group.when} if variation else set()
        axes = sorted(grid.axes, key=lambda axis: (len(axis.ordered) > 1, axis.name in matter, len(axis.ordered)))
        plot = _build_plot(axes[-1], measured) if axes and len(views) < _MAX_PLOTS else None
        text = variation.text if variation else _describe_without_variation(name, samples)
        views.append(MeasurementView(name, text, bool(variation), caveats, plot))
    return views


def _describe_without_variation(name: str, samples: Sequence[Sample]) -> str:
    if not samples:
        return f"{name} was not measured in any configuration"
    if not all(sample.is_steady for sample in samples):
        return f"{name} shows no difference that stands out from its noise"
    if len({sample.value for sample in samples}) == 1:
        return f"{name} is {samples[0].value} wherever it was measured"
    ordered = sorted((sample for sample in samples if sample.numbers), key=lambda sample: float(sample.value))
    span = f" is {ordered[0].value} to {ordered[-1].value}, and" if ordered else ""
    return f"{name}{span} shows no clear difference beyond its tolerance"


def _choose_lines(lines: dict[str, _Line]) -> list[str]:
    """Return the labels of the lines to draw: one of each shape before a second, and those that change first."""
    points = [(label, position, sample) for label, line in lines.items() for position, (_, sample) in line.items()]
    shapes: dict[str, set[tuple[int, int]]] = {label: set() for label in lines}
    for level, group in enumerate(group_alike([sample for _, _, sample in points])):
        for label, position, _ in (points[index] for index in group):
            shapes[label].add((position, level))
    flat = {label for label, shape in shapes.items() if len({level for _, level in shape}) < 2}
    chosen = take_turns(sorted(lines, key=flat.__contains__), lambda label: frozenset(shapes[label]))
    return sorted(chosen[:_MAX_LINES], key=flat.__contains__)


def _build_plot(axis: GridAxis, measured: Sequence[tuple[CellResult, Sample]]) -> Plot | None:
    values = axis.ordered + [LATEST] * (LATEST in axis.listed_position)
    positions: dict[str | None, int] = {value: position for position, value in enumerate(values)}
    series: dict[str, _Line] = {}
    for cell, sample in measured:
        if sample.numbers and cell.values.get(axis.name) in positions:
            others = {name: value for name, value in cell.values.items() if name != axis.name}
            label = describe_configuration(others) if others else ""
            series.setdefault(label, {})[positions[cell.values[axis.name]]] = (cell, sample)
    if not any(len(points) > 1 for points in series.values()):
        return None
    shown = {label: series[label] for label in _choose_lines(series)}
    texts = sorted((text for points in shown.values() for _, one in points.values() for text in one.texts), key=float)
    lowest, highest = float(texts[0]), float(texts[-1])
    is_logarithmic = lowest > 0 and highest > _LOG_FACTOR * lowest
    # A scale that does not start at zero would make the noise of a timing look like a change.
    from_zero = lowest > 0 and not is_logarithmic and any(one.tolerance or not one.is_steady for _, one in measured)
    bottom = 0 if from_zero else lowest

    def scale(number: float) -> float:
        if is_logarithmic:
            return (math.log(number) - math.log(bottom)) / (math.log(highest) - math.log(bottom))
        return (number - bottom) / (highest - bottom) if highest > bottom else 0.5

    lines: dict[str, list[PlotPoint]] = {}
    for label, points in shown.items():
        for position, (cell, sample) in sorted(points.items()):
            y, low, high = map(scale, (float(sample.value), sample.numbers[0], sample.numbers[-1]))
            text = f"{describe_configuration(cell.values)}: {sample.value}"
            x = position / (len(values) - 1)
            lines.setdefault(label, []).append(PlotPoint(text, x, y, low, high, position - 1 in points))
    step = math.ceil(len(values) / _MAX_LABELS)
    labels = shorten_apart(values, _MAX_LABEL_LENGTH)
    x_labels = [(position / (len(values) - 1), labels[values[position]]) for position in range(0, len(values), step)]
    y_labels = {scale(bottom): "0" if from_zero else texts[0], scale(highest): texts[-1]}
    return Plot(axis.name, lines, len(series) - len(shown), x_labels, list(y_labels.items()), is_logarithmic)
