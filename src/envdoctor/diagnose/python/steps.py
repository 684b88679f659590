"""The steps of one trial, and its result."""

from envdoctor.diagnose.model import TrialResult
from envdoctor.engines.protocol import AttemptResult
from envdoctor.evidence.classify import classify_build, classify_run
from envdoctor.matrix.recipe import Recipe
from envdoctor.supervisor.protocol import Step


def list_steps(recipe: Recipe) -> list[Step]:
    """Return the build, if there is one, and the command. Steps that are added after them run even if it fails."""
    steps = [Step(script=recipe.build, timeout=recipe.build_timeout)] if recipe.build else []
    steps.append(
        Step(script=recipe.run, timeout=recipe.timeout, trace=recipe.trace, pattern=recipe.output, optional=True)
    )
    return steps


def read_result(attempt: AttemptResult, recipe: Recipe) -> TrialResult:
    """Classify an attempt of `list_steps`."""
    if recipe.build and len(attempt.steps) == 1:
        return TrialResult(classify_build(attempt.steps[0], recipe), attempt.steps[0].output)
    step = attempt.steps[1 if recipe.build else 0]
    return TrialResult(classify_run(step, recipe), step.output, step.seconds)
