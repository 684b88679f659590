"""Describe what each cell counted and measured, and lay out a plot of each measurement."""

import math
from collections.abc import Sequence

from msgspec import Struct

from envdoctor.analysis.grid import Grid, GridAxis
from envdoctor.evidence.samples import Sample
from envdoctor.matrix.model import LATEST
from envdoctor.report.views.suites import describe_counts
from envdoctor.report.views.wording import describe_configuration
from envdoctor.results.model import CellResult, Results
from envdoctor.util.text import pluralize

_MAX_VALUE_LENGTH = 28
_MAX_IN_GRID = 3
_MAX_LINES = 6
_MAX_LABELS = 6
_MAX_PLOTS = 12
# A range of more than this factor is drawn on a logarithmic scale.
_LOG_FACTOR = 1000


class PlotPoint(Struct, frozen=True):
    """One cell. `x` and the heights of its median, lowest and highest value go from 0 to 1."""

    cell: str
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


def list_cell_facts(cell: CellResult) -> list[str]:
    """Return the short phrases that follow a cell's outcome in a grid: its test counts, and its measurements."""
    if not cell.outcome.measured or cell.outdated:
        return []
    facts = [describe_counts(cell.tests)] if cell.tests else []
    names = list(cell.recipe.measure) if cell.recipe and cell.evidence else []
    for name in names[:_MAX_IN_GRID]:
        sample = Sample.of_cell(cell, name)
        value = cell.measurements.get(name, "not measured")
        if len(value) > _MAX_VALUE_LENGTH:
            value = f"{value[: _MAX_VALUE_LENGTH - 1]}…"
        facts.append(f"{name} {value}" + (" (not steady)" if sample and not sample.is_steady else ""))
    return facts


def build_measurement_views(results: Results) -> list[MeasurementView]:
    """Return a view of each measurement that the matrix asks for."""
    cells = [cell for cell in results.cells if cell.evidence]
    names = dict.fromkeys(name for cell in cells if cell.recipe for name in cell.recipe.measure)
    if not names:
        return []
    grid = Grid(results)
    variations = {variation.name: variation for variation in results.variations}
    views: list[MeasurementView] = []
    for name in names:
        asked = [(cell, Sample.of_cell(cell, name)) for cell in cells if cell.recipe and name in cell.recipe.measure]
        measured = [(cell, sample) for cell, sample in asked if sample]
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


def _build_plot(axis: GridAxis, measured: Sequence[tuple[CellResult, Sample]]) -> Plot | None:
    values = axis.ordered + [LATEST] * (LATEST in axis.listed_position)
    positions: dict[str | None, int] = {value: position for position, value in enumerate(values)}
    series: dict[str, dict[int, tuple[CellResult, Sample]]] = {}
    for cell, sample in measured:
        if sample.numbers and cell.values.get(axis.name) in positions:
            others = {name: value for name, value in cell.values.items() if name != axis.name}
            label = describe_configuration(others) if others else ""
            series.setdefault(label, {})[positions[cell.values[axis.name]]] = (cell, sample)
    if not any(len(points) > 1 for points in series.values()):
        return None
    shown = dict(list(series.items())[:_MAX_LINES])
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
            heights = [scale(number) for number in (float(sample.value), sample.numbers[0], sample.numbers[-1])]
            text = f"{describe_configuration(cell.values)}: {sample.value}"
            x = position / (len(values) - 1)
            point = PlotPoint(cell.id, text, x, heights[0], heights[1], heights[2], position - 1 in points)
            lines.setdefault(label, []).append(point)
    step = math.ceil(len(values) / _MAX_LABELS)
    x_labels = [(position / (len(values) - 1), values[position]) for position in range(0, len(values), step)]
    y_labels = {scale(bottom): "0" if from_zero else texts[0], scale(highest): texts[-1]}
    return Plot(axis.name, lines, len(series) - len(shown), x_labels, list(y_labels.items()), is_logarithmic)
