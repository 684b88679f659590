"""Findings joined with the cells they cover and the changes that mend them, and the cells that no finding explains."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from string import ascii_uppercase

from msgspec import Struct

from envdoctor.matrix.model import NONE, Values, cell_id
from envdoctor.outcome import Outcome
from envdoctor.report.views.marks import Mark, is_unexpected, outcome_mark
from envdoctor.report.views.wording import change_to, configuration, package_moves
from envdoctor.results.model import CellResult, Finding, Fix, PackageChanges, Results
from envdoctor.util.text import pluralize
from envdoctor.util.versions import extends_version

_MAX_REMEDIES = 3
_CANDIDATES_TRIED = 8


class FixView(Struct, frozen=True):
    """`packages` are the others that differ, in one cell that it mends."""

    change: Values
    mends: int
    out_of: int
    packages: list[str]

    @property
    def text(self) -> str:
        return f"Change {change_to(self.change)}"

    @property
    def reach(self) -> str:
        if self.mends < self.out_of:
            return f"passes for {self.mends:,} of these {self.out_of:,}"
        return {1: "passes", 2: "passes for both"}.get(self.out_of, f"passes for all {self.out_of:,}")


class FindingView(Struct, frozen=True):
    """Only findings that get a letter are joined with their cells: the work is cells times findings."""

    finding: Finding
    letter: str
    cells: list[CellResult]
    remedies: list[FixView]

    @property
    def mark(self) -> Mark:
        return outcome_mark(self.finding.outcome, self.finding.signal)

    @property
    def extent(self) -> str:
        untested = f", {self.finding.untested:,} more untested" if self.finding.untested else ""
        flaky = sum(cell.flaky for cell in self.cells)
        return pluralize(self.finding.cells, "configuration") + (f", {flaky:,} flaky" if flaky else "") + untested


class Notice(Struct, frozen=True):
    """Cells with one reason to be mentioned, other than a finding."""

    heading: str
    reason: str
    mark: Mark
    cells: list[CellResult]

    @property
    def configurations(self) -> list[str]:
        return [configuration(cell.values) for cell in self.cells]


def build_finding_views(results: Results) -> list[FindingView]:
    failing = defaultdict(list)
    for cell in results.cells:
        if cell.evidence and cell.outcome.failure:
            failing[cell.outcome, cell.signature or ""].append(cell)
    passing = {cell.id for cell in results.cells if cell.evidence and cell.outcome is Outcome.PASS}
    diagnoses = []
    for letter, finding in zip(ascii_uppercase, results.findings, strict=False):
        when = {axis: set(values) for axis, values in finding.when.items()}
        cells = [
            cell
            for cell in failing[finding.outcome, finding.signature]
            if all(cell.values.get(axis) in values for axis, values in when.items())
        ]
        diagnoses.append(FindingView(finding, letter, cells, _remedies(cells, passing, results.axes)))
    return diagnoses + [FindingView(finding, "", [], []) for finding in results.findings[len(diagnoses) :]]


def _remedies(cells: list[CellResult], passing: set[str], axes: Mapping[str, object]) -> list[FixView]:
    """The cells' own smallest fixes, each tried on all the cells, so that how far it reaches is measured."""
    offered: dict[tuple[tuple[str, str], ...], tuple[CellResult, Fix]] = {}
    votes: Counter[tuple[tuple[str, str], ...]] = Counter()
    for cell in cells:
        for fix in cell.fixes:
            offered.setdefault(key := tuple(fix.change.items()), (cell, fix))
            votes[key] += 1
    remedies = []
    for key, _ in votes.most_common(_CANDIDATES_TRIED):
        example, fix = offered[key]
        mends = sum(_mends(fix.change, cell, passing, axes) for cell in cells)
        remedies.append(FixView(fix.change, mends, len(cells), package_moves(_side_effects(example, fix))))
    remedies.sort(key=lambda remedy: (len(remedy.change), -remedy.mends))
    return [remedy for remedy in remedies if remedy.change and not _outdone(remedy, remedies)][:_MAX_REMEDIES]


def _side_effects(cell: CellResult, fix: Fix) -> PackageChanges:
    """Without the packages whose move only repeats an axis's, as the parts of a compiler do."""
    told = [(cell.values.get(axis, ""), value) for axis, value in fix.change.items()]
    return {
        name: (before, after)
        for name, (before, after) in fix.packages.items()
        if not any(extends_version(before or NONE, old) and extends_version(after or NONE, new) for old, new in told)
    }


def _outdone(remedy: FixView, others: list[FixView]) -> bool:
    return any(len(other.change) < len(remedy.change) and other.mends == other.out_of for other in others)


def _mends(change: Values, cell: CellResult, passing: set[str], axes: Mapping[str, object]) -> bool:
    if any(fix.change == change for fix in cell.fixes):
        return True
    if cell.id.count("=") != len(axes) or not change.keys() <= axes.keys() <= cell.values.keys():
        return False
    return cell_id({axis: change.get(axis, cell.values[axis]) for axis in axes}) in passing


def build_notices(results: Results) -> list[Notice]:
    groups = defaultdict(list)
    for cell in results.cells:
        if cell.outdated:
            continue
        if cell.lapse:
            groups["Not measured again", cell.lapse.summary, cell.lapse.outcome].append(cell)
        if cell.outcome is Outcome.UNINSTALLABLE:
            groups["Cannot be installed", cell.summary, cell.outcome].append(cell)
        elif not cell.outcome.measured:
            groups["Nothing was learned", cell.summary, cell.outcome].append(cell)
        elif cell.outcome is Outcome.PASS and is_unexpected(cell):
            groups["Passes, though expected not to", "", cell.outcome].append(cell)
    asides = [Notice(heading, why, outcome_mark(outcome), cells) for (heading, why, outcome), cells in groups.items()]
    return sorted(asides, key=lambda aside: (aside.mark.tone, -len(aside.cells)))
