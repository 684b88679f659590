"""A finished diagnosis, and its form in JSON."""

from msgspec import UNSET, Struct
from msgspec.structs import astuple, replace

from envdoctor.doctor.fix import TriedFix, Way, write_fix
from envdoctor.doctor.model import FIX_LINE, ONLY_TESTS, WHOLE, Fix, Side
from envdoctor.doctor.secrets import hide_values
from envdoctor.matrix.recipe import Recipe
from envdoctor.privacy.redaction import redact
from envdoctor.privacy.variables import may_show
from envdoctor.report.views.wording import describe_step
from envdoctor.results.model import CulpritChange, ProvedCause
from envdoctor.search.causes.model import Cause, Conclusion, Culprit, Verdict
from envdoctor.search.oracle import Run
from envdoctor.state import BASE, ENDS, Difference, End, Key, State
from envdoctor.util.text import join_limited, pluralize
from envdoctor.util.versions import minor_version

EXIT_CODES = {"found": 0, "same": 1, "passes": 1, "unreproducible": 3, "inconclusive": 3, "not-found": 3}
# The states that stand for the user's own environments.
REAL: dict[End, State] = {end: State({BASE: f"real {end}"}) for end in ENDS}
_MAX_NAMES = 3
_ALL_TESTS = {ONLY_TESTS: None, WHOLE: None}


class Lead(Struct, frozen=True):
    """A suspect that could not be tried."""

    text: str


class Summary(Struct, frozen=True):
    """What --json prints."""

    verdict: Verdict
    differences: int
    runs: int
    causes: list[ProvedCause]
    fix: str | None
    fix_tested: bool
    leads: list[Lead]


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
    # The versions and settings of the two ends, unless they are both images.
    described: tuple[Side, Side] | None = None
    # Whether trials are built from those, and do not start from a real environment.
    is_rebuilt: bool = False
    # Whether a package of the bad side, and not the good side's, could not be installed.
    has_failed_installs: bool = False
    fix: TriedFix = TriedFix()
    # With no good side: a sentence for each change of a cause, the fixes that inspections have given, suspects that
    # cannot be tried, and a sentence on another fix.
    sentences: dict[Key, str] = {}
    remedies: dict[Key, list[Fix]] = {}
    leads: list[str] = []
    alternative: str = ""

    @property
    def is_alone(self) -> bool:
        """Whether there is no good side."""
        return self.good.source == "search"

    @property
    def by_key(self) -> dict[Key, Difference]:
        """Return the differences that could be tried, by key."""
        return {difference.key: difference for difference in self.differences}

    def list_trials(self, state: State | None) -> list[int]:
        """Return the positions in `trials` of a state's runs. An end without any has those of its real environment."""
        same = [state, *(REAL[end] for end in self.ends if self.ends[end] == state and not self.is_rebuilt)]
        return [number for number, (tried, _) in enumerate(self.trials) if tried.edit(_ALL_TESTS) in same]

    def list_runs(self, state: State | None) -> list[Run]:
        """Return those runs themselves."""
        return [self.trials[number][1] for number in self.list_trials(state)]

    def find_failure(self, state: State) -> Run:
        """Return the first failing run of a cause's state."""
        return next(run for run in self.list_runs(state) if run.classification.outcome.failure)

    def describe_state(self, state: State, limit: int | None = _MAX_NAMES) -> str:
        """Return a phrase such as "good with werkzeug 3.0.3". It starts from the nearer end."""
        state = state.edit(_ALL_TESTS)
        for end, real in REAL.items():
            if state == real:
                return f"{end}, in the real environment"
        if FIX_LINE in state:
            return redact(f"bad after {state[FIX_LINE]}")
        edits = {end: start.list_edits(state) for end, start in self.ends.items() if start.get(BASE) == state.get(BASE)}
        end = min(edits, key=lambda end: len(edits[end]))
        if limit and len(edits[end]) > limit:
            return f"{end} with {pluralize(len(edits[end]), 'change')}"
        values = redact(", ".join(_describe_value(key, value) for key, value in edits[end].items()))
        return f"{end} with {values}" if values else end

    def summarize(self) -> Summary:
        """Return the verdict and the causes."""
        causes = [self.export_cause(cause) for cause in self.conclusion.causes]
        count, fix = len(self.differences) + len(self.untried), self.fix
        return Summary(self.conclusion.verdict, count, self.runs, causes, fix.line, bool(fix.state), self.list_leads())

    def list_leads(self) -> list[Lead]:
        """Return the differences that no trial could apply, unless the bad side is seen to pass with them."""
        if self.conclusion.verdict == "same" or any(cause.fixes_bad for cause in self.conclusion.causes):
            return []
        many = [each.name for each in self.untried if each.kind == "apt" and each.name != "libc6"]
        texts = [describe_difference(each) for each in self.untried if each.kind != "apt" or each.name == "libc6"]
        if many:
            texts.append(f"{pluralize(len(many), 'Debian package')} differ, such as {join_limited(many, 3)}")
        return [Lead(redact(text)) for text in dict.fromkeys([*texts, *self.leads])]

    def export_cause(self, cause: Cause) -> ProvedCause:
        """Return a cause as it is printed and stored, without credentials."""
        changes = [_name_python_series(change) for change in cause.changes]
        changes = [replace(change, difference=hide_values(change.difference, needed=True)) for change in changes]
        # The tools of a side that is not here are not known.
        is_known = self.fix.way.lock or (self.bad.is_real and not self.is_rebuilt)
        way = self.fix.way if is_known else Way(level=min(self.fix.way.level, 2))
        fix = write_fix([replace(cause, changes=changes)], way, self.good, self.bad)
        return ProvedCause(
            changes=[_export_change(change) for change in changes],
            needs=[key.name for key in cause.needs],
            breaks_good=cause.breaks_good,
            fixes_bad=cause.fixes_bad,
            summary=redact(cause.failure.summary),
            fix=None if self.fix.has_failed else redact(fix.text),
            few_runs=cause.few_runs or UNSET,
        )


def describe_difference(difference: Difference, *, is_cause: bool = False) -> str:
    """Return a phrase such as "werkzeug 2.3.4 → 3.0.3"."""
    shown = hide_values(difference, needed=is_cause)
    return describe_step(CulpritChange(*astuple(shown)))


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
    details = change.untested or UNSET, change.yanked or UNSET, change.error_changes or UNSET
    kind, name, good, bad = astuple(change.difference)
    return CulpritChange(kind, name, good, bad, change.last_good, change.first_bad, *details)


def _describe_value(key: Key, value: str | None) -> str:
    name = f"{key.name} ({key.kind})" if key.kind in ("apt", "conda") else key.name
    if key.kind == "install":
        return f"{name} installed differently"
    if value is None:
        return f"no {name}"
    if key.kind in ("file", "library", "program") or (key.kind == "env" and not may_show(key.name, value)):
        return f"another {name}" if value != "hidden" else f"no {name}"
    return f"{name}={value}" if key.kind in ("env", "machine") else f"{name} {value}"
