"""From what was seen of a step to its outcome, summary and signature."""

from collections import Counter
from collections.abc import Sequence

from msgspec import structs

from envdoctor.errors import SetupError
from envdoctor.evidence.crashes import classify_crash, find_first_crash, shorten_stack
from envdoctor.evidence.error_search import find_build_error, find_run_error, last_message
from envdoctor.evidence.lines import as_summary, split_lines
from envdoctor.evidence.model import Classification, ErrorMatch, StepResult
from envdoctor.evidence.signatures import make_signature, normalize_message
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.util.clock import format_duration

_MIB = 1 << 20
_SIGPIPE_EXIT = 141
_SIGPIPE_HINT = "exit 141 is SIGPIPE: a reader such as `head` or `grep -q` closed a pipe early, and pipefail is on"


def classify_run(observed: StepResult, recipe: Recipe) -> Classification:
    """A wrapper such as make hides its child's signal, so deaths outrank the exit code."""
    if observed.oom_killed:
        return _out_of_memory(recipe, Outcome.OOM)
    lines = split_lines(observed.output) if observed.deaths or observed.exit or not observed.traced else []
    death = find_first_crash(observed, lines, recipe.ignore_crashes)
    if not (observed.timed_out or death or observed.exit or observed.matched is False):
        return Classification(Outcome.PASS)
    if _disk_is_full(observed):
        return _DISK_FULL
    crash = classify_crash(death, lines) if death else None
    if observed.timed_out:
        summary = f"Still running after {format_duration(recipe.timeout)}" + (
            f"; earlier, {crash.summary}" if crash else ""
        )
        return Classification(
            Outcome.TIMEOUT, as_summary(summary), make_signature("timeout", crash and crash.signature)
        )
    if crash:
        return crash
    if observed.exit:
        # The streams interleave by chance, so stderr alone is read first.
        return _failure(Outcome.FAIL, find_run_error(split_lines(observed.stderr), lines), observed, lines)
    return Classification(
        Outcome.FAIL, as_summary(f"The output does not match {recipe.output}"), make_signature("output")
    )


def classify_build(observed: StepResult, recipe: Recipe) -> Classification:
    """A build that succeeds may have crashed programs on purpose, as `configure` does."""
    if not (observed.exit or observed.timed_out):
        return Classification(Outcome.PASS)
    if observed.oom_killed:
        return _out_of_memory(recipe, Outcome.BUILD_FAILED)
    if _disk_is_full(observed):
        return _DISK_FULL
    if observed.timed_out:
        summary = f"The build was still running after {format_duration(recipe.build_timeout)}"
        return Classification(Outcome.BUILD_FAILED, summary, make_signature("build", "timeout"))
    lines = split_lines(observed.output)
    clue = find_build_error(lines)
    death = find_first_crash(observed, lines, recipe.ignore_crashes)
    if death and not (clue and clue.identity[:1] == ("compiler",)):
        crash = classify_crash(death, lines)
        clue = ErrorMatch(crash.summary, (crash.signature,), crash.frames, crash.python_frames)
    return _failure(Outcome.BUILD_FAILED, clue, observed, lines)


def classify_setup_error(error: SetupError) -> Classification:
    summary = as_summary(error.summary)
    if not error.outcome.measured:
        return Classification(error.outcome, summary)
    clue = find_build_error(split_lines(error.log))
    return Classification(
        error.outcome,
        summary,
        make_signature(error.outcome, *(clue.identity if clue else normalize_message(summary))),
    )


def combine_attempts(attempts: Sequence[Classification]) -> tuple[Classification, bool]:
    """The worst attempt, and whether they differ. One that learned nothing counts only when all did."""
    measured = [attempt for attempt in attempts if attempt.outcome.measured]
    if not measured:
        return attempts[-1], False
    outcomes = {attempt.outcome for attempt in measured}
    worst = min(outcomes, key=(*WORST_FIRST, Outcome.UNINSTALLABLE, Outcome.PASS).index)
    candidates = [attempt for attempt in measured if attempt.outcome is worst]
    signals = Counter(attempt.signal for attempt in candidates)
    signatures = Counter(attempt.signature for attempt in candidates)
    typical = max(candidates, key=lambda attempt: (signals[attempt.signal], signatures[attempt.signature]))
    return typical, len(outcomes) > 1


_DISK_FULL = Classification(Outcome.ERROR, "The disk filled up. Free some space, for example with `envdoctor clean`.")


def _disk_is_full(observed: StepResult) -> bool:
    """A program that runs out of space often deletes its partial file, which frees a little again."""
    complained = "No space left on device" in observed.output
    return observed.free_bytes < (256 * _MIB if complained else _MIB)


def _out_of_memory(recipe: Recipe, outcome: Outcome) -> Classification:
    if recipe.memory is None:
        return Classification(Outcome.ERROR, "The machine ran out of memory. Set `memory`, or lower --jobs.")
    return Classification(
        outcome, f"Killed for using more than {recipe.memory / _MIB:g} MiB", make_signature(outcome, "memory")
    )


def _failure(outcome: Outcome, clue: ErrorMatch | None, observed: StepResult, lines: Sequence[str]) -> Classification:
    if clue is None:
        # Ordinary output differs from cell to cell, so it is shown but does not tell failures apart.
        error = last_message(split_lines(observed.stderr))
        text = f"Exit {observed.exit}: {error or last_message(lines)}".removesuffix(": ")
        clue = ErrorMatch(text, (observed.exit, normalize_message(error)))
    if observed.exit == _SIGPIPE_EXIT:
        clue = structs.replace(clue, text=f"{clue.text[:150]} ({_SIGPIPE_HINT})")
    return Classification(
        outcome,
        as_summary(clue.text),
        make_signature(outcome, *clue.identity),
        frames=shorten_stack(clue.frames),
        python_frames=clue.python_frames,
    )
