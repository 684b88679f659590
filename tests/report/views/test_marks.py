from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import explain_marks, outcome_mark


def test_the_legend_does_not_say_that_a_repro_failed_which_never_ran():
    marks = [outcome_mark(Outcome.BUILD_FAILED), outcome_mark(Outcome.FAIL), outcome_mark(Outcome.FAIL)]
    marks += [outcome_mark(Outcome.CRASH, signal) for signal in ("SIGSEGV", "SIGBUS")]
    assert {mark.word: meaning for mark, meaning in explain_marks(marks)} == {
        "SIGSEGV, SIGBUS": "a process was killed",
        "fail": "the repro failed without a crash",
        "build-failed": "the build failed, so the repro did not run",
    }
