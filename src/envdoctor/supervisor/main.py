"""The supervisor's entry point: read requests from stdin, and write replies to stdout."""

import json
import os
import signal
import sys
import warnings  # noqa: F401 (os.execvpe would import it again in every forked child)
from contextlib import suppress
from typing import NoReturn

from . import process_tree
from .attempt import run_request
from .protocol import ClientDisconnected, Reply, Request
from .setup import machine_setup, workdir


def serve(*, once: bool) -> NoReturn:
    """Handle requests until stdin closes, or only one with `once`. Then exit."""
    _handle_requests(once)
    os._exit(0)  # skip Python's slow shutdown, since envdoctor waits for the exit


def _handle_requests(once: bool) -> None:
    """Handle each request in a child process, since a process cannot leave a namespace that it has entered."""
    machine_setup.disable_core_dumps()
    process_tree.adopt_orphans()
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            return  # envdoctor was killed while it wrote
        request: Request = json.loads(line)
        if "layer" in request:
            _import_readers()
        folder = workdir.new_scratch_path(request["scratch"])
        if once:
            _handle_request(request, folder)
            return
        child = os.fork()
        if child == 0:
            try:
                _handle_request(request, folder)
            finally:
                os._exit(0)
        if _wait_for_exit(child) != 0:
            process_tree.kill_all()
            workdir.remove_scratch(folder)
            _send({"error": "the supervisor (the process that watches the repro) was killed"})


def _import_readers() -> None:
    """Import what a step may need later. A layer can hide it, if envdoctor is installed in the environment."""
    from .tracing import hang, sources  # noqa: F401


def _wait_for_exit(child: int) -> int:
    """Return the child's wait status. Resume it if the repro stops it, since it could then enforce no timeout."""
    _, status = os.waitpid(child, os.WUNTRACED)
    while os.WIFSTOPPED(status):
        os.kill(child, signal.SIGCONT)
        _, status = os.waitpid(child, os.WUNTRACED)
    return status


def _handle_request(request: Request, folder: str) -> None:
    try:
        _send(run_request(request, folder, lambda line: _send({"progress": line})))
    except ClientDisconnected:
        pass
    except Exception as error:
        _send({"error": str(error) or repr(error)})


def _send(reply: Reply) -> None:
    data = memoryview(json.dumps(reply).encode() + b"\n")
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]
