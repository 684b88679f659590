"""Run a repro once, bring back its tests and artifacts, and judge it.

Matrices, bisections and diagnoses all do that here, so that they agree.
"""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.common import AttemptResult
from envdoctor.evidence.classify import classify_build, classify_run
from envdoctor.evidence.crashes import find_tracer_conflict
from envdoctor.evidence.hints import add_hint
from envdoctor.evidence.logs.suite_reports import (
    Suite,
    find_pytest_error,
    read_junit,
    read_pytest_output,
    read_pytest_record,
)
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.evidence.samples import is_timed
from envdoctor.evidence.signatures import split_lines
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.privacy.files import holds_secret
from envdoctor.privacy.redaction import redact
from envdoctor.results.failures import FAILED, FailedTest, SuiteResult, format_listing
from envdoctor.search.oracle import Run
from envdoctor.supervisor.outputs import MAX_FILES
from envdoctor.supervisor.protocol import Step
from envdoctor.util.regex import expand_posix_classes
from envdoctor.util.text import cut_middle, join_limited

# Runs steps in a fresh working folder of some environment.
RunSteps = Callable[[Sequence[Step]], AttemptResult]

_NO_PTRACE = "It ran untraced, as ptrace is not available here: there is no stack, and a hidden crash may be missed."
_MIB = 1 << 20
_MAX_REPORT_BYTES = 32 * _MIB
_MAX_ARTIFACT_BYTES = 10 * _MIB
# A browser runs no script from these. Any other file is stored as .bin, and so is only downloaded.
_SAFE_SUFFIXES = (".txt", ".log", ".json", ".csv", ".png", ".jpg", ".gif", ".gz", ".zip")


class SuiteReading(Struct, frozen=True):
    """An attempt's tests, and its classification once they are taken into account."""

    classification: Classification
    tests: SuiteResult | None = None
    listing: str | None = None
    caveats: list[str] = []


class RunReport(Struct, frozen=True):
    """A run, with all that came back from it. `step` is the repro's, or the build's if that failed."""

    run: Run
    attempt: AttemptResult
    step: StepResult
    # None if the build failed.
    suite: SuiteReading | None = None


def run_once(
    run_steps: RunSteps, recipe: Recipe, before: Sequence[Step] = (), *, list_opened: bool = False
) -> RunReport:
    """Run the recipe's build and repro, after some optional steps. `list_opened` records the files that it uses."""
    earlier = [*before, Step(script=recipe.build, timeout=recipe.build_timeout)] if recipe.build else list(before)
    pattern = None if recipe.output is None else expand_posix_classes(recipe.output)
    repro = Step(script=recipe.run, timeout=recipe.timeout, trace=recipe.trace, pattern=pattern, optional=True)
    repro |= request_files(recipe)
    if list_opened and not is_timed(recipe):
        repro["list_opened"] = True
    attempt = run_steps([*earlier, repro])
    caveats = []
    if len(attempt.steps) > len(earlier) and recipe.trace and not (step := attempt.steps[len(earlier)]).oom_killed:
        if not step.traced:
            caveats.append(_NO_PTRACE)
        elif conflict := find_tracer_conflict(step, recipe.ignore_crashes):
            attempt = run_steps([*earlier, repro | {"trace": False}])
            caveats.append(
                f"It was run again untraced, as {conflict} cannot work under envdoctor's tracer: "
                "there is no stack, and a hidden crash may be missed."
            )
    caveats = [*attempt.caveats, *caveats]
    if len(attempt.steps) <= len(earlier):
        step = attempt.steps[-1]
        return RunReport(Run(classify_build(step, recipe), step.output, step.seconds, caveats=caveats), attempt, step)
    step = attempt.steps[len(earlier)]
    log, seconds = step.output, step.seconds
    if recipe.build:
        build = attempt.steps[len(earlier) - 1]
        log = f"--- build ---\n{cut_middle(build.output, 8192)}\n--- run ---\n{log}" if build.output else log
        seconds += build.seconds
    suite = read_suite(step, recipe, classify_run(step, recipe))
    is_recorded = any(file.content for file in step.files.get("pytest", ()))
    failed = [(test.name, test.signature) for test in suite.tests.failures] if suite.tests and is_recorded else None
    run = Run(suite.classification, log, seconds, caveats=caveats, opened=step.opened, failed_tests=failed)
    return RunReport(run, attempt, step, suite)


def request_files(recipe: Recipe) -> Step:
    """Return the keys of the repro's step that bring back its tests and artifacts."""
    step = Step()
    if recipe.junit:
        step.setdefault("collect", {})["junit"] = ([recipe.junit], _limit(_MAX_REPORT_BYTES, recipe))
    if recipe.artifacts:
        step.setdefault("collect", {})["artifacts"] = (list(recipe.artifacts), _limit(_MAX_ARTIFACT_BYTES, recipe))
    # The plugin is found through PYTHONPATH, so a command that uses that variable would notice it.
    uses_path = "PYTHONPATH" in recipe.run or recipe.env.get("PYTHONPATH") == "" or "PYTHONPATH" in recipe.unset_env
    if re.search(r"\bpy\.?test\b", recipe.run) and not uses_path:
        step["record_pytest"] = _limit(_MAX_REPORT_BYTES, recipe)
    return step


def _limit(size: int, recipe: Recipe) -> int:
    # In a container, the supervisor's copies of the files count against `memory`.
    return min(size, recipe.memory // 16) if recipe.memory else size


def read_suite(step: StepResult, recipe: Recipe, classification: Classification) -> SuiteReading:
    """Return an attempt's tests. With `junit`, an attempt passes only if its files show that the tests did."""
    suite, problem = _read_junit_files(step, recipe) if recipe.junit else (None, None)
    if problem and classification.outcome is Outcome.PASS:
        return SuiteReading(Classification(Outcome.ERROR, problem))
    caveats = [problem] if problem else []
    for file in step.files.get("pytest", []):
        if file.content is None:
            caveats.append("The record of its tests is too large to read.")
        elif suite is None:
            suite = read_pytest_record(file.content)
    if suite is None and not recipe.junit and classification.outcome in (Outcome.PASS, Outcome.FAIL):
        suite = read_pytest_output(step.output)
    if suite is None or not (suite.states or suite.running or suite.counts):
        return SuiteReading(classification, caveats=caveats)
    tests = _summarize(suite, classification)
    if tests.failures and classification.outcome is Outcome.PASS and not recipe.junit:
        caveats.append("Tests failed, but the command exited with 0, so the cell passes.")
    elif tests.failures and (classification.outcome is Outcome.PASS or _hides_failed_tests(step, classification)):
        first = tests.failures[0]
        old = classification.signature_v1 or first.signature
        found = Classification(Outcome.FAIL, first.summary, first.signature, signature_v1=old, error=first.error)
        classification = add_hint(found, classification.error.hint if classification.error else None)
    if not tests.complete:
        caveats.append("The suite ended early, so some tests may not have run.")
    return SuiteReading(classification, tests, None if suite.counts else format_listing(suite.states), caveats)


def _hides_failed_tests(step: StepResult, classification: Classification) -> bool:
    """Return whether pytest printed no more than a count such as "5 failed", as with --tb=no or some plugins."""
    is_plain = classification.outcome is Outcome.FAIL and not (classification.stack or classification.python_stack)
    return is_plain and bool(step.files.get("pytest")) and not find_pytest_error(split_lines(step.output))


def _summarize(suite: Suite, classification: Classification) -> SuiteResult:
    """Return the suite's result, in which a test that never ended has the attempt's own failure."""
    tests = suite.summarize()
    failures = list(tests.failures)
    for name in suite.running:
        if name not in suite.reasons and classification.outcome.failure:
            suite.add(name, FAILED)
            summary, signature = classification.summary, classification.signature or ""
            failures.append(FailedTest(name, summary, signature, classification.outcome, error=classification.error))
    if len(failures) > len(tests.failures):
        tests = suite.summarize()
    redacted = [
        replace(test, name=redact(test.name), summary=redact(test.summary), error=test.error and test.error.redact())
        for test in failures
    ]
    return replace(tests, failures=redacted)


def _read_junit_files(step: StepResult, recipe: Recipe) -> tuple[Suite | None, str | None]:
    """Return the tests of all the files, or else why they cannot be used."""
    suite = Suite()
    files = step.files.get("junit", [])
    for file in files:
        if file.content is None:
            limit = f"{_limit(_MAX_REPORT_BYTES, recipe) / _MIB:g} MiB and {MAX_FILES:,} files"
            return None, f"The JUnit file {file.name} was not read: all together may be at most {limit}."
        try:
            read_junit(file.content, suite)
        except ValueError as error:
            return None, f"The JUnit file {file.name} {error}."
    if not files:
        return None, f"The command wrote no JUnit file that matches {recipe.junit}."
    if not suite.states:
        return None, f"The JUnit file {files[0].name} lists no test."
    return suite, None


def read_artifacts(step: StepResult, recipe: Recipe) -> tuple[dict[str, bytes], list[str]]:
    """Return the content of each kept file by its name, and caveats about those that are missing."""
    kept, too_large, secret = {}, [], []
    for file in step.files.get("artifacts", []):
        if file.content is None:
            too_large.append(file.name)
            continue
        try:
            kept[file.name] = redact(file.content.decode()).encode()
        except UnicodeError:
            if holds_secret(file.content):
                secret.append(file.name)
            else:
                kept[file.name] = file.content
    caveats = [f"Not kept, as they seem to hold a secret: {join_limited(secret, 5)}."] if secret else []
    if too_large:
        limit = f"{_limit(_MAX_ARTIFACT_BYTES, recipe) / _MIB:g} MiB and {MAX_FILES:,} files"
        caveats.append(f"Not kept, as a cell's artifacts may be at most {limit}: {join_limited(too_large, 5)}.")
    if recipe.artifacts and not (kept or caveats):
        caveats.append(f"The command wrote no file that matches {', '.join(recipe.artifacts)}.")
    return kept, caveats


def artifact_path(name: str, content: bytes) -> str:
    """Return where an artifact is stored, relative to the matrix's folder."""
    suffix = PurePosixPath(name).suffix.lower()
    return f"artifacts/{hashlib.sha256(content).hexdigest()[:20]}{suffix if suffix in _SAFE_SUFFIXES else '.bin'}"
