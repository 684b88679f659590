"""From results to the guide that `check` and the page both judge by."""

from collections import defaultdict
from collections.abc import Iterator

from envdoctor.evidence.backtraces import telling_frames
from envdoctor.evidence.pasted import error_lines, tidy
from envdoctor.matrix.model import Subject
from envdoctor.matrix.requirements import name_in, name_of
from envdoctor.outcome import Outcome
from envdoctor.platforms import platform_name
from envdoctor.report.doctor_axes import guide_axes
from envdoctor.report.doctor_model import Guide, GuideAxis, GuideCell, GuideFinding, Package, Setting, ShownFinding
from envdoctor.results.model import CellResult, Finding, Results

# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")


def guide_of(results: Results) -> Guide:
    axes = guide_axes(results)
    cells = [c for c in results.cells if c.evidence or (c.outcome is Outcome.UNINSTALLABLE and not c.outdated)]
    positions = {cell.id: position for position, cell in enumerate(cells)}
    packages = [{value.name: value.package for value in axis.values} for axis in axes]
    on_axes = {package for axis in axes for package in axis.packages}
    dated = any(axis.order == "time" for axis in axes)
    alike = defaultdict(list)
    for index, finding in enumerate(results.findings):
        alike[finding.outcome, finding.signature].append((index, finding))
    pins: dict[tuple[Package, str], int] = {}
    settings: dict[Setting, int] = {}

    def guide_cell(cell: CellResult) -> GuideCell:
        held = [_held(cell, axis, of_value) for axis, of_value in zip(axes, packages, strict=True)]
        own = tuple(pins.setdefault(pin, len(pins)) for pin in _pins(cell, dated) if pin[0] not in on_axes)
        system, _, architecture = cell.platform.partition("/")
        platform = platform_name(system or results.host.os, architecture.split("/")[0] or results.host.arch)
        covering = (i for i, finding in alike[cell.outcome, cell.signature or ""] if _covers(finding, cell))
        return GuideCell(
            cell.id,
            [cell.values.get(axis.name) for axis in axes],
            cell.outcome,
            settings.setdefault(Setting(platform, own), len(settings)),
            held if any(held) else [],
            cell.flaky,
            next(covering, None),
            [positions[fix.cell] for fix in cell.fixes if fix.cell in positions],
        )

    guide_cells = [guide_cell(cell) for cell in cells]
    findings = [_finding(finding) for finding in results.findings]
    return Guide(results.name, axes, guide_cells, findings, results.excluded, list(settings), list(pins))


def _covers(finding: Finding, cell: CellResult) -> bool:
    return all(cell.values.get(axis) in values for axis, values in finding.when.items())


def _held(cell: CellResult, axis: GuideAxis, packages: dict[str, Package | None]) -> str | None:
    value = cell.values.get(axis.name)
    package = packages.get(value or "")
    held = (package and cell.lock.version_of(package.kind, package.name)) or cell.readings.get(axis.name)
    return held if held != value else None


def _pins(cell: CellResult, dated: bool) -> Iterator[tuple[Package, str]]:
    """The interpreter and what the recipe asks for by name; under `as_of`, all that pip installed."""
    subjects = [Subject("python", "python")]
    if cell.recipe:
        environment = cell.recipe.environment
        subjects += [Subject("conda", name_in(spec)) for spec in environment.conda]
        subjects += [Subject("pip", name_of(line)) for line in environment.pip.named]
    if dated:
        subjects += [Subject("pip", name) for name in cell.lock.pip if name not in _INSTALLERS]
    for package in dict.fromkeys(map(Package.of, subjects)):
        if version := cell.lock.version_of(package.kind, package.name):
            yield package, version


def _finding(finding: Finding) -> GuideFinding:
    fields = {name: getattr(finding, name) for name in ShownFinding.__struct_fields__}
    if not (finding.link or "").startswith(("http://", "https://")):
        fields["link"] = None
    error = next(iter(error_lines(tidy(finding.summary))), None)
    return GuideFinding(ShownFinding(**fields), telling_frames(finding.frames), error, finding.recognize)
