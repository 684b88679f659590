"""Run a repro once, and judge it. Matrices, bisections and diagnoses all do that here, so that they agree."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from envdoctor.engines.protocol import AttemptResult
from envdoctor.evidence.classify import classify_build, classify_run
from envdoctor.evidence.model import StepResult
from envdoctor.evidence.samples import is_timed
from envdoctor.evidence.tracer_conflicts import find_tracer_conflict
from envdoctor.matrix.recipe import Recipe
from envdoctor.search.oracle import Run
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.suites import SuiteReading, read_suite, request_files
from envdoctor.util.regex import expand_posix_classes
from envdoctor.util.text import cut_middle

# Runs steps in a fresh working folder of some environment.
RunSteps = Callable[[Sequence[Step]], AttemptResult]

_NO_PTRACE = "It ran untraced, as ptrace is not available here: there is no stack, and a hidden crash may be missed."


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
