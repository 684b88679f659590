"""One diagnosis from start to end: read the sides, run the real ones, set up the trials, search, and try the fix."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.diagnosis import REAL, Diagnosis
from envdoctor.doctor.doubts import revise_sides, withdraw_if_bypassed
from envdoctor.doctor.fix import TriedFix, prove_fix
from envdoctor.doctor.measuring import NAME, ValueJudge
from envdoctor.doctor.model import WHOLE, Question, Trials, compare_sides
from envdoctor.doctor.narrowing import Narrowing, Widened
from envdoctor.doctor.omissions import keep_python
from envdoctor.doctor.secrets import register_secrets, reveal_causes
from envdoctor.doctor.setup import Setup, open_trials, take_fingerprint
from envdoctor.doctor.sides.read import read_sides
from envdoctor.engines.common import Resolvers
from envdoctor.errors import SetupError
from envdoctor.evidence.samples import is_timed
from envdoctor.matrix.recipe import MeasureSpec, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.runner.options import RunOptions
from envdoctor.search.causes.ends import compare_ends
from envdoctor.search.causes.find import find_causes
from envdoctor.search.causes.model import Conclusion, Problem
from envdoctor.search.oracle import Oracle, Run, TooFlaky
from envdoctor.state import ENDS, Difference, End, Key, State, list_differences
from envdoctor.trials.journal import Journal, open_journal_file
from envdoctor.util.fs import content_hash, scratch_folder
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)

# The search with no good side. Its trials are prepared.
SearchAlone = Callable[[Diagnosis, Trials, Oracle], Conclusion]
_COUNTING = threading.Lock()


class DiagnosisInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a diagnosis. `suspects` are the differences that were not cleared yet."""

    def __init__(self, suspects: list[Difference]) -> None:
        super().__init__()
        self.suspects = suspects


def diagnose(question: Question, options: RunOptions) -> Diagnosis:
    """Answer the question. Ctrl-C raises `DiagnosisInterrupted`, and the same question then goes on from there."""
    sides = read_sides(question, options.settings, options.engine)
    register_secrets(question.command, sides)
    measure = {NAME: question.measure} if question.measure else {}
    diagnosis = Diagnosis(*sides, Recipe(question.command, timeout=question.timeout, network=True, measure=measure))
    _fill_in(diagnosis, question, options)
    while revised := revise_sides(diagnosis):
        diagnosis = Diagnosis(*revised, diagnosis.recipe, runs=diagnosis.runs)
        _fill_in(diagnosis, question, options)
    return diagnosis


def _fill_in(diagnosis: Diagnosis, question: Question, options: RunOptions) -> None:
    with scratch_folder(Path(tempfile.gettempdir()), "envdoctor-") as scratch:
        # The copies of the user's files stay out of the cache.
        scratch.chmod(0o711)
        resolvers = Resolvers.create(options.settings)
        resolvers = replace(resolvers, files=FileCache(replace(options.settings, cache=scratch), resolvers.resolutions))
        asked = diagnosis.good, diagnosis.bad, diagnosis.recipe, options.engine
        key = content_hash(os.fsencode(Path.cwd()), *asked, take_fingerprint())
        with open_journal_file(options.settings.cache, key) as path:
            open_ = partial(open_trials, diagnosis, options, resolvers, scratch)
            search = _choose_search(question, resolvers)
            investigate(diagnosis, open_, options, journal_path=path, measure=question.measure, alone=search)


def _choose_search(question: Question, resolvers: Resolvers) -> SearchAlone | None:
    if question.good is not None:
        return None
    from envdoctor.check.sources import load_results
    from envdoctor.doctor.alone.conclude import search_alone

    known = [results for source in question.known for results in load_results(source)]
    return partial(search_alone, resolvers=resolvers, known=known, budget=question.budget)


def investigate(
    diagnosis: Diagnosis,
    open_trials: Callable[[Setup], Trials],
    options: RunOptions,
    *,
    journal_path: Path | None = None,
    measure: MeasureSpec | None = None,
    stop: threading.Event | None = None,
    proves_fix: bool = True,
    alone: SearchAlone | None = None,
) -> None:
    """Fill in a diagnosis. With `measure`, a changed value is a failure. Once `stop` is set, no trial is started."""
    diagnosis.suspects = diagnosis.untried = compare_sides(diagnosis.good, diagnosis.bad)
    diagnosis.notes += [*diagnosis.good.notes, *diagnosis.bad.notes]
    executor, setup = ThreadPoolExecutor(1 if is_timed(diagnosis.recipe) else options.workers), Setup()
    try:
        with setup.leftovers, ExitStack() as stack:
            stack.callback(executor.shutdown, cancel_futures=True)
            stack.enter_context(setup.engines)
            trials = open_trials(setup)
            run = partial(_run_state, diagnosis, trials, setup, stop)
            judge = ValueJudge(run, measure) if measure else None
            journal = Journal(judge.run if judge else run, diagnosis.describe_state, executor, journal_path)
            repeat = options.repeat or diagnosis.recipe.repeat or 1
            narrowing = Narrowing(journal, diagnosis, repeat, is_off=bool(judge))
            oracle = narrowing.oracle
            stack.callback(_collect, diagnosis, trials, journal, narrowing)
            if alone:
                # Only the last repeats could run together, and a suite that needs a port may then hang.
                journal.level, journal.one_by_one = logging.DEBUG, not options.jobs
                diagnosis.ends = {"bad": trials.prepare(executor, {}).bad}
                search: Callable[[], Conclusion] = partial(alone, diagnosis, trials, oracle)
            else:
                search = _set_up_search(diagnosis, trials, setup, oracle, executor, judge)
            while True:
                with suppress(Widened):
                    _conclude(diagnosis, search(), setup, journal)
                    if diagnosis.conclusion.causes and proves_fix:
                        diagnosis.fix = _try_fix(diagnosis, trials, oracle)
                    if diagnosis.conclusion.undone and not diagnosis.fix.state:
                        oracle.solve(partial(narrowing.confirm, diagnosis.conclusion.undone))
                    break
    except TooFlaky as error:
        diagnosis.conclusion = Conclusion("inconclusive", f"No pass can be told from luck, since {error}.")
    except SetupError as error:
        diagnosis.conclusion = Conclusion("unreproducible" if error.outcome.measured else "inconclusive", error.summary)
    except KeyboardInterrupt:
        raise DiagnosisInterrupted(diagnosis.suspects) from None


def _set_up_search(
    diagnosis: Diagnosis, trials: Trials, setup: Setup, oracle: Oracle, executor: Executor, judge: ValueJudge | None
) -> Callable[[], Conclusion]:
    """Compare the real environments first, since nothing need be installed if they behave alike."""
    real = {end: REAL[end] for end in setup.real}
    problem = None if len(real) == 2 else _prepare(diagnosis, trials, executor, {})
    if judge:
        diagnosis.notes.append(executor.submit(judge.learn, real.get("good") or diagnosis.ends["good"]).result())
    if problem is None:
        conclusion = oracle.solve(lambda: _compare_real_ends(oracle, setup))
        if conclusion:
            return lambda: conclusion
        problem = _prepare(diagnosis, trials, executor, {end: oracle.runs[REAL[end]][0].opened for end in ENDS})
        # Without edits, a trial is the real environment.
        for end in ENDS:
            oracle.runs[diagnosis.ends[end]] = oracle.runs.pop(real.pop(end))
    return partial(_search, diagnosis, trials, replace(problem, real=real), oracle)


def _search(diagnosis: Diagnosis, trials: Trials, problem: Problem, oracle: Oracle) -> Conclusion:
    def set_suspects(keys: list[Key]) -> None:
        diagnosis.suspects = list(map(diagnosis.by_key.__getitem__, dict.fromkeys(keys)))

    conclusion = find_causes(problem, oracle, set_suspects)
    conclusion = oracle.solve(partial(keep_python, conclusion, problem, trials.failed_installs, oracle))
    if conclusion.verdict == "same" and (diagnosis.untried or not trials.is_exact):
        reason = f"The sides could not be rebuilt exactly, and as rebuilt they behave alike.\n{conclusion.reason}"
        return Conclusion("unreproducible", reason, doubts_rebuild=True)
    if conclusion.verdict == "inconclusive" and problem.can_try:
        edits = problem.bad.list_edits(problem.good).items()
        stuck = [key for key, value in edits if not problem.can_try(problem.bad.edit({key: value}))]
        diagnosis.untried += map(diagnosis.by_key.__getitem__, stuck)
        diagnosis.differences = [each for each in diagnosis.differences if each.key not in stuck]
    return conclusion


def _conclude(diagnosis: Diagnosis, conclusion: Conclusion, setup: Setup, journal: Journal) -> None:
    notes, changed = setup.inspect()
    diagnosis.notes += notes
    diagnosis.conclusion, diagnosis.fix = withdraw_if_bypassed(diagnosis, conclusion, changed, journal), TriedFix()
    reveal_causes(change.difference for cause in conclusion.causes for change in cause.changes)


def _compare_real_ends(oracle: Oracle, setup: Setup) -> Conclusion | None:
    good, bad = REAL["good"], REAL["bad"]
    oracle.sample({good: 1, bad: 1})
    while oracle.measure(good).failed and oracle.measure(bad).failed and setup.clean_good_shell():
        del oracle.runs[good]
    return compare_ends(oracle, good, bad)


def _prepare(diagnosis: Diagnosis, trials: Trials, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
    log.info("Setting up both sides.")
    problem = trials.prepare(executor, opened)
    diagnosis.ends, diagnosis.described = {"good": problem.good, "bad": problem.bad}, trials.described
    diagnosis.suspects = diagnosis.differences = list_differences(problem.good, problem.bad)
    diagnosis.has_failed_installs = bool(trials.failed_installs)
    tried, covered = diagnosis.by_key, trials.covered
    diagnosis.untried = [each for each in diagnosis.untried if each.kind not in covered and each.key not in tried]
    log.info("%s to try.", pluralize(len(tried), "difference"))
    return problem


def _try_fix(diagnosis: Diagnosis, trials: Trials, oracle: Oracle) -> TriedFix:
    causes = diagnosis.conclusion.causes
    toolbox = trials.find_tools({key for cause in causes for key in (*cause.undo, *cause.instead)})
    toolbox = replace(toolbox, remedies=toolbox.remedies | diagnosis.remedies)
    bad = diagnosis.ends["bad"]
    start = bad.edit({failed.key: None for failed in trials.failed_installs if failed.is_in(bad)})
    return oracle.solve(lambda: prove_fix(causes, start, toolbox, oracle, diagnosis.good, diagnosis.bad))


def _run_state(diagnosis: Diagnosis, trials: Trials, setup: Setup, stop: threading.Event | None, state: State) -> Run:
    if stop and stop.is_set():
        raise SetupError("the run was stopped")
    run_real = {REAL[end]: run for end, run in setup.real.items()}.get(state)
    for failed in trials.failed_installs if diagnosis.bad.must_install else ():
        if failed.is_in(state):  # a build can take long, and this one has been seen to fail
            return failed.run
    try:
        run = run_real() if run_real else trials.run(state.edit({WHOLE: None}))
    except SetupError as error:
        return Run.from_error(error)
    with _COUNTING:
        diagnosis.runs += 1
    return run


def _collect(diagnosis: Diagnosis, trials: Trials, journal: Journal, narrowing: Narrowing) -> None:
    """Add the trials, and what limits the answer."""
    journal.stopped, oracle = True, narrowing.oracle
    diagnosis.trials, diagnosis.passes_needed = journal.trials, oracle.passes_needed
    causes = diagnosis.conclusion.causes
    diagnosis.notes += [*trials.notes, *diagnosis.conclusion.notes, *narrowing.list_notes()]
    diagnosis.notes += [f"In some trials: {caveat}" for _, run in journal.trials for caveat in run.caveats]
    if oracle.flaky_rate and causes:
        runs = pluralize(oracle.passes_needed, "run")
        diagnosis.notes.append(f"The command fails {oracle.flaky_rate.describe()}, so a pass counted after {runs}.")
