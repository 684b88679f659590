"""Build the data that `check` and the report's page both decide from.

Whatever does not depend on the user is worked out here, so that it need not be written in JavaScript too.
"""

from collections import defaultdict
from collections.abc import Mapping

from envdoctor.check.data.axes import build_axes, build_axis
from envdoctor.check.data.findings import convert_finding
from envdoctor.check.data.fixes import describe_fix
from envdoctor.check.data.model import CellSetup, CheckAxis, CheckCell, CheckData, FixCommand, Pin
from envdoctor.check.data.pins import list_pins
from envdoctor.check.data.sentences import join_words, say
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Results
from envdoctor.util.package_syntax import FIX_COMMANDS, CommandWords
from envdoctor.util.platforms import platform_name


def build_check_data(results: Results, commands: Mapping[str, CommandWords] = FIX_COMMANDS) -> CheckData:
    """Return what is needed to check a configuration. `commands` are those that change the user's environment."""
    axes = build_axes(results)
    usable = [cell for cell in results.cells if _is_usable(cell)]
    converter = _CellConverter(results, axes, usable, commands)
    cells = []
    failures = defaultdict(list)
    for cell, pins in zip(usable, list_pins(axes, usable), strict=True):
        cells.append(converter.convert(cell, pins))
        for key in cell.failure_keys:
            failures[key].append(cell)
    return CheckData(
        name=results.name,
        axes=axes,
        cells=cells,
        findings=[
            convert_finding(finding, failures[finding.outcome, finding.signature]) for finding in results.findings
        ],
        fixes=converter.fixes,
        python=build_axis(results, "python", ["3"]),
        settings=list(converter.setups),
        pins=list(converter.pins),
        platforms=join_words(list(dict.fromkeys(setup.platform.capitalize() for setup in converter.setups))),
        notes=list(converter.notes),
        variations=[say("variation", text=variation.text) for variation in results.variations],
    )


def _is_usable(cell: CellResult) -> bool:
    return cell.evidence or (cell.outcome is Outcome.UNINSTALLABLE and not cell.outdated)


class _CellConverter:
    """Converts cells. Pins, setups and fixes are stored once and referred to by index, to keep the page small."""

    def __init__(
        self, results: Results, axes: list[CheckAxis], cells: list[CellResult], commands: Mapping[str, CommandWords]
    ) -> None:
        self.pins: dict[Pin, int] = {}
        self.setups: dict[CellSetup, int] = {}
        self.fixes: list[FixCommand] = []
        self.notes: dict[str, int] = {}
        self._fix_indexes: dict[tuple[str, str | None], int] = {}
        self._results = results
        self._axes = axes
        self._commands = commands
        self._cells_by_id = {cell.id: cell for cell in cells}
        self._findings_by_failure: dict[tuple[Outcome, str], list[int]] = defaultdict(list)
        for index, finding in sorted(enumerate(results.findings), key=lambda entry: entry[1].unconfirmed):
            self._findings_by_failure[finding.outcome, finding.signature].append(index)

    def convert(self, cell: CellResult, pins: list[Pin]) -> CheckCell:
        """Return the cell as `check` needs it."""
        versions = [_find_exact_version(cell, axis) for axis in self._axes]
        notes = [say("cell_value", name=name, value=value) for name, value in cell.measurements.items()]
        return CheckCell(
            id=cell.id,
            values=[cell.values.get(axis.name) for axis in self._axes],
            outcome=cell.outcome,
            setting=self._add_setup(cell, pins),
            held=versions if any(versions) else [],
            flaky=cell.flaky,
            unconfirmed=cell.unconfirmed,
            findings=self._find_findings(cell),
            notes=[self.notes.setdefault(note, len(self.notes)) for note in notes],
            fixes=self._add_fixes(cell),
        )

    def _add_setup(self, cell: CellResult, pins: list[Pin]) -> int:
        """Record the cell's platform and pins, and return their index in `setups`."""
        pin_indexes = tuple(self.pins.setdefault(pin, len(self.pins)) for pin in pins)
        host = self._results.host
        system, _, architecture = cell.platform.partition("/")
        platform = platform_name(system or host.os, architecture.split("/")[0] or host.arch)
        return self.setups.setdefault(CellSetup(platform, pin_indexes), len(self.setups))

    def _add_fixes(self, cell: CellResult) -> list[int]:
        """Record the cell's fixes, and return their indexes in `fixes`."""
        indexes = []
        for stored in cell.fixes:
            target = self._cells_by_id.get(stored.cell)
            fix = describe_fix(self._axes, cell, target, self._commands) if target else None
            if fix is None:
                continue
            index = self._fix_indexes.setdefault((fix.text, fix.command), len(self.fixes))
            if index == len(self.fixes):
                self.fixes.append(fix)
            indexes.append(index)
        return indexes

    def _find_findings(self, cell: CellResult) -> list[int]:
        """Return, for each of the cell's failures, the index of the first finding that covers the cell."""
        found = []
        for key in cell.failure_keys:
            for index in self._findings_by_failure.get(key, ()):
                when = self._results.findings[index].when
                if all(cell.values.get(axis) in values for axis, values in when.items()):
                    found.append(index)
                    break
        return found


def _find_exact_version(cell: CellResult, axis: CheckAxis) -> str | None:
    """Return the version from the lock, the probe or the machine, unless it is the same as the cell's value."""
    value = cell.values.get(axis.name)
    package = axis.get_package(value)
    version = cell.lock.installed_version(package.kind, package.name) if package else None
    if package and package.kind == "machine":
        version = cell.machine.get(package.name)
    version = version or cell.readings.get(axis.name)
    return version if version != value else None
