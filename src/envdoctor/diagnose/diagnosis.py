"""A finished diagnosis, and its form in JSON."""

from msgspec import UNSET, Struct
from msgspec.structs import replace

from envdoctor.diagnose.answer import Cause, Change, Conclusion, Verdict
from envdoctor.diagnose.fixes import write_fix
from envdoctor.diagnose.journal import Trial
from envdoctor.diagnose.model import Difference, Key, Mix, Side, TrialResult
from envdoctor.diagnose.secrets import hide_values
from envdoctor.matrix.recipe import Recipe
from envdoctor.privacy.redaction import redact
from envdoctor.results.model import CulpritChange, ProvedCause
from envdoctor.util.versions import minor_version


class Summary(Struct, frozen=True):
    """What --json prints."""

    verdict: Verdict
    differences: int
    runs: int
    causes: list[ProvedCause]


class Diagnosis(Struct, frozen=True):
    """All that a diagnosis measured and concluded."""

    good: Side
    bad: Side
    recipe: Recipe
    conclusion: Conclusion
    differences: list[Difference] = []
    # The differences that no trial could apply.
    untried: list[Difference] = []
    trials: list[Trial] = []
    runs: int = 0
    notes: list[str] = []
    # The two ends as they were rebuilt, unless they are images.
    rebuilt: tuple[Side, Side] | None = None

    @property
    def by_key(self) -> dict[Key, Difference]:
        """Return the differences that could be tried, by key."""
        return {difference.key: difference for difference in self.differences}

    def find_failure(self, mix: Mix) -> TrialResult:
        """Return the first failing run of a cause's mix."""
        results = [trial.result for trial in self.trials if trial.is_run_of(mix)]
        return next(result for result in results if result.classification.outcome.failure)

    def summarize(self) -> Summary:
        """Return the verdict and the causes."""
        causes = [self.export_cause(cause) for cause in self.conclusion.causes]
        return Summary(self.conclusion.verdict, len(self.differences) + len(self.untried), self.runs, causes)

    def export_cause(self, cause: Cause) -> ProvedCause:
        """Return a cause as it is printed and stored, without credentials."""
        changes = [_name_python_series(change) for change in cause.changes]
        changes = [replace(change, difference=hide_values(change.difference, needed=True)) for change in changes]
        return ProvedCause(
            changes=[_export_change(change) for change in changes],
            needs=[key.name for key in cause.needs],
            breaks_good=True,
            fixes_bad=cause.fixes_bad,
            summary=redact(cause.failure.summary),
            fix=redact(write_fix(replace(cause, changes=changes), self.by_key, self.good, self.bad)),
        )


def _name_python_series(change: Change) -> Change:
    """Call a Python 3.12 unless a patch release is the cause."""
    if change.difference.kind != "python" or not (change.last_good and change.first_bad):
        return change
    last, first = minor_version(change.last_good), minor_version(change.first_bad)
    if last == first:
        return change
    untested = [version for version in change.untested if not version.startswith((f"{last}.", f"{first}."))]
    return Change(change.difference, last, first, untested)


def _export_change(change: Change) -> CulpritChange:
    difference = change.difference
    releases = change.last_good, change.first_bad, change.untested or UNSET, change.yanked or UNSET
    return CulpritChange(difference.kind, difference.name, difference.good, difference.bad, *releases)
