"""envdoctor's side of the supervisor's protocol."""

from collections.abc import Callable, Iterable

import msgspec

from envdoctor.engines.protocol import Progress
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.packages.secrets import redact
from envdoctor.supervisor.protocol import Request


class Reply(msgspec.Struct):
    steps: list[StepResult] | None = None
    lacks: list[str] = []
    progress: str | None = None
    error: str | None = None


class NoReplyError(SetupError):
    pass


def supervisor_command(python: str, parent: str, *, once: bool) -> list[str]:
    """Starts the supervisor from the folder that holds its package, untouched by the environment's own settings."""
    start = f"import sys; sys.path.append({parent!r}); from supervisor.main import serve; serve(once={once})"
    return [python, "-I", "-S", "-X", "utf8", "-c", start]


def send_request(
    request: Request, send: Callable[[bytes], object], lines: Iterable[bytes], progress: Progress | None = None
) -> tuple[list[StepResult], list[str]]:
    """What was seen of each step, and the guards that could not be had."""
    try:
        send(msgspec.json.encode(request) + b"\n")
        for line in lines:
            reply = msgspec.json.decode(line, type=Reply)
            if reply.error:
                raise SetupError(redact(reply.error))
            if reply.steps is not None:
                return reply.steps, reply.lacks
            if progress and reply.progress:
                progress(redact(reply.progress))
    except (OSError, ValueError):
        pass  # a broken pipe or half a line: the supervisor has gone
    raise NoReplyError("the process that watched the repro ended without an answer")
