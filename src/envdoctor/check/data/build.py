"""Build the data that `check` and the report's page both decide from."""

from collections import defaultdict
from collections.abc import Iterator

from envdoctor.check.data.axes import build_axes
from envdoctor.check.data.model import CellSetup, CheckAxis, CheckCell, CheckData, CheckFinding, Component, ShownFinding
from envdoctor.check.pasted.stacks import is_significant
from envdoctor.check.pasted.text import clean_text, find_error_lines
from envdoctor.matrix.model import AxisTarget
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Finding, Results
from envdoctor.util.package_names import canonical_name, requirement_name
from envdoctor.util.platforms import platform_name

# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")


def build_check_data(results: Results) -> CheckData:
    """Return the part of the results that is needed to check a configuration."""
    axes = build_axes(results)
    usable = [cell for cell in results.cells if _is_usable(cell)]
    converter = _CellConverter(results, axes, usable)
    cells = [converter.convert(cell) for cell in usable]
    findings = [_convert_finding(finding) for finding in results.findings]
    return CheckData(
        results.name, axes, cells, findings, results.excluded, list(converter.setups), list(converter.pins)
    )


def _is_usable(cell: CellResult) -> bool:
    return cell.evidence or (cell.outcome is Outcome.UNINSTALLABLE and not cell.outdated)


class _CellConverter:
    """Converts cells. Pins and setups are stored once and referred to by index, to keep the page's data small."""

    def __init__(self, results: Results, axes: list[CheckAxis], cells: list[CellResult]) -> None:
        self.pins: dict[tuple[Component, str], int] = {}
        self.setups: dict[CellSetup, int] = {}
        self._results = results
        self._axes = axes
        self._positions = {cell.id: position for position, cell in enumerate(cells)}
        self._has_date_axis = any(axis.order == "time" for axis in axes)
        self._axis_packages: set[Component] = set()
        self._package_by_value: dict[tuple[str, str], Component | None] = {}
        for axis in axes:
            self._axis_packages.update(axis.packages)
            for value in axis.values:
                self._package_by_value[axis.name, value.name] = value.package
        self._findings_by_failure: dict[tuple[Outcome, str], list[int]] = defaultdict(list)
        for index, finding in enumerate(results.findings):
            self._findings_by_failure[finding.outcome, finding.signature].append(index)

    def convert(self, cell: CellResult) -> CheckCell:
        """Return the cell as `check` needs it."""
        versions = [self._find_exact_version(cell, axis.name) for axis in self._axes]
        return CheckCell(
            id=cell.id,
            values=[cell.values.get(axis.name) for axis in self._axes],
            outcome=cell.outcome,
            setting=self._add_setup(cell),
            held=versions if any(versions) else [],
            flaky=cell.flaky,
            finding=self._find_finding(cell),
            fixes=[self._positions[fix.cell] for fix in cell.fixes if fix.cell in self._positions],
        )

    def _add_setup(self, cell: CellResult) -> int:
        """Record the cell's platform and pins, and return their index in `setups`."""
        pin_indexes = []
        for package, version in _find_pins(cell, self._has_date_axis):
            if package not in self._axis_packages:
                pin_indexes.append(self.pins.setdefault((package, version), len(self.pins)))
        host = self._results.host
        system, _, architecture = cell.platform.partition("/")
        platform = platform_name(system or host.os, architecture.split("/")[0] or host.arch)
        return self.setups.setdefault(CellSetup(platform, tuple(pin_indexes)), len(self.setups))

    def _find_finding(self, cell: CellResult) -> int | None:
        """Return the index of the first finding that covers the cell."""
        for index in self._findings_by_failure[cell.outcome, cell.signature or ""]:
            when = self._results.findings[index].when
            if all(cell.values.get(axis) in values for axis, values in when.items()):
                return index
        return None

    def _find_exact_version(self, cell: CellResult, axis: str) -> str | None:
        """Return the version from the lock or the probe, unless it is the same as the cell's value."""
        value = cell.values.get(axis)
        package = self._package_by_value.get((axis, value or ""))
        version = None
        if package:
            version = cell.lock.installed_version(package.kind, package.name)
        if not version:
            version = cell.readings.get(axis)
        return version if version != value else None


def _find_pins(cell: CellResult, has_date_axis: bool) -> Iterator[tuple[Component, str]]:
    """Yield the versions of Python and of the packages that the recipe names; with `as_of`, of all pip packages."""
    targets = [AxisTarget("python", "python")]
    if cell.recipe:
        environment = cell.recipe.environment
        targets += [AxisTarget("conda", requirement_name(spec)) for spec in environment.conda]
        targets += [AxisTarget("pip", canonical_name(line)) for line in environment.pip.named]
    if has_date_axis:
        targets += [AxisTarget("pip", name) for name in cell.lock.pip if name not in _INSTALLERS]
    for package in dict.fromkeys(map(Component.from_target, targets)):
        version = cell.lock.installed_version(package.kind, package.name)
        if version:
            yield package, version


def _convert_finding(finding: Finding) -> CheckFinding:
    fields = {name: getattr(finding, name) for name in ShownFinding.__struct_fields__}
    if not (finding.link or "").startswith(("http://", "https://")):
        fields["link"] = None
    frames = [frame for frame in finding.frames if is_significant(frame)]
    errors = find_error_lines(clean_text(finding.summary))
    return CheckFinding(ShownFinding(**fields), frames, errors[0] if errors else None, finding.recognize)
