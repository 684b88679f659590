"""Start a supervisor, send it requests, and read its replies."""

from collections.abc import Callable, Iterable

import msgspec

from envdoctor.engines.protocol import Progress
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.packages.debug_log import log_request
from envdoctor.privacy.redaction import redact
from envdoctor.supervisor.protocol import Request


class Reply(msgspec.Struct):
    """One line from the supervisor: a progress message, an error, or the final result."""

    steps: list[StepResult] = []
    missing_isolation: list[str] = []
    hit_process_limit: bool = False
    machine: dict[str, str] = {}
    # The variables that name a locale or a time zone that is not installed.
    missing_data: dict[str, str] = {}
    read_files: list[str] | None = None
    # Why a machine setting could not be applied.
    refusal: str | None = None
    progress: str | None = None
    error: str | None = None


class NoReplyError(SetupError):
    """The supervisor ended before it replied."""


def supervisor_command(python: str, parent: str, *, once: bool) -> list[str]:
    """Return the command that starts a supervisor. `parent` is the folder that holds its package."""
    return python_command(python, parent, f"from supervisor.main import serve; serve(once={once})")


def python_command(python: str, parent: str, code: str) -> list[str]:
    """Return a command that runs code which imports the supervisor's package from `parent`.

    Python runs in isolated mode, so the environment's own settings do not affect it.
    """
    return [python, "-I", "-S", "-X", "utf8", "-c", f"import sys; sys.path.append({parent!r}); {code}"]


def send_request(
    request: Request, send: Callable[[bytes], object], lines: Iterable[bytes], progress: Progress | None = None
) -> Reply:
    """Send a request, and return the final reply."""
    log_request(request)
    try:
        send(msgspec.json.encode(request) + b"\n")
        for line in lines:
            reply = msgspec.json.decode(line, type=Reply)
            if reply.error is not None:
                raise SetupError(redact(reply.error))
            if reply.refusal:
                raise Unavailable(reply.refusal)
            if reply.progress is None:
                return reply
            if progress and reply.progress:
                progress(redact(reply.progress))
    except (OSError, ValueError):
        pass  # a broken pipe or half a line: the supervisor has gone
    raise NoReplyError("the supervisor (the process that watches the repro) ended without a reply")
