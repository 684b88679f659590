"""Run one attempt, so that the tracer does not decide its outcome."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.engines.protocol import AttemptResult, BuiltEnvironment, Engine
from envdoctor.evidence.tracer_conflicts import find_tracer_conflict
from envdoctor.matrix.recipe import Recipe
from envdoctor.runner.suites import request_files
from envdoctor.supervisor.protocol import Step
from envdoctor.util.regex import expand_posix_classes

_NO_PTRACE = "It ran untraced, as ptrace is not available here: there is no stack, and a hidden crash may be missed."


def run_attempt(
    engine: Engine, environment: BuiltEnvironment, recipe: Recipe, earlier_steps: Sequence[Step] = ()
) -> AttemptResult:
    """Run the earlier steps, and then the repro. If the tracer may have made it fail, run it all again untraced."""
    pattern = None if recipe.output is None else expand_posix_classes(recipe.output)
    repro = Step(script=recipe.run, timeout=recipe.timeout, trace=recipe.trace, pattern=pattern)
    repro |= request_files(recipe)
    attempt = engine.attempt(environment, recipe, [*earlier_steps, repro])
    last = attempt.steps[-1]
    if len(attempt.steps) <= len(earlier_steps) or not recipe.trace or last.oom_killed:
        return attempt
    if not last.traced:
        return replace(attempt, caveats=[*attempt.caveats, _NO_PTRACE])
    conflict = find_tracer_conflict(last, recipe.ignore_crashes)
    if conflict is None:
        return attempt
    attempt = engine.attempt(environment, recipe, [*earlier_steps, repro | {"trace": False}])
    caveat = (
        f"It was run again untraced, as {conflict} cannot work under envdoctor's tracer: "
        "there is no stack, and a hidden crash may be missed."
    )
    return replace(attempt, caveats=[*attempt.caveats, caveat])
