"""The stored format. Fields may be added, with a default; none may be renamed or change its meaning."""

from functools import lru_cache
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import force_setattr

from envdoctor.matrix.model import AxisTarget, Expectation, Probe, Values
from envdoctor.matrix.recipe import Digest, Recipe, Record
from envdoctor.outcome import Outcome
from envdoctor.results.failures import ErrorParts, LogPath, StackFrame, SuiteResult, ThreadStack
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import Order

FORMAT = 1

Timestamp = Annotated[str, Meta(pattern=r"\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\Z")]
ArtifactPath = Annotated[str, Meta(pattern=r"\Aartifacts/[0-9a-f]+\.[a-z]+\Z")]
# For each package that differs: its version before and after, None where it is absent.
PackageChanges = dict[str, tuple[str | None, str | None]]


class Host(Struct, frozen=True):
    """The machine where the cells ran. For Docker, this is the engine's machine."""

    os: str
    arch: str
    cpu_flags: list[str] = []
    engine: str = ""

    @property
    def platform(self) -> str:
        """Return the OS and architecture. Results from different platforms are never mixed in one grid."""
        return f"{self.os}-{self.arch}"


@lru_cache(maxsize=256)
def _share_versions(names: tuple[str, ...], versions: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(names, versions, strict=True))


class Lock(Struct, frozen=True):
    """Exactly what was installed. `apt`, `conda` and `pip` map names to versions; pip names are canonical."""

    base: str | None = None
    apt: dict[str, str] = {}
    conda: dict[str, str] = {}
    pip: dict[str, str] = {}
    base_made_locally: bool = False
    conda_builds: dict[str, str] = {}
    pip_pins: list[str] = []
    built_from_source: list[str] = []
    commits: dict[str, str] = {}
    # The version of the system's own Python, with `python: system`.
    system_python: str | None = None
    # What its local projects require, by their built metadata.
    local_requires: list[str] = []

    def __post_init__(self) -> None:
        # Many cells have the same long lists, and a copy for each would take most of a large matrix's memory.
        for kind in ("apt", "conda", "pip", "conda_builds"):
            versions = getattr(self, kind)
            if len(versions) > 20:
                force_setattr(self, kind, _share_versions(tuple(versions), tuple(versions.values())))

    def versions_by_kind(self) -> dict[str, dict[str, str]]:
        """Return the versions of each kind of package, and under `git` the commit of each source."""
        return {kind: getattr(self, kind) for kind in PACKAGE_SYNTAX} | {"git": self.commits}

    def installed_version(self, kind: str, name: str) -> str | None:
        """Return the installed version of a package. Python itself is a conda package, unless it is the system's."""
        if kind == "python" and self.system_python:
            return self.system_python
        field = "conda" if kind == "python" else kind
        versions: dict[str, str] = getattr(self, field) if field in PACKAGE_SYNTAX else {}
        return versions.get(name)


class Attempt(Struct, frozen=True):
    """One execution of a cell's repro."""

    outcome: Outcome
    exit: int | None = None
    seconds: float = 0
    log: LogPath | None = None
    signature: str | None = None
    # The signature of each distinct way in which its tests failed.
    test_signatures: list[str] = []
    measurements: dict[str, str] = {}
    # How long `build` took before the repro.
    build_seconds: float = 0


class InconclusiveRun(Record, frozen=True):
    """The latest run gave no result for a cell, so the cell keeps its earlier result."""

    outcome: Outcome
    summary: str
    at: Timestamp
    log: LogPath | None = None


class Fix(Record, frozen=True):
    """A passing cell near a failing one."""

    cell: str
    change: Values
    packages: PackageChanges = {}


class RaisedFloor(Record, frozen=True):
    """A lower bound with which a failing cell passed. `fails` is the release below `works` that was seen not to."""

    name: str
    works: str
    fails: str | None = None
    # The requirement as the recipe or its local project has it. None for a dependency of a dependency.
    declared: str | None = None


class CellResult(Struct, frozen=True):
    """The result of one cell, with the evidence for it."""

    id: str
    values: Values
    measured: Timestamp
    outcome: Outcome
    expected: bool = True
    flaky: bool = False
    summary: str = ""
    signal: str | None = None
    process: str | None = None
    # Innermost first, without runtime frames. A frame with no symbol is its library in brackets: "[libfoo.so]".
    frames: list[str] = []
    python_frames: list[str] = []
    signature: str | None = None
    attempts: list[Attempt] = []
    lock: Lock = Lock()
    recipe: Recipe | None = None
    platform: str = ""
    dockerfile: LogPath | None = None
    # The `expect` entry that applies, as an index into Results.expectations.
    expectation: int | None = None
    # What each probe printed, by axis.
    readings: Values = {}
    # The machine settings, as read back inside the attempt.
    machine: dict[str, str] = {}
    # Limits of this measurement, as sentences: it ran untraced, a cap was not enforced.
    caveats: list[str] = []
    fixes: list[Fix] = []
    lapse: InconclusiveRun | None = None
    # The matrix now gives this cell another recipe, so this result is shown but not used.
    outdated: bool = False
    # It passed, but too few times to rule out a flaky failure that other cells have.
    unconfirmed: bool = False
    # It failed in every attempt, but its failure was repeated too few times to rule out chance.
    may_be_flaky: bool = False
    # It has been flaky, and has now had another result in this many runs in a row: too few to count as a change.
    doubtful_runs: int = 0
    # It had failed, and passed under --rerun-failed with nothing changed.
    passed_on_rerun: bool = False
    # --pairwise added it to its sample, to test a condition.
    follow_up: bool = False
    # Recipe keys that a newer envdoctor stored, and that were dropped when this one read them.
    unknown_keys: list[str] = []
    # The engine that measured it. If empty, see Results.host.
    engine: str = ""
    # The signature as the first release computed it, to compare with results that it stored. None in those.
    signature_v1: str | None = None
    # For the first few `frames`: the file that holds the function, and the size of its code in bytes.
    symbols: list[tuple[str, int]] = []
    # Innermost first, with inlined functions and the runtime's frames.
    stack: list[StackFrame] = []
    python_stack: list[StackFrame] = []
    # For a timeout: the threads and asyncio tasks at the deadline. The summary describes the first.
    threads: list[ThreadStack] = []
    # An exception and its causes, outermost first, if it has any cause.
    exceptions: list[str] = []
    # The parts of `summary`. None in older results: see `evidence.old_results.read_error`.
    error: ErrorParts | None = None
    tests: SuiteResult | None = None
    # What `measure` read, by name. If the attempts gave different numbers, it is their median.
    measurements: dict[str, str] = {}
    # Where each file that `artifacts` names is kept, by its path in the working folder.
    artifacts: dict[str, ArtifactPath] = {}
    # Under a low `resolution`: the lower bounds that together make it pass.
    floors: list[RaisedFloor] = []
    # The files that it read in the projects under `files`, by their path in the working folder. One that is stored
    # has its digest. None if that was not measured.
    read_files: dict[str, Digest | None] | None = None

    @property
    def failure_keys(self) -> list[tuple[Outcome, str]]:
        """Return the outcome and signature of each distinct failure. Failed tests stand for the cell's own."""
        if not self.outcome.failure:
            return []
        keys = [(Outcome.FAIL, signature) for signature in self.tests.failure_signatures] if self.tests else []
        if keys and self.outcome is Outcome.FAIL:
            return keys
        return [(self.outcome, self.signature or ""), *keys]

    @property
    def evidence(self) -> bool:
        """Return whether findings, fixes and verdicts may use this cell: it passed or failed, and is not outdated."""
        return not self.outdated and (self.outcome is Outcome.PASS or self.outcome.failure)

    @property
    def latest_outcome(self) -> Outcome:
        """Return the outcome of the latest run, even if that run was inconclusive."""
        return self.lapse.outcome if self.lapse else self.outcome


class FindingFix(Record, frozen=True):
    """A change after which a finding's tests pass, in `cells` of its cells. `cell` is one result of the change."""

    cell: str
    change: Values
    cells: int
    # The finding's cell that the change turns into `cell`.
    before: str
    packages: PackageChanges = {}
    # The most tests that fail in a cell after the change, and the most that did not fail before it.
    other_failures: int = 0
    new_failures: int = 0


class Finding(Struct, frozen=True):
    """One failure under one condition. `when` holds only the axes that matter."""

    outcome: Outcome
    signature: str
    when: dict[str, list[str]]
    text: str
    cells: int
    untested: int
    # From `example`, a cell that it covers.
    example: str = ""
    summary: str = ""
    signal: str | None = None
    frames: list[str] = []
    # From the `expect` entry that describes this failure, if there is one.
    note: str | None = None
    fix: str | None = None
    link: str | None = None
    recognize: list[str] = []
    # No condition could be confirmed. `when` is empty, and its cells have no fixes.
    unconfirmed: bool = False
    # The tests that fail in this way, and the changes that make them pass.
    tests: list[str] = []
    fixes: list[FindingFix] = []
    # The other cells in which those tests were skipped or never reached.
    not_run: int = 0


class ValueGroup(Struct, frozen=True):
    """The cells that measure one value, and their condition. `when` is empty if a sample leaves it open."""

    when: dict[str, list[str]]
    value: str
    cells: int


class Variation(Struct, frozen=True):
    """A measurement that differs between cells by more than its tolerance."""

    name: str
    text: str
    groups: list[ValueGroup]


class ValueInfo(Record, frozen=True):
    """What one axis value sets, and how to recognize it in pasted text."""

    subject: AxisTarget | None = None
    # Set on a discovered version: the name of the group of versions that were discovered with it.
    group: str | None = None
    recognize: tuple[str, ...] = ()
    # Only `include` gives the axis this value, so it is not combined with every other value.
    included: bool = False
    # A commit's subject line.
    title: str | None = None


class AxisInfo(Record, frozen=True):
    """How to order an axis, and how to read it from a machine or from pasted text."""

    title: str | None = None
    order: Order = "version"
    probe: Probe | None = None
    recognize: tuple[str, ...] = ()
    values: dict[str, ValueInfo] = {}

    @property
    def groups(self) -> dict[str, str]:
        """Return the group of each discovered value."""
        return {name: value.group for name, value in self.values.items() if value.group is not None}


class CulpritChange(Struct, frozen=True):
    """One change of a cause. `good` or `bad` is None where the thing is absent; the releases, where there are none."""

    kind: str
    name: str
    good: str | None
    bad: str | None
    last_good: str | None = None
    first_bad: str | None = None
    # The releases between those two that could not be tested, and the yanked ones. Left out if there are none.
    untested: list[str] | UnsetType = UNSET
    yanked: list[str] | UnsetType = UNSET
    # If `first_bad` has another error: the last release that was seen with another, and the first with this one.
    error_changes: tuple[str, str] | UnsetType = UNSET


class ProvedCause(Struct, frozen=True):
    """The smallest set of changes that breaks an environment. `needs` names the packages that must move with them."""

    changes: list[CulpritChange]
    needs: list[str] = []
    breaks_good: bool = True
    fixes_bad: bool | None = None
    summary: str = ""
    fix: str | None = None
    # How many runs it rests on, if they are too few to rule out chance.
    few_runs: int | UnsetType = UNSET


ChangeKind = Literal["regressed", "fixed", "changed", "new", "retired", "flaky"]


class Change(Record, frozen=True):
    """How a cell differs from the run before. A discovered value is compared with its predecessor, `before_cell`."""

    kind: ChangeKind
    cell: str
    values: Values
    text: str
    before_cell: str | None = None
    before: Outcome | None = None
    after: Outcome | None = None
    summary: str = ""
    packages: PackageChanges = {}
    # An earlier build than `cell` that already showed this failure in some attempts.
    first_cell: str | None = None
    # What limits the comparison, as sentences: builds that were not measured, another engine.
    caveats: list[str] = []
    # With --diagnose: the packages that are proved to cause a regression.
    causes: list[ProvedCause] = []
    # For `flaky`: the cell's latest regression may have been this flaky failure, and is withdrawn.
    withdraws: bool = False


class Shard(Record, frozen=True):
    """One part of a split run. `grid` lists the cells of all shards, so that a merge can find missing ones."""

    index: int
    count: int
    grid: list[str]


class Results(Struct, frozen=True, kw_only=True):
    """The state of a matrix after a run: results.json, and each file under runs/."""

    format: int = FORMAT
    name: str
    started: Timestamp
    # None while the run is in progress.
    finished: Timestamp | None = None
    title: str | None = None
    description: str | None = None
    links: list[str] = []
    # The matrix file as a reader would name it to `envdoctor matrix run`.
    source: str = ""
    host: Host
    axes: dict[str, list[str]]
    axis_info: dict[str, AxisInfo] = {}
    # A combination is excluded when, for one entry, each of its axes has one of the listed values.
    excluded: list[dict[str, list[str]]] = []
    # How many cells the whole matrix has. None if they are too many to list, and in older results.
    grid_size: int | None = None
    # The cells are a --pairwise sample of the matrix.
    sampled: bool = False
    expectations: list[Expectation] = []
    # Cells that were never run are absent.
    cells: list[CellResult]
    findings: list[Finding] = []
    variations: list[Variation] = []
    changes: list[Change] = []
    # Cells that this run has not measured yet: it is in progress, or was interrupted.
    pending: list[str] = []
    shard: Shard | None = None
    # Small local files by digest, as base64 of a gzipped tar, so that `replay` needs no matrix folder.
    files: dict[Digest, str] = {}
    # The name of an earlier file under runs/, if this run completes that one. `changes` then covers both.
    continues: str | None = None

    def get_expectation(self, index: int | None) -> Expectation | None:
        """Return the `expect` entry that a cell or a test refers to, if there is one."""
        return self.expectations[index] if index is not None and 0 <= index < len(self.expectations) else None

    def list_ids(self) -> list[str]:
        """Return the ids of the cells that have a result, are pending, or belong to another shard."""
        return [*(cell.id for cell in self.cells), *self.pending, *(self.shard.grid if self.shard else ())]
