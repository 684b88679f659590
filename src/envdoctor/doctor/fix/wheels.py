"""Get past a failed install with a later release that has a wheel, which is less of a step than another Python."""

from msgspec.structs import replace

from envdoctor.doctor.model import FailedInstall
from envdoctor.search.causes.model import Conclusion, Problem
from envdoctor.search.oracle import Oracle
from envdoctor.state import PYTHON, Difference, State

_MAX_RELEASES = 12


def keep_python(conclusion: Conclusion, problem: Problem, installs: list[FailedInstall], oracle: Oracle) -> Conclusion:
    """Return the conclusion with other releases as the way to undo a Python on which some cannot be installed."""
    for cause in conclusion.causes:
        if cause.keys == [PYTHON] and any(each.is_in(cause.state) for each in installs) and conclusion.undone:
            state = conclusion.undone.edit({key: problem.bad.get(key) for key in cause.undo})
            if fitted := _find_later_releases(state, problem, installs, oracle):
                causes = [
                    replace(each, instead=state.list_edits(fitted)) if each is cause else each
                    for each in conclusion.causes
                ]
                return replace(conclusion, causes=causes)
    return conclusion


def _find_later_releases(state: State, problem: Problem, installs: list[FailedInstall], oracle: Oracle) -> State | None:
    """Move each failed package to its next release that can be installed. Return the state if it then passes."""
    failed = [each for each in installs if each.is_in(state)]
    for each in failed:
        alone = state.edit({other.key: None for other in failed if other.is_in(state)})
        later, _ = problem.list_releases(Difference(*each.key, each.version, None)) or ([], [])
        # A trial builds no release that neither side has, so one that runs has a wheel.
        usable = (version for version in later[:_MAX_RELEASES] if oracle.measure(alone.edit({each.key: version})).ran)
        state = state.edit({each.key: next(usable, each.version)})
    return state if failed and oracle.measure(state).passed else None
