"""Run a fix in a trial of the bad side, and then the command. If that fails, try a stricter one."""

import re
from collections.abc import Sequence

from msgspec import Struct

from envdoctor.doctor.fix.write import Way, list_ways, write_fix
from envdoctor.doctor.model import FIX_SYNC, Side, Toolbox
from envdoctor.outcome import Outcome
from envdoctor.privacy.redaction import redact
from envdoctor.search.causes.model import Cause
from envdoctor.search.oracle import Oracle
from envdoctor.state import State

_NO_NETWORK = re.compile(
    r"(?i)failed to establish|error sending request|name resolution|dns error|could not (?:resolve|connect)"
    r"|all attempts to connect"
)


class TriedFix(Struct, frozen=True):
    """The one line for all causes, if there is one. `problem` says why it is untested, or why there is none."""

    way: Way = Way()
    line: str | None = None
    # The trial in which it worked.
    state: State | None = None
    problem: str = ""
    # Whether every way to write it was run, and failed.
    has_failed: bool = False


def prove_fix(
    causes: Sequence[Cause], start: State, toolbox: Toolbox, oracle: Oracle, good: Side, bad: Side
) -> TriedFix:
    """Return the first fix with which the command passes, from the state of the bad side."""
    failed = ""
    for way in list_ways(toolbox, causes):
        fix = write_fix(causes, way, good, bad)
        if fix.advice or redact(fix.line) != fix.line:
            return TriedFix(way, problem=failed)
        if private := not way.lock and _find_unnamed_index(causes, good, bad):
            problem = f"It was not run: the installer might not ask the index of {private}."
            return TriedFix(way, fix.line, problem=problem)
        state = fix.apply_to(start).edit({FIX_SYNC: toolbox.lock.sync if way.lock and toolbox.lock else None})
        run = oracle.measure(state)
        if run.passed:
            return TriedFix(way, fix.line, state)
        if run.failed and run.classification.outcome is not Outcome.BUILD_FAILED:
            failed = failed or f"This was tried as a fix, and the command still fails: {fix.line}"
        elif not run.classification.outcome.measured or _NO_NETWORK.search(run.log):
            reason = "no package index answers" if run.ran else run.classification.summary
            return TriedFix(way, fix.line, problem=f"It could not be run here: {reason.rstrip('.')}.")
        else:
            error = run.classification.summary
            failed = failed or f"This was tried as a fix, and ends in an error: {fix.line}: {error}"
    return TriedFix(Way(toolbox), problem=failed, has_failed=True)


def _find_unnamed_index(causes: Sequence[Cause], good: Side, bad: Side) -> str | None:
    """Return a private package whose index a fix cannot name. Another index could have a stranger's by that name."""
    for name in (key.name for cause in causes for key, value in cause.undo.items() if value or key.kind == "install"):
        index = good.indexes.get(name) or bad.indexes.get(name)
        if name in good.unavailable or (index and (redact(index) != index or name not in good.indexes)):
            return name
    return None
