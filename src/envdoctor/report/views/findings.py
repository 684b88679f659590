"""Join each finding with its cells and fixes, and list the cells that need a notice instead."""

import re
from collections import defaultdict
from collections.abc import Mapping
from string import ascii_uppercase

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.history.cell_history import RUNS_TO_CONFIRM
from envdoctor.matrix.model import NONE, Values, cell_id
from envdoctor.matrix.selectors import matches
from envdoctor.outcome import Outcome
from envdoctor.report.views.suites import strip_parameters
from envdoctor.report.views.wording import (
    Mark,
    describe_fix,
    describe_package_changes,
    is_unexpected,
    outcome_mark,
    take_turns,
)
from envdoctor.results.model import CellResult, Finding, FindingFix, Fix, PackageChanges, Results
from envdoctor.util.grouping import group_by
from envdoctor.util.text import join_limited, pluralize
from envdoctor.util.versions import extends_version

_MAX_FIXES = 3
_MAX_CANDIDATES = 8
_INTERPRETER = re.compile(r"(python|pypy|nodejs|ruby|perl|php|lua|julia)[\d.]*|r-base|(openjdk|default-j).*")


class FixView(Struct, frozen=True):
    """A fix for a finding. `packages` lists the other packages that change, in one cell that it fixes."""

    change: Values
    text: str
    fixed_cells: int
    # The sample has no cell that shows this change for the cells that it does not fix.
    rest_not_sampled: bool
    total_cells: int
    packages: list[str]
    # What still fails after a fix that is only about some tests.
    remaining: str = ""

    @property
    def coverage(self) -> str:
        """Say how many of the cells pass with this fix."""
        fixed, total = self.fixed_cells, self.total_cells
        count = f" for {fixed:,} of these {total:,}" if fixed < total else ""
        if self.remaining:
            return f"fixes this{count}, {self.remaining}"
        if count:
            return f"passes{count}" + ("; the rest were not tried" if self.rest_not_sampled else "")
        return {1: "passes", 2: "passes for both"}.get(total, f"passes for all {total:,}")


class FindingView(Struct, frozen=True):
    """A finding with its cells and fixes. Only findings with a letter (A to Z) have cells, to limit the work."""

    finding: Finding
    letter: str
    cells: list[CellResult]
    fixes: list[FixView]
    # How many of its cells an earlier finding has too.
    shared: int = 0

    @property
    def mark(self) -> Mark:
        """Return the mark for the finding's outcome."""
        return outcome_mark(self.finding.outcome, self.finding.signal)

    @property
    def tests(self) -> str | None:
        """Name the finding's tests, unless its summary already names the only one."""
        tests = take_turns(self.finding.tests, strip_parameters)
        if not tests or (len(tests) == 1 and tests[0] in self.finding.summary):
            return None
        if self.finding.outcome is not Outcome.FAIL:
            return f"During {join_limited(tests, 3)}"
        return f"{pluralize(len(tests), 'test')}: {join_limited(tests, 3)}"

    @property
    def cell_counts(self) -> str:
        """Return text such as "4 configurations, 1 flaky, 2 more untested"."""
        text = pluralize(self.finding.cells, "configuration")
        flaky = sum(cell.flaky for cell in self.cells)
        if flaky:
            text += f", {flaky:,} flaky"
        if self.shared:
            text += f", {self.shared:,} also counted above"
        if self.finding.untested:
            text += f", {self.finding.untested:,} more untested"
        if self.finding.not_run:
            text += f"; the tests did not run in {pluralize(self.finding.not_run, 'other')}"
        return text


class Notice(Struct, frozen=True):
    """Cells that are reported for the same reason, other than a finding."""

    heading: str
    reason: str
    mark: Mark
    cells: list[CellResult]


def build_finding_views(results: Results) -> list[FindingView]:
    """Return a view of each finding. A test whose cases fail in many ways comes back only after the other tests."""
    failing = defaultdict(list)
    for cell in results.cells:
        for key in cell.failure_keys if cell.evidence else ():
            failing[key].append(cell)
    measured = {cell.id: cell for cell in results.cells if cell.outcome.measured and not cell.outdated}
    views = []
    counted: set[str] = set()
    findings = take_turns(results.findings, lambda each: strip_parameters(each.tests[0]) if each.tests else id(each))
    for letter, finding in zip(ascii_uppercase, findings, strict=False):
        when = {axis: set(values) for axis, values in finding.when.items()}
        cells = [cell for cell in failing[finding.outcome, finding.signature] if matches(when, cell.values)]
        if finding.unconfirmed and not finding.tests:
            cells = [cell for cell in cells if not cell.fixes]
        ids = {cell.id for cell in cells}
        fixes = _build_test_fix_views(finding, measured, results)
        if not fixes and not finding.unconfirmed:
            fixes = _build_fix_views(cells, measured, results)
            if finding.not_run:
                fixes = [replace(fix, text=f"{fix.text}, where these tests were not seen to pass") for fix in fixes]
        views.append(FindingView(finding, letter, cells, fixes, len(ids & counted)))
        counted |= ids
    for finding in findings[len(views) :]:
        fixes = [replace(fix, packages=[]) for fix in _build_test_fix_views(finding, measured, results)]
        views.append(FindingView(finding, "", [], fixes))
    return views


def _build_test_fix_views(finding: Finding, measured: Mapping[str, CellResult], results: Results) -> list[FixView]:
    """Return the changes that make a finding's own tests pass."""
    views = []
    for fix in finding.fixes:
        if not {fix.before, fix.cell} <= measured.keys():
            continue
        before, after = measured[fix.before], measured[fix.cell]
        at_most = "up to " if fix.cells > 1 else ""
        remaining = ""
        if fix.new_failures:
            remaining = f"but breaks {at_most}{pluralize(fix.new_failures, 'other test')}"
        elif fix.other_failures:
            remaining = f"but leaves {at_most}{pluralize(fix.other_failures, 'other test')} failing"
        elif after.outcome is not Outcome.PASS:
            remaining = "but the command still fails"
        packages = _list_fix_packages(before, after, fix)
        text = describe_fix(fix.change, results)
        views.append(FixView(fix.change, text, fix.cells, False, finding.cells, packages, remaining))
    return views


def _build_fix_views(cells: list[CellResult], measured: Mapping[str, CellResult], results: Results) -> list[FixView]:
    """Return the best of the cells' own fixes. Each is checked against all cells, to count how many it fixes."""
    own_fixes = [(cell, fix) for cell in cells for fix in cell.fixes]
    candidates = group_by(own_fixes, lambda pair: tuple(pair[1].change.items()))
    views = []
    for uses in sorted(candidates.values(), key=len, reverse=True)[:_MAX_CANDIDATES]:
        example, fix = uses[0]
        outcomes = [_find_outcome_after(fix.change, cell, measured, results.axes) for cell in cells]
        rest_not_sampled = results.sampled and set(outcomes) == {Outcome.PASS, None}
        packages = _list_fix_packages(example, measured.get(fix.cell, example), fix)
        text = describe_fix(fix.change, results)
        views.append(FixView(fix.change, text, outcomes.count(Outcome.PASS), rest_not_sampled, len(cells), packages))
    views.sort(key=lambda view: (len(view.change), -view.fixed_cells, len(view.packages)))
    return [view for view in views if view.change and not _has_better_fix(view, views)][:_MAX_FIXES]


def _has_better_fix(fix: FixView, others: list[FixView]) -> bool:
    """Return whether another fix changes fewer axes, and is not known to leave any cell failing."""
    for other in others:
        if len(other.change) < len(fix.change) and other.fixed_cells == other.total_cells:
            return True
        if other.rest_not_sampled and other.change.items() < fix.change.items():
            return True
    return False


def _find_outcome_after(
    change: Values, cell: CellResult, measured: Mapping[str, CellResult], axes: Mapping[str, object]
) -> Outcome | None:
    """Return the outcome of the cell with this change applied, or None if that was not measured."""
    if any(fix.change == change for fix in cell.fixes):
        return Outcome.PASS
    # A cell that `include` added has no counterpart in the grid.
    if cell.id.count("=") != len(axes) or not change.keys() <= axes.keys() <= cell.values.keys():
        return None
    changed = measured.get(cell_id({axis: change.get(axis, cell.values[axis]) for axis in axes}))
    return changed.outcome if changed else None


def build_notices(results: Results) -> list[Notice]:
    """Group the cells that could not be installed, have no result, passed unexpectedly, or are not yet a change."""
    groups = defaultdict(list)
    for cell in results.cells:
        if cell.outdated:
            continue
        if cell.lapse:
            groups["Not measured again", cell.lapse.summary, cell.lapse.outcome].append(cell)
        if cell.doubtful_runs:
            reason = (
                f"It has been flaky, so this result may be chance. It counts as a change after {RUNS_TO_CONFIRM} "
                f"runs in a row, and has had {cell.doubtful_runs}."
            )
            groups["Waiting for more runs", reason, cell.outcome].append(cell)
        if cell.outcome is Outcome.UNINSTALLABLE:
            groups["Cannot be installed", cell.summary, cell.outcome].append(cell)
        elif not cell.outcome.measured:
            groups["Could not be tested", cell.summary, cell.outcome].append(cell)
        elif cell.outcome is Outcome.PASS and is_unexpected(cell):
            groups["Passes, though expected not to", "", cell.outcome].append(cell)
    notices = [Notice(title, why, outcome_mark(outcome), cells) for (title, why, outcome), cells in groups.items()]
    return sorted(notices, key=lambda notice: (notice.mark.tone, -len(notice.cells)))


def _list_fix_packages(failing: CellResult, passing: CellResult, fix: Fix | FindingFix) -> list[str]:
    """Describe the other packages that a fix changes: first those that the error names."""
    error = _simplify(" ".join([failing.summary, *failing.frames, *failing.python_frames]))
    libraries = _find_interpreter_libraries(failing, passing)
    steps = [(failing.values.get(axis, ""), value) for axis, value in fix.change.items()]
    named: PackageChanges = {}
    others: PackageChanges = {}
    for key, (before, after) in fix.packages.items():
        name = key.rpartition(":")[2]
        # A package may only have the version that an axis sets, like the parts of a compiler.
        if any(extends_version(before or NONE, old) and extends_version(after or NONE, new) for old, new in steps):
            continue
        if re.search(rf"\b(lib)?{re.escape(_simplify(name))}\b", error):
            named[key] = before, after
        elif name not in libraries:
            others[key] = before, after
    return describe_package_changes(named) + describe_package_changes(others)


def _simplify(text: str) -> str:
    """Return text in which a package is spelled like its module."""
    return text.lower().replace("-", "_")


def _find_interpreter_libraries(failing: CellResult, passing: CellResult) -> set[str]:
    """Return the conda and apt packages that differ only because an interpreter does."""
    libraries = set()
    for kind in ("conda", "apt") if failing.lock.base == passing.lock.base else ("conda",):
        old, new = getattr(failing.lock, kind), getattr(passing.lock, kind)
        changed = {name for name, _ in old.items() ^ new.items()}
        interpreters = set(filter(_INTERPRETER.fullmatch, changed))
        specs = [spec for cell in (failing, passing) if cell.recipe for spec in getattr(cell.recipe.environment, kind)]
        requested = {re.split(r"[\s=<>!~\[]", spec, maxsplit=1)[0] for spec in specs}
        if interpreters and changed & requested <= interpreters:
            libraries |= changed - interpreters
    # conda marks a Python module by its build string. That is the repro's dependency, not the interpreter's.
    builds = failing.lock.conda_builds | passing.lock.conda_builds
    modules = {name for name, build in builds.items() if build.startswith("py")} - {"pip", "setuptools", "wheel"}
    return libraries - modules - failing.lock.pip.keys() - passing.lock.pip.keys()
