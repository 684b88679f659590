"""Start a supervisor, send it requests, and read its replies."""

from collections.abc import Callable, Iterable

import msgspec

from envdoctor.engines.debug_log import log_request
from envdoctor.engines.protocol import Progress
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.packages.secrets import redact
from envdoctor.supervisor.protocol import Request


class Reply(msgspec.Struct):
    """One line from the supervisor: a progress message, an error, or the final result."""

    steps: list[StepResult] | None = None
    missing_isolation: list[str] = []
    progress: str | None = None
    error: str | None = None


class NoReplyError(SetupError):
    """The supervisor ended before it replied."""


def supervisor_command(python: str, parent: str, *, once: bool) -> list[str]:
    """Return the command that starts a supervisor. `parent` is the folder that holds its package.

    Python runs in isolated mode, so the environment's own settings do not affect it.
    """
    start = f"import sys; sys.path.append({parent!r}); from supervisor.main import serve; serve(once={once})"
    return [python, "-I", "-S", "-X", "utf8", "-c", start]


def send_request(
    request: Request, send: Callable[[bytes], object], lines: Iterable[bytes], progress: Progress | None = None
) -> tuple[list[StepResult], list[str]]:
    """Send a request. Return the result of each step, and the kinds of isolation that were not available."""
    log_request(request)
    try:
        send(msgspec.json.encode(request) + b"\n")
        for line in lines:
            reply = msgspec.json.decode(line, type=Reply)
            if reply.error:
                raise SetupError(redact(reply.error))
            if reply.steps is not None:
                return reply.steps, reply.missing_isolation
            if progress and reply.progress:
                progress(redact(reply.progress))
    except (OSError, ValueError):
        pass  # a broken pipe or half a line: the supervisor has gone
    raise NoReplyError("the supervisor (the process that watches the repro) ended without a reply")
