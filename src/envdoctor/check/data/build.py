"""From results to the guide that `check` and the page both judge by."""

from collections import defaultdict
from collections.abc import Iterator

from envdoctor.check.data.axes import build_axes
from envdoctor.check.data.model import CellSetup, CheckAxis, CheckCell, CheckData, CheckFinding, Component, ShownFinding
from envdoctor.check.pasted.stacks import significant_frames
from envdoctor.check.pasted.text import clean_text, error_lines
from envdoctor.matrix.model import AxisTarget
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Finding, Results
from envdoctor.util.package_names import canonical_name, requirement_name
from envdoctor.util.platforms import platform_name

# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")


def build_check_data(results: Results) -> CheckData:
    axes = build_axes(results)
    cells = [c for c in results.cells if c.evidence or (c.outcome is Outcome.UNINSTALLABLE and not c.outdated)]
    positions = {cell.id: position for position, cell in enumerate(cells)}
    packages = [{value.name: value.package for value in axis.values} for axis in axes]
    on_axes = {package for axis in axes for package in axis.packages}
    dated = any(axis.order == "time" for axis in axes)
    alike = defaultdict(list)
    for index, finding in enumerate(results.findings):
        alike[finding.outcome, finding.signature].append((index, finding))
    pins: dict[tuple[Component, str], int] = {}
    settings: dict[CellSetup, int] = {}

    def guide_cell(cell: CellResult) -> CheckCell:
        held = [_held(cell, axis, of_value) for axis, of_value in zip(axes, packages, strict=True)]
        own = tuple(pins.setdefault(pin, len(pins)) for pin in _pins(cell, dated) if pin[0] not in on_axes)
        system, _, architecture = cell.platform.partition("/")
        platform = platform_name(system or results.host.os, architecture.split("/")[0] or results.host.arch)
        covering = (i for i, finding in alike[cell.outcome, cell.signature or ""] if _covers(finding, cell))
        return CheckCell(
            cell.id,
            [cell.values.get(axis.name) for axis in axes],
            cell.outcome,
            settings.setdefault(CellSetup(platform, own), len(settings)),
            held if any(held) else [],
            cell.flaky,
            next(covering, None),
            [positions[fix.cell] for fix in cell.fixes if fix.cell in positions],
        )

    guide_cells = [guide_cell(cell) for cell in cells]
    findings = [_finding(finding) for finding in results.findings]
    return CheckData(results.name, axes, guide_cells, findings, results.excluded, list(settings), list(pins))


def _covers(finding: Finding, cell: CellResult) -> bool:
    return all(cell.values.get(axis) in values for axis, values in finding.when.items())


def _held(cell: CellResult, axis: CheckAxis, packages: dict[str, Component | None]) -> str | None:
    value = cell.values.get(axis.name)
    package = packages.get(value or "")
    held = (package and cell.lock.version_of(package.kind, package.name)) or cell.readings.get(axis.name)
    return held if held != value else None


def _pins(cell: CellResult, dated: bool) -> Iterator[tuple[Component, str]]:
    """The interpreter and what the recipe asks for by name; under `as_of`, all that pip installed."""
    subjects = [AxisTarget("python", "python")]
    if cell.recipe:
        environment = cell.recipe.environment
        subjects += [AxisTarget("conda", requirement_name(spec)) for spec in environment.conda]
        subjects += [AxisTarget("pip", canonical_name(line)) for line in environment.pip.named]
    if dated:
        subjects += [AxisTarget("pip", name) for name in cell.lock.pip if name not in _INSTALLERS]
    for package in dict.fromkeys(map(Component.of, subjects)):
        if version := cell.lock.version_of(package.kind, package.name):
            yield package, version


def _finding(finding: Finding) -> CheckFinding:
    fields = {name: getattr(finding, name) for name in ShownFinding.__struct_fields__}
    if not (finding.link or "").startswith(("http://", "https://")):
        fields["link"] = None
    error = next(iter(error_lines(clean_text(finding.summary))), None)
    return CheckFinding(ShownFinding(**fields), significant_frames(finding.frames), error, finding.recognize)
