import json
import os
import resource
import sys

from .attempt import perform
from .protocol import Abandoned, Reply, Request


def serve(*, once: bool) -> None:
    """Namespaces cannot be left once entered, so each request of many gets a process of its own."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while line := sys.stdin.buffer.readline():
        if once:
            _answer(json.loads(line))
            return
        if not (child := os.fork()):
            try:
                _answer(json.loads(line))
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1]:
            _send({"error": "the process that watched the repro was killed"})


def _answer(request: Request) -> None:
    try:
        _send(perform(request, lambda line: _send({"progress": line})))
    except (Abandoned, BrokenPipeError):
        pass
    except Exception as error:
        _send({"error": str(error) or repr(error)})


def _send(reply: Reply) -> None:
    sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
    sys.stdout.buffer.flush()
