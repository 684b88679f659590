"""One cell in its environment, from attempts to a result."""

import traceback

import msgspec
from msgspec import Struct

from envdoctor.engines.protocol import BuiltEnvironment, Engine, Progress
from envdoctor.errors import EnvdoctorError, SetupError
from envdoctor.evidence.classify import classify_build, classify_run, classify_setup_error, combine_attempts
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.secrets import redact, remove_credentials
from envdoctor.results.model import Attempt, CellResult, Lock
from envdoctor.results.store import log_path
from envdoctor.runner.labels import Label, check_lock, check_probe
from envdoctor.supervisor.protocol import Step
from envdoctor.util import clock

_PROBE_SECONDS = 120
_UNTRACED = "It ran untraced, as ptrace is not to be had here: there is no stack, and a hidden crash may be missed."


class Task(Struct, frozen=True):
    cell: Cell
    labels: list[Label] = []
    repeat: int | None = None


class Measurement(Struct, frozen=True):
    """`logs` holds the text of each path that the result names."""

    result: CellResult
    logs: dict[str, str]


def prepare_environment(
    engine: Engine, inputs: FileCache, tasks: list[Task], progress: Progress
) -> BuiltEnvironment | SetupError:
    """The environment that the tasks share. It is not built if no task can get its files."""
    try:
        for number, task in enumerate(tasks, 1):
            try:
                _fetch_files(inputs, task)
                break
            except SetupError:
                if number == len(tasks):
                    return SetupError("its files could not be fetched")
        return engine.prepare(
            max((task.cell.recipe for task in tasks), key=lambda recipe: recipe.setup_timeout), progress
        )
    except Exception as error:
        return as_setup_error(error)


def measure_cell(
    engine: Engine, inputs: FileCache, environment: BuiltEnvironment | SetupError, task: Task
) -> Measurement:
    """Never raises: one bad cell must not stop the rest."""
    record = _Record(task)
    try:
        _fetch_files(inputs, task)
        if isinstance(environment, SetupError):
            record.set_back(environment)
        else:
            record.environment = environment
            record.caveats += check_lock(task.labels, environment.lock)
            while record.wants_attempt():
                _attempt(engine, environment, record)
    except Exception as error:
        record.set_back(as_setup_error(error))
    return record.measured()


def not_measured(task: Task, error: SetupError) -> Measurement:
    record = _Record(task)
    record.set_back(error)
    return record.measured()


def as_setup_error(error: Exception) -> SetupError:
    if isinstance(error, SetupError):
        return error
    if isinstance(error, EnvdoctorError | OSError):
        return SetupError(str(getattr(error, "strerror", None) or error), str(error))
    return SetupError(f"envdoctor broke: {error!r}", "".join(traceback.format_exception(error)))


def remove_recipe_credentials(recipe: Recipe) -> Recipe:
    encoded = msgspec.json.encode(recipe)
    return msgspec.json.decode(remove_credentials(encoded.decode()), type=Recipe) if b"://" in encoded else recipe


def _fetch_files(inputs: FileCache, task: Task) -> None:
    for file in task.cell.recipe.files.values():
        inputs.path(file)


def _attempt(engine: Engine, environment: BuiltEnvironment, record: "_Record") -> None:
    recipe = record.task.cell.recipe
    probed = [] if record.attempts else [label for label in record.task.labels if label.probe]
    steps = [Step(script=label.probe.run, timeout=_PROBE_SECONDS, optional=True) for label in probed if label.probe]
    steps += [Step(script=recipe.build, timeout=recipe.build_timeout)] if recipe.build else []
    steps.append(Step(script=recipe.run, timeout=recipe.timeout, trace=recipe.trace, pattern=recipe.output))
    witness = engine.attempt(environment, recipe, steps)
    for label, observed in zip(probed, witness.steps, strict=False):
        if reading := check_probe(label, observed):
            record.readings[label.axis] = reading
    last = witness.steps[-1]
    ran = len(witness.steps) == len(steps)
    built = witness.steps[-2].output if ran and recipe.build else ""
    record.caveats += [
        *witness.caveats,
        *([_UNTRACED] if ran and recipe.trace and not last.traced and not last.oom_killed else []),
    ]
    text = f"--- build ---\n{_ends(built)}\n--- run ---\n{last.output}" if built else last.output
    record.add((classify_run if ran else classify_build)(last, recipe), text, last)


def _ends(text: str, size: int = 8192) -> str:
    return text if len(text) <= 2 * size else f"{text[:size]}\n[…]\n{text[-size:]}"


class _Record(Struct):
    task: Task
    environment: BuiltEnvironment | None = None
    classifications: list[Classification] = []
    attempts: list[Attempt] = []
    logs: dict[str, str] = {}
    readings: dict[str, str] = {}
    caveats: list[str] = []

    def wants_attempt(self) -> bool:
        outcomes = [attempt.outcome for attempt in self.attempts]
        if outcomes and (outcomes[-1] is Outcome.BUILD_FAILED or not outcomes[-1].measured):
            return False
        if repeat := self.task.repeat or self.task.cell.recipe.repeat:
            return len(outcomes) < repeat
        return outcomes in ([], [Outcome.FAIL], [Outcome.CRASH])

    def add(self, classification: Classification, text: str, observed: StepResult | None = None) -> None:
        self.classifications.append(classification)
        code, seconds = (observed.exit, observed.seconds) if observed else (None, 0)
        self.attempts.append(Attempt(classification.outcome, code, seconds, self._kept(text)))

    def set_back(self, error: SetupError) -> None:
        self.add(classify_setup_error(error), error.log or error.summary)

    def measured(self) -> Measurement:
        cell, environment = self.task.cell, self.environment
        classification, flaky = combine_attempts(self.classifications)
        result = CellResult(
            id=cell.id,
            values=cell.values,
            measured=clock.format_timestamp(clock.now()),
            flaky=flaky,
            attempts=self.attempts,
            lock=environment.lock if environment else Lock(),
            recipe=remove_recipe_credentials(cell.recipe),
            platform=environment.platform if environment else cell.recipe.environment.platform or "",
            dockerfile=self._kept(environment.dockerfile) if environment and environment.dockerfile else None,
            readings=self.readings,
            caveats=list(dict.fromkeys(self.caveats)),
            **msgspec.structs.asdict(msgspec.structs.replace(classification, summary=redact(classification.summary))),
        )
        return Measurement(result, self.logs)

    def _kept(self, text: str) -> str:
        text = redact(text)
        self.logs[name := log_path(text)] = text
        return name
