"""From what was seen of a step to its outcome, summary and signature."""

from collections import Counter
from collections.abc import Sequence

from msgspec import structs

from envdoctor.clock import span
from envdoctor.errors import Setback
from envdoctor.evidence.clue import Clue
from envdoctor.evidence.crashes import first_crash, judge_crash, shortened
from envdoctor.evidence.lines import as_summary, lines_of
from envdoctor.evidence.observed import Judgement, Observed
from envdoctor.evidence.output import build_clue, last_words, run_clue
from envdoctor.evidence.signatures import gist, signature
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import WORST_FIRST, Outcome

_MIB = 1 << 20
_SIGPIPE_EXIT = 141
_SIGPIPE_HINT = "exit 141 is SIGPIPE: a reader such as `head` or `grep -q` closed a pipe early, and pipefail is on"


def judge_run(observed: Observed, recipe: Recipe) -> Judgement:
    """A wrapper such as make hides its child's signal, so deaths outrank the exit code."""
    if observed.oom_killed:
        return _out_of_memory(recipe, Outcome.OOM)
    lines = lines_of(observed.output) if observed.deaths or observed.exit or not observed.traced else []
    death = first_crash(observed, lines, recipe.ignore_crashes)
    if not (observed.timed_out or death or observed.exit or observed.matched is False):
        return Judgement(Outcome.PASS)
    if _disk_is_full(observed):
        return _DISK_FULL
    crash = judge_crash(death, lines) if death else None
    if observed.timed_out:
        summary = f"Still running after {span(recipe.timeout)}" + (f"; earlier, {crash.summary}" if crash else "")
        return Judgement(Outcome.TIMEOUT, as_summary(summary), signature("timeout", crash and crash.signature))
    if crash:
        return crash
    if observed.exit:
        # The streams interleave by chance, so stderr alone is read first.
        return _failure(Outcome.FAIL, run_clue(lines_of(observed.stderr), lines), observed, lines)
    return Judgement(Outcome.FAIL, as_summary(f"The output does not match {recipe.output}"), signature("output"))


def judge_build(observed: Observed, recipe: Recipe) -> Judgement:
    """A build that succeeds may have crashed programs on purpose, as `configure` does."""
    if not (observed.exit or observed.timed_out):
        return Judgement(Outcome.PASS)
    if observed.oom_killed:
        return _out_of_memory(recipe, Outcome.BUILD_FAILED)
    if _disk_is_full(observed):
        return _DISK_FULL
    if observed.timed_out:
        summary = f"The build was still running after {span(recipe.build_timeout)}"
        return Judgement(Outcome.BUILD_FAILED, summary, signature("build", "timeout"))
    lines = lines_of(observed.output)
    clue = build_clue(lines)
    death = first_crash(observed, lines, recipe.ignore_crashes)
    if death and not (clue and clue.identity[:1] == ("compiler",)):
        crash = judge_crash(death, lines)
        clue = Clue(crash.summary, (crash.signature,), crash.frames, crash.python_frames)
    return _failure(Outcome.BUILD_FAILED, clue, observed, lines)


def judge_setback(setback: Setback) -> Judgement:
    summary = as_summary(setback.summary)
    if not setback.outcome.measured:
        return Judgement(setback.outcome, summary)
    clue = build_clue(lines_of(setback.log))
    return Judgement(setback.outcome, summary, signature(setback.outcome, *(clue.identity if clue else gist(summary))))


def combine(attempts: Sequence[Judgement]) -> tuple[Judgement, bool]:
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


_DISK_FULL = Judgement(Outcome.ERROR, "The disk filled up. Free some space, for example with `envdoctor clean`.")


def _disk_is_full(observed: Observed) -> bool:
    """A program that runs out of space often deletes its partial file, which frees a little again."""
    complained = "No space left on device" in observed.output
    return observed.free_bytes < (256 * _MIB if complained else _MIB)


def _out_of_memory(recipe: Recipe, outcome: Outcome) -> Judgement:
    if recipe.memory is None:
        return Judgement(Outcome.ERROR, "The machine ran out of memory. Set `memory`, or lower --jobs.")
    return Judgement(outcome, f"Killed for using more than {recipe.memory / _MIB:g} MiB", signature(outcome, "memory"))


def _failure(outcome: Outcome, clue: Clue | None, observed: Observed, lines: Sequence[str]) -> Judgement:
    if clue is None:
        # Ordinary output differs from cell to cell, so it is shown but does not tell failures apart.
        error = last_words(lines_of(observed.stderr))
        text = f"Exit {observed.exit}: {error or last_words(lines)}".removesuffix(": ")
        clue = Clue(text, (observed.exit, gist(error)))
    if observed.exit == _SIGPIPE_EXIT:
        clue = structs.replace(clue, text=f"{clue.text[:150]} ({_SIGPIPE_HINT})")
    return Judgement(
        outcome,
        as_summary(clue.text),
        signature(outcome, *clue.identity),
        frames=shortened(clue.frames),
        python_frames=clue.python_frames,
    )
