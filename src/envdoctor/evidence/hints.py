"""Add to a summary what envdoctor knows about a failure, and the program's own message does not say."""

import re
from typing import TypeVar

from msgspec.structs import replace

from envdoctor.evidence.lines import MAX_SUMMARY_LENGTH
from envdoctor.evidence.model import Classification, Crash, StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.failures import ErrorParts
from envdoctor.results.model import CellResult

_Judged = TypeVar("_Judged", Classification, CellResult)
_SIGPIPE = "exit 141 is SIGPIPE: a reader such as `head` or `grep -q` closed a pipe early, and pipefail is on"
_NO_NETWORK = "envdoctor cut off the network; set `network: true` if the repro needs it"
_CRLF = "a script has Windows line endings; save it with LF, not CRLF"
_SHM_FULL = "/dev/shm was full"
HINTS = (_SIGPIPE, _NO_NETWORK, _CRLF, _SHM_FULL)

_SIGPIPE_EXIT = 141
# What having no route and no name server looks like. "Connection refused" is not here: loopback still works.
_NETWORK_ERROR = re.compile(
    r"(?i)network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure (?:in name resolution|resolving)"
    r"|(?:could not|couldn't|unable to) resolve (?:host|proxy)|name or service not known|UnknownHostException"
    r"|getaddrinfo ENOTFOUND|failed to lookup address|dial (?:tcp|udp): lookup "
    r"|Failed to connect to (?!localhost|127\.|::1)\S+ port"
)
# How bash, dash and env show a carriage return that they took for part of a word.
_CARRIAGE_RETURN = re.compile(
    r"\\r['\u2019]: (?:command not found|No such file)"
    r"|(?:\r|\^M): (?:bad interpreter|not found|invalid option|No such file)"
    r"|unexpected token `[^\n]*\\r'|: -\r: invalid|Illegal option -\r|-- '\r'|\r: numeric argument"
)
_RECENT_CHARACTERS = 8000


def find_hint(step: StepResult, recipe: Recipe, crash: Crash | None) -> str | None:
    """Return the hint for a step that failed, if there is one."""
    if crash:
        return _SHM_FULL if crash.shm_full else None
    recent = step.output[-_RECENT_CHARACTERS:]
    if step.exit == _SIGPIPE_EXIT:
        return _SIGPIPE
    if step.crlf_script or _CARRIAGE_RETURN.search(recent):
        return _CRLF
    if not recipe.network and step.offline and _NETWORK_ERROR.search(recent):
        return _NO_NETWORK
    return None


def add_hint(found: _Judged, hint: str | None) -> _Judged:
    """Return a failure with the hint after its summary, which is shortened if both do not fit."""
    summary, error = found.summary, replace(found.error or ErrorParts(), hint=hint or "")
    if hint:
        room = MAX_SUMMARY_LENGTH - len(hint) - len(" ()")
        summary = f"{summary[: room - 1] + '…' if len(summary) > room else summary} ({hint})"
    return replace(found, summary=summary, error=error)
