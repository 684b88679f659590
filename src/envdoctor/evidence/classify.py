"""Classify a step: decide its outcome, summary and signature."""

from collections import Counter
from collections.abc import Sequence

from msgspec import structs

from envdoctor.errors import SetupError
from envdoctor.evidence.crashes import classify_crash, find_first_crash
from envdoctor.evidence.hangs import classify_hang
from envdoctor.evidence.hints import add_hint, find_hint, find_library_hint
from envdoctor.evidence.logs.error_search import (
    READERS_V1,
    find_build_error,
    find_last_message,
    find_run_error,
    search_build_log,
    search_streams,
)
from envdoctor.evidence.model import Classification, Crash, ErrorMatch, StepResult
from envdoctor.evidence.signatures import format_summary, make_signature, normalize_message, split_lines
from envdoctor.evidence.stacks.stored import shorten_stack, store_python_stack, store_stack
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.failures import EXIT, ErrorParts
from envdoctor.util.clock import format_duration

_MIB = 1 << 20
_DISK_FULL = Classification(Outcome.ERROR, "The disk filled up. Free some space, for example with `envdoctor clean`.")


def classify_run(step: StepResult, recipe: Recipe) -> Classification:
    """Classify one attempt of the repro.

    A crash counts for more than the exit code, because a wrapper such as make hides the signal that killed its child.
    """
    if step.oom_killed:
        return _classify_out_of_memory(recipe, Outcome.OOM)
    lines = []
    if step.deaths or step.exit or not step.traced:
        lines = split_lines(step.output)
    crash = find_first_crash(step, lines, recipe.ignore_crashes)
    if not (step.timed_out or crash or step.exit or step.matched is False):
        return Classification(Outcome.PASS)
    if _disk_is_full(step):
        return _DISK_FULL
    if step.timed_out:
        found = _classify_timeout(step, recipe, crash, lines)
    elif crash:
        found = classify_crash(crash, lines, step)
    elif step.exit:
        found = classify_output(step)
    else:
        printed = " ⏎ ".join(split_lines(step.output)[-3:])[-200:] or "nothing"
        summary = format_summary(f"The output does not match {recipe.output} (it printed: {printed})")
        found = Classification(Outcome.FAIL, summary, make_signature("output"))
    hint = find_library_hint(found.summary) or find_hint(step, recipe, crash)
    return add_hint(found, hint)


def classify_output(step: StepResult) -> Classification:
    """Classify a repro that exited with an error, from what it printed."""
    # The order in which stdout and stderr mix is random, so stderr alone is searched first.
    streams = split_lines(step.stderr), split_lines(step.output)
    return _classify_failure(Outcome.FAIL, step, find_run_error(*streams), search_streams(streams, READERS_V1))


def classify_build(step: StepResult, recipe: Recipe) -> Classification:
    """Classify a build step.

    Crashes are ignored if the build succeeds, because tools such as `configure` crash programs on purpose.
    """
    if not (step.exit or step.timed_out):
        return Classification(Outcome.PASS)
    if step.oom_killed:
        return _classify_out_of_memory(recipe, Outcome.BUILD_FAILED)
    if _disk_is_full(step):
        return _DISK_FULL
    if step.timed_out:
        summary = f"The build was still running after {format_duration(recipe.build_timeout)}"
        return Classification(Outcome.BUILD_FAILED, summary, make_signature("build", "timeout"), error=ErrorParts())
    lines = split_lines(step.output)
    error = find_build_error(lines)
    error_v1 = search_build_log(lines, READERS_V1)
    is_compiler_error = error is not None and error.identity[:1] == ("compiler",)
    crash = find_first_crash(step, lines, recipe.ignore_crashes)
    if crash and not is_compiler_error:
        details = classify_crash(crash, lines, step)
        error = ErrorMatch(
            details.summary, (details.signature,), details.frames, details.python_frames, parts=details.error
        )
        error_v1 = ErrorMatch(details.summary, (details.signature_v1 or details.signature,))
    found = _classify_failure(Outcome.BUILD_FAILED, step, error, error_v1)
    return add_hint(found, find_hint(step, recipe, crash))


def classify_setup_error(error: SetupError) -> Classification:
    """Classify an error that was raised while the environment was set up."""
    summary = format_summary(error.summary)
    if not error.outcome.measured:
        return Classification(error.outcome, summary)
    lines = split_lines(error.log)
    signatures = []
    for logged in (find_build_error(lines), search_build_log(lines, READERS_V1)):
        identity = logged.identity if logged else normalize_message(summary)
        signatures.append(make_signature(error.outcome, *identity))
    return Classification(
        error.outcome, summary, signatures[0], signature_v1=signatures[1], error=ErrorParts(message=summary)
    )


def combine_attempts(attempts: Sequence[Classification]) -> tuple[Classification, bool]:
    """Return the most typical attempt with the worst outcome, and whether the outcomes differ.

    An attempt that measured nothing is ignored, unless no attempt measured anything.
    """
    measured = [attempt for attempt in attempts if attempt.outcome.measured]
    if not measured:
        return attempts[-1], False
    outcomes = {attempt.outcome for attempt in measured}
    worst_first = (*WORST_FIRST, Outcome.UNINSTALLABLE, Outcome.PASS)
    worst = min(outcomes, key=worst_first.index)
    candidates = [attempt for attempt in measured if attempt.outcome is worst]
    signals = Counter(attempt.signal for attempt in candidates)
    signatures = Counter(attempt.signature for attempt in candidates)
    # A crash may leave a stack in only some attempts, and one that has a stack says more.
    typical = max(candidates, key=lambda one: (signals[one.signal], bool(one.frames), signatures[one.signature]))
    return typical, len(outcomes) > 1


def _disk_is_full(step: StepResult) -> bool:
    if "No space left on device" in step.output:
        # A program that runs out of space often deletes its partial file, which frees a little again.
        return step.free_bytes < 256 * _MIB
    return step.free_bytes < _MIB


def _classify_out_of_memory(recipe: Recipe, outcome: Outcome) -> Classification:
    if recipe.memory is None:
        return Classification(Outcome.ERROR, "The machine ran out of memory. Set `memory`, or lower --jobs.")
    summary = f"Killed for using more than {recipe.memory / _MIB:g} MiB"
    return Classification(outcome, summary, make_signature(outcome, "memory"), error=ErrorParts())


def _classify_timeout(step: StepResult, recipe: Recipe, crash: Crash | None, lines: Sequence[str]) -> Classification:
    """Classify a timeout. If a process crashed earlier, that identifies it, and not who was left waiting."""
    summary = f"Still running after {format_duration(recipe.timeout)}"
    signature = signature_v1 = make_signature("timeout", None)
    hang = classify_hang(step, lines)
    if crash:
        details = classify_crash(crash, lines, step)
        summary += f"; earlier, {details.summary}"
        signature = make_signature("timeout", details.signature)
        signature_v1 = make_signature("timeout", details.signature_v1 or details.signature)
        hang = structs.replace(details, outcome=Outcome.TIMEOUT, signal=None, threads=hang.threads if hang else [])
    elif hang:
        summary += f": {hang.summary}"
        signature = hang.signature or signature
    found = hang or Classification(Outcome.TIMEOUT)
    return structs.replace(
        found, summary=format_summary(summary), signature=signature, signature_v1=signature_v1, error=ErrorParts()
    )


def _classify_failure(
    outcome: Outcome, step: StepResult, error: ErrorMatch | None, error_v1: ErrorMatch | None
) -> Classification:
    error = error or _describe_exit(step)
    error_v1 = error_v1 or _describe_exit(step)
    return Classification(
        outcome,
        format_summary(error.text),
        make_signature(outcome, *error.identity),
        frames=shorten_stack(error.frames),
        python_frames=error.python_frames,
        signature_v1=make_signature(outcome, *error_v1.identity),
        stack=store_stack(error.stack, step),
        python_stack=store_python_stack(error.python_stack, step),
        exceptions=[format_summary(text) for text in error.exceptions],
        error=error.store_parts(),
    )


def _describe_exit(step: StepResult) -> ErrorMatch:
    # Ordinary output differs from cell to cell, so only stderr goes into the signature.
    message = find_last_message(split_lines(step.stderr))
    parts = ErrorParts(EXIT, message or find_last_message(split_lines(step.output)))
    text = f"Exit {step.exit}: {parts.message}".removesuffix(": ")
    return ErrorMatch(text, (step.exit, normalize_message(message)), parts=parts)
