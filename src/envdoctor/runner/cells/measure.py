"""Measure one cell: prepare its environment, check its labels, run its attempts, and combine them into a result."""

import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import asdict, replace

from envdoctor.engines.common import BuiltEnvironment, Engine, Progress, read_passed_variables
from envdoctor.errors import EnvdoctorError, SetupError
from envdoctor.evidence.classify import classify_setup_error, combine_attempts
from envdoctor.evidence.comparison import choose_tests
from envdoctor.evidence.hints import add_hint, describe_apt_packages, find_missing_library
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.evidence.samples import ATTEMPTS, combine_measurements, read_measurements
from envdoctor.matrix.model import LATEST, NONE, AxisTarget, Cell, Matrix, Probe
from envdoctor.matrix.recipe import Recipe
from envdoctor.matrix.selectors import known_values
from envdoctor.outcome import Outcome
from envdoctor.packages.apt.contents import LibraryIndex
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.network import limit_downloads
from envdoctor.privacy.redaction import clean_urls, redact
from envdoctor.results.document import log_path
from envdoctor.results.failures import SuiteResult
from envdoctor.results.model import Attempt, CellResult, Lock
from envdoctor.runner.storing import make_stored_recipe, register_secrets
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.run_once import RunReport, artifact_path, read_artifacts, run_once
from envdoctor.util import clock
from envdoctor.util.regex import find_first
from envdoctor.util.text import join_limited
from envdoctor.util.versions import extends_version, is_same_version, match_value, sort_key

_PROBE_SECONDS = 120
# An image's name does not say what it is built on, so the environment itself is asked.
_READ_RELEASE = '. /etc/os-release; echo "release $ID $VERSION_CODENAME $(/usr/bin/dpkg --print-architecture)"'
_RELEASE = re.compile(r"^release (debian|ubuntu) ([a-z]+) ([a-z0-9]+)$", re.MULTILINE)


class Label(Struct, frozen=True):
    """One value of an axis, and how to check that a cell really has it: by its target in the lock, or with a probe."""

    axis: str
    value: str
    subject: AxisTarget | None
    probe: Probe | None
    # The values of the axis that extend this one. A reading matches the longest.
    longer_values: tuple[str, ...]


class Task(Struct, frozen=True):
    """A cell to measure. `repeat` overrides the recipe's number of attempts."""

    cell: Cell
    labels: list[Label] = []
    repeat: int | None = None


class MeasuredCell(Struct, frozen=True):
    """A cell's result, and each log and artifact that it names, by path."""

    result: CellResult
    logs: dict[str, str]
    artifacts: dict[str, bytes] = {}


def prepare_environment(
    engine: Engine, file_cache: FileCache, tasks: list[Task], progress: Progress
) -> BuiltEnvironment | SetupError:
    """Build the environment that the tasks share, or return the error. Skip it if no task can get its files."""
    recipe = max((task.cell.recipe for task in tasks), key=attrgetter("setup_timeout"))
    try:
        with limit_downloads(recipe.setup_timeout):
            if all(_find_fetch_error(file_cache, task) for task in tasks):
                return SetupError("its files could not be fetched")
            return engine.prepare(recipe, progress)
    except Exception as error:
        return as_setup_error(error)


def measure_cell(
    engine: Engine, file_cache: FileCache, environment: BuiltEnvironment | SetupError, task: Task
) -> MeasuredCell:
    """Run the cell's attempts. An error becomes the cell's outcome, so that the other cells still run."""
    record, recipe = _CellRecord(task), task.cell.recipe
    register_secrets(task.cell)
    try:
        with limit_downloads(recipe.setup_timeout):
            environment = _find_fetch_error(file_cache, task) or environment
            if isinstance(environment, SetupError):
                record.add_setup_error(environment)
            else:
                record.environment = environment
                record.caveats += _check_lock(task.labels, environment.lock)
                while record.needs_attempt():
                    record.run_attempt(engine, environment)
    except Exception as error:
        record.add_setup_error(as_setup_error(error))
    measurement = record.to_measurement()
    if record.environment and measurement.result.outcome.failure:
        result = add_library_hint(measurement.result, engine, record.environment, recipe, file_cache.libraries)
        return replace(measurement, result=result)
    return measurement


def record_setup_error(task: Task, error: SetupError) -> MeasuredCell:
    """Return the measurement of a cell that `error` kept from running."""
    record = _CellRecord(task)
    record.add_setup_error(error)
    return record.to_measurement()


def as_setup_error(error: Exception) -> SetupError:
    """Convert any exception to a `SetupError`. An unexpected one keeps its traceback as the log."""
    if isinstance(error, SetupError):
        return error
    if isinstance(error, EnvdoctorError | OSError):
        return SetupError(str(getattr(error, "strerror", None) or error), str(error))
    return SetupError(f"envdoctor broke: {error!r}", "".join(traceback.format_exception(error)))


def _find_fetch_error(file_cache: FileCache, task: Task) -> SetupError | None:
    """Put the task's files in the cache. Return the error if that fails."""
    try:
        for file in task.cell.recipe.files.values():
            file_cache.path(file)
    except SetupError as error:
        return error
    return None


class _CellRecord(Struct):
    """Collects the attempts of one cell."""

    task: Task
    environment: BuiltEnvironment | None = None
    classifications: list[Classification] = []
    attempts: list[Attempt] = []
    logs: dict[str, str] = {}
    readings: dict[str, str] = {}
    machine: dict[str, str] = {}
    caveats: list[str] = []
    read_files: dict[str, str | None] | None = None
    # The tests of each attempt that has any, with the attempt's outcome.
    suites: list[tuple[Outcome, SuiteResult]] = []
    # The artifacts of the first attempt that has each outcome.
    artifacts: dict[Outcome, dict[str, bytes]] = {}

    def needs_attempt(self) -> bool:
        """Return whether to run another attempt. Without `repeat`, a failure or a measurement is repeated."""
        outcomes = [attempt.outcome for attempt in self.attempts]
        if outcomes and (outcomes[-1] is Outcome.BUILD_FAILED or not outcomes[-1].measured):
            return False
        repeat = self.task.repeat or self.task.cell.recipe.repeat
        if repeat:
            return len(outcomes) < repeat
        if outcomes and self.attempts[-1].measurements:
            return len(outcomes) < ATTEMPTS
        return outcomes in ([], [Outcome.FAIL], [Outcome.CRASH], [Outcome.TIMEOUT])

    def run_attempt(self, engine: Engine, environment: BuiltEnvironment) -> None:
        """Run the probes (first attempt only), the build and the repro, and add the attempt."""
        recipe = self.task.cell.recipe
        labels = [label for label in self.task.labels if label.probe and not self.attempts]
        probes = [Step(script=each.probe.run, timeout=_PROBE_SECONDS, optional=True) for each in labels if each.probe]
        report = run_once(partial(engine.attempt, environment, recipe), recipe, probes)
        for label, probed in zip(labels, report.attempt.steps, strict=False):
            if reading := _check_probe(label, probed):
                self.readings[label.axis] = redact(reading)
        found, step = report.run.classification, report.step
        attempt = Attempt(found.outcome, step.exit, step.seconds, self._add_log(report.run.log), found.signature)
        self.caveats += report.run.caveats
        self.machine = report.attempt.machine
        if report.attempt.read_files is not None:
            self.read_files = (self.read_files or {}) | dict.fromkeys(report.attempt.read_files)
        self.attempts.append(self._add_output(attempt, report))
        self.classifications.append(found)

    def _add_output(self, attempt: Attempt, report: RunReport) -> Attempt:
        """Keep the tests and artifacts of an attempt, and return it with its tests and measurements."""
        recipe, step, reading = self.task.cell.recipe, report.step, report.suite
        if reading is None:
            return attempt
        outcome, tests = reading.classification.outcome, reading.tests
        build_seconds = round(report.run.seconds - step.seconds, 3)
        measurements, unmeasured = read_measurements(redact(step.output) if recipe.measure else "", recipe.measure)
        artifacts, not_kept = read_artifacts(step, recipe)
        signatures = tests.failure_signatures if tests and outcome.failure else []
        if tests:
            log = self._add_log(reading.listing) if reading.listing else None
            self.suites.append((outcome, replace(tests, log=log)))
        self.artifacts.setdefault(outcome, artifacts)
        self.caveats += reading.caveats + unmeasured + not_kept
        return replace(attempt, test_signatures=signatures, measurements=measurements, build_seconds=build_seconds)

    def add_setup_error(self, error: SetupError) -> None:
        """Add an attempt that could not start."""
        found, log = classify_setup_error(error), self._add_log(error.log or error.summary)
        self.attempts.append(Attempt(found.outcome, log=log, signature=found.signature))
        self.classifications.append(found)

    def to_measurement(self) -> MeasuredCell:
        """Combine the attempts into the cell's result."""
        cell = self.task.cell
        classification, flaky = combine_attempts(self.classifications)
        summary, exceptions = redact(classification.summary), [redact(text) for text in classification.exceptions]
        error = classification.error and classification.error.redact()
        classification = replace(classification, summary=summary, exceptions=exceptions, error=error)
        lock, platform, dockerfile = Lock(), cell.recipe.environment.platform or "", None
        if self.environment:
            lock, platform = self.environment.lock, self.environment.platform
            if any("://" in pin for pin in lock.pip_pins):
                lock = replace(lock, pip_pins=list(map(clean_urls, lock.pip_pins)))
            if self.environment.dockerfile:
                dockerfile = self._add_log(self.environment.dockerfile)
        unset = sorted(cell.recipe.pass_env - read_passed_variables(cell.recipe).keys())
        if unset and classification.outcome.failure:
            self.caveats.append(f"These variables of pass_env were not set: {join_limited(unset, 5)}.")
        artifacts = self.artifacts.get(classification.outcome, {})
        paths = {name: artifact_path(name, content) for name, content in artifacts.items()}
        result = CellResult(
            id=cell.id,
            values=cell.values,
            measured=clock.format_timestamp(clock.now()),
            flaky=flaky,
            attempts=self.attempts,
            lock=lock,
            recipe=make_stored_recipe(cell),
            platform=platform,
            dockerfile=dockerfile,
            readings=self.readings,
            machine=self.machine,
            tests=choose_tests(tests for outcome, tests in self.suites if outcome is classification.outcome),
            measurements=combine_measurements(self.attempts),
            artifacts=paths,
            read_files=self.read_files,
            caveats=list(dict.fromkeys(self.caveats)),
            **asdict(classification),
        )
        return MeasuredCell(result, self.logs, {paths[name]: content for name, content in artifacts.items()})

    def _add_log(self, text: str) -> str:
        """Keep the text without its credentials, and return the path that it will be stored under."""
        text = redact(text)
        path = log_path(text)
        self.logs[path] = text
        return path


def add_library_hint(
    result: CellResult, engine: Engine, environment: BuiltEnvironment, recipe: Recipe, index: LibraryIndex
) -> CellResult:
    """Return the result with the library's packages after its summary, or unchanged if they cannot be found."""
    library = find_missing_library(result.summary)
    if not library or (result.error and result.error.hint):
        return result
    with suppress(EnvdoctorError, OSError):
        attempt = engine.attempt(environment, recipe, [Step(script=_READ_RELEASE, timeout=20)])
        if release := _RELEASE.search(attempt.steps[-1].output):
            system, codename, architecture = release[1].title(), release[2], release[3]
            if packages := index.find_packages(library, system, codename, architecture):
                return add_hint(result, describe_apt_packages(system, codename, packages))
    return result


def create_tasks(matrix: Matrix, cells: list[Cell], file_cache: FileCache, repeat: int | None = None) -> list[Task]:
    """Return a task for each cell, and add the cells' local files to the cache."""
    file_cache.add_own(matrix.path.parent, [file for cell in cells for file in cell.recipe.local_files])
    labels = {}
    known = known_values(matrix)
    for name, axis in matrix.axes.items():
        for value in known[name]:
            longer = tuple(other for other in axis.values if extends_version(other, value)) if axis.probe else ()
            labels[name, value] = Label(name, value, axis.find_target(value), axis.probe, longer)
    return [Task(cell, [labels[pair] for pair in cell.values.items() if pair in labels], repeat) for cell in cells]


def _check_lock(labels: list[Label], lock: Lock) -> Iterator[str]:
    """Raise if a later step replaced a labelled package. Yield a caveat for each one that should be absent."""
    for label in labels:
        if not label.subject or not (installed := lock.installed_version(label.subject.kind, label.subject.name)):
            continue
        name = label.subject.name
        fits = extends_version(installed, label.value) or is_same_version(installed.partition("+")[0], label.value)
        if label.value == NONE:
            yield f"{name} {installed} is installed although {label.axis} is none: something else needs it."
        elif sort_key(label.value, "version") and not fits:
            raise SetupError(f"{label.axis} is {label.value} by its label, but {name} {installed} is installed")


def _check_probe(label: Label, result: StepResult) -> str | None:
    """Return what the probe read, and raise if that contradicts the label."""
    assert label.probe
    reading = find_first(label.probe.match, result.output)
    if reading is None and label.value != NONE:
        raise SetupError(
            f"the probe of {label.axis}, `{label.probe.run}`, printed nothing that its pattern matches", result.output
        )
    if reading is None or label.value == LATEST:
        return reading
    if match_value(reading, (label.value, *label.longer_values)) != label.value:
        raise SetupError(f"{label.axis} is {label.value} by its label, but its probe reads {reading}", result.output)
    return reading
