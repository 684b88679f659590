"""A finished diagnosis, and its form in JSON."""

from msgspec import UNSET, Struct
from msgspec.structs import replace

from envdoctor.diagnose.fixes import write_fix
from envdoctor.diagnose.model import Side
from envdoctor.diagnose.secrets import hide_values
from envdoctor.matrix.recipe import Recipe
from envdoctor.privacy.redaction import redact
from envdoctor.privacy.variables import may_show
from envdoctor.results.model import CulpritChange, ProvedCause
from envdoctor.search.causes.model import ENDS, Cause, Conclusion, Culprit, End, Verdict
from envdoctor.search.runs import Run
from envdoctor.state import BASE, Difference, Key, State
from envdoctor.util.text import pluralize
from envdoctor.util.versions import minor_version

EXIT_CODES: dict[Verdict, int] = {"found": 0, "same": 1, "unreproducible": 3, "inconclusive": 3}
# The states that stand for the user's own environments.
REAL: dict[End, State] = {end: State({BASE: f"real {end}"}) for end in ENDS}
_MAX_NAMES = 3


class Summary(Struct, frozen=True):
    """What --json prints."""

    verdict: Verdict
    differences: int
    runs: int
    causes: list[ProvedCause]


class Diagnosis(Struct):
    """All that a diagnosis has measured and concluded so far."""

    good: Side
    bad: Side
    recipe: Recipe
    conclusion: Conclusion = Conclusion("inconclusive")
    # The states of the two ends, once they are set up.
    ends: dict[End, State] = {}
    differences: list[Difference] = []
    # The differences that no trial could apply.
    untried: list[Difference] = []
    # The differences that are not cleared yet.
    suspects: list[Difference] = []
    trials: list[tuple[State, Run]] = []
    # How many times the command was started, and after how many of them a pass was believed.
    runs: int = 0
    passes_needed: int = 1
    notes: list[str] = []
    # The two ends as they were rebuilt, unless they are images.
    rebuilt: tuple[Side, Side] | None = None

    @property
    def by_key(self) -> dict[Key, Difference]:
        """Return the differences that could be tried, by key."""
        return {difference.key: difference for difference in self.differences}

    def find_failure(self, state: State) -> Run:
        """Return the first failing run of a cause's state."""
        return next(run for tried, run in self.trials if tried == state and run.classification.outcome.failure)

    def describe_state(self, state: State, limit: int | None = _MAX_NAMES) -> str:
        """Return a phrase such as "good with werkzeug 3.0.3". It starts from the nearer end."""
        for end, real in REAL.items():
            if state == real:
                return f"{end}, in the real environment"
        edits = {end: start.list_edits(state) for end, start in self.ends.items() if start.get(BASE) == state.get(BASE)}
        end = min(edits, key=lambda end: len(edits[end]))
        if limit and len(edits[end]) > limit:
            return f"{end} with {pluralize(len(edits[end]), 'change')}"
        values = redact(", ".join(_describe_value(key, value) for key, value in edits[end].items()))
        return f"{end} with {values}" if values else end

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
            few_runs=cause.few_runs or UNSET,
        )


def _name_python_series(change: Culprit) -> Culprit:
    """Call a Python 3.12 unless a patch release is the cause."""
    if change.difference.kind != "python" or not (change.last_good and change.first_bad):
        return change
    last, first = minor_version(change.last_good), minor_version(change.first_bad)
    if last == first:
        return change
    untested = [version for version in change.untested if not version.startswith((f"{last}.", f"{first}."))]
    return replace(change, last_good=last, first_bad=first, untested=untested)


def _export_change(change: Culprit) -> CulpritChange:
    difference = change.difference
    releases = (
        change.last_good,
        change.first_bad,
        change.untested or UNSET,
        change.yanked or UNSET,
        change.error_changes or UNSET,
    )
    return CulpritChange(difference.kind, difference.name, difference.good, difference.bad, *releases)


def _describe_value(key: Key, value: str | None) -> str:
    name = f"{key.name} ({key.kind})" if key.kind in ("apt", "conda") else key.name
    if value is None:
        return f"no {name}"
    if key.kind == "file" or (key.kind == "env" and not may_show(key.name, value)):
        return f"the other side's {name}"
    return f"{name}={value}" if key.kind in ("env", "machine") else f"{name} {value}"
