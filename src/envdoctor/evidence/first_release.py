"""Pick the error that the first release picked, where today's choice differs. It gives a cell's `signature_v1`."""

import re
from collections.abc import Sequence

from msgspec import structs

from envdoctor.evidence.logs.error_search import find_plain_error
from envdoctor.evidence.logs.pytest_reports import describe_failed_test
from envdoctor.evidence.logs.sanitizers import find_sanitizer_report
from envdoctor.evidence.logs.tracebacks import parse_tracebacks
from envdoctor.evidence.model import ErrorMatch


def _find_failed_test(lines: Sequence[str]) -> ErrorMatch | None:
    for line in lines:
        failed = re.match(r"FAILED (\S+::\S+)", line)
        if failed:
            reason = next((other[1:].strip() for other in lines if other.startswith("E  ")), "")
            return describe_failed_test(failed[1], reason)
    return None


def _find_exception(lines: Sequence[str]) -> ErrorMatch | None:
    tracebacks = list(parse_tracebacks(lines))
    if not tracebacks:
        return None
    for traceback in reversed(tracebacks):
        if not traceback.is_subprocess_error:
            message = "" if traceback.message_is_below else traceback.message
            return structs.replace(traceback, message=message).to_error_match()
    return find_plain_error(lines[: tracebacks[0].start]) or tracebacks[-1].to_error_match()


READERS_V1 = (find_sanitizer_report, _find_failed_test, _find_exception, find_plain_error)
