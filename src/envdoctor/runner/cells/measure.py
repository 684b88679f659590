"""Measure one cell: prepare its environment, run its attempts, and combine them into a result."""

import re
import traceback
from contextlib import suppress
from functools import partial
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import asdict, replace

from envdoctor.engines.protocol import BuiltEnvironment, Engine, Progress, read_passed_variables
from envdoctor.errors import EnvdoctorError, SetupError
from envdoctor.evidence.cells import choose_tests
from envdoctor.evidence.classify import classify_setup_error, combine_attempts
from envdoctor.evidence.hints import add_hint, describe_apt_packages, find_missing_library
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.evidence.samples import ATTEMPTS, combine_measurements, read_measurements
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.packages.apt.contents import LibraryIndex
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.time_limits import limit_downloads
from envdoctor.privacy.redaction import redact
from envdoctor.privacy.urls import clean_urls
from envdoctor.results.failures import SuiteResult
from envdoctor.results.logs import log_path
from envdoctor.results.model import Attempt, CellResult, Lock
from envdoctor.runner.cells.labels import Label, check_lock, check_probe
from envdoctor.runner.storing.recipe import make_stored_recipe, register_secrets
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.run_once import RunReport, run_once
from envdoctor.trials.suites import artifact_path, read_artifacts
from envdoctor.util import clock
from envdoctor.util.text import join_limited

_PROBE_SECONDS = 120
# An image's name does not say what it is built on, so the environment itself is asked.
_READ_RELEASE = '. /etc/os-release; echo "release $ID $VERSION_CODENAME $(/usr/bin/dpkg --print-architecture)"'
_RELEASE = re.compile(r"^release (debian|ubuntu) ([a-z]+) ([a-z0-9]+)$", re.MULTILINE)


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
            if not any(_can_fetch_files(file_cache, task) for task in tasks):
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
            _fetch_files(file_cache, task)
            if isinstance(environment, SetupError):
                record.add_setup_error(environment)
            else:
                record.environment = environment
                record.caveats += check_lock(task.labels, environment.lock)
                while record.needs_attempt():
                    _run_attempt(engine, environment, record)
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


def _fetch_files(file_cache: FileCache, task: Task) -> None:
    for file in task.cell.recipe.files.values():
        file_cache.path(file)


def _can_fetch_files(file_cache: FileCache, task: Task) -> bool:
    try:
        _fetch_files(file_cache, task)
    except SetupError:
        return False
    return True


def _run_attempt(engine: Engine, environment: BuiltEnvironment, record: "_CellRecord") -> None:
    """Run the probes (first attempt only), the build and the repro, and add what happened to the record."""
    recipe = record.task.cell.recipe
    labels = [label for label in record.task.labels if label.probe and not record.attempts]
    probes = [Step(script=label.probe.run, timeout=_PROBE_SECONDS, optional=True) for label in labels if label.probe]
    report = run_once(partial(engine.attempt, environment, recipe), recipe, probes)
    for label, step in zip(labels, report.attempt.steps, strict=False):
        reading = check_probe(label, step)
        if reading:
            record.readings[label.axis] = redact(reading)
    record.add_run(report)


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

    def add(self, classification: Classification, text: str, step: StepResult | None = None) -> None:
        """Add an attempt and its log."""
        self.classifications.append(classification)
        code, seconds = (step.exit, step.seconds) if step else (None, 0)
        log = self._add_log(text)
        self.attempts.append(Attempt(classification.outcome, code, seconds, log, classification.signature))

    def add_run(self, report: RunReport) -> None:
        """Add an attempt that was started, with its tests, measurements and artifacts."""
        recipe, step, reading = self.task.cell.recipe, report.step, report.suite
        self.add(report.run.classification, report.run.log, step)
        self.caveats += report.run.caveats
        self.machine = report.attempt.machine
        if report.attempt.read_files is not None:
            self.read_files = (self.read_files or {}) | dict.fromkeys(report.attempt.read_files)
        if reading is None:
            return
        outcome, tests = reading.classification.outcome, reading.tests
        build_seconds = round(report.run.seconds - step.seconds, 3)
        measurements, unmeasured = read_measurements(redact(step.output) if recipe.measure else "", recipe.measure)
        artifacts, not_kept = read_artifacts(step, recipe)
        signatures = tests.failure_signatures if tests and outcome.failure else []
        self.attempts[-1] = replace(
            self.attempts[-1], test_signatures=signatures, measurements=measurements, build_seconds=build_seconds
        )
        if tests:
            log = self._add_log(reading.listing) if reading.listing else None
            self.suites.append((outcome, replace(tests, log=log)))
        self.artifacts.setdefault(outcome, artifacts)
        self.caveats += reading.caveats + unmeasured + not_kept

    def add_setup_error(self, error: SetupError) -> None:
        """Add an attempt that could not start."""
        self.add(classify_setup_error(error), error.log or error.summary)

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
