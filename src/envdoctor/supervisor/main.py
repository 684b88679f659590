import json
import os
import resource
import sys
from contextlib import suppress
from typing import NoReturn

from . import process_tree, workdir
from .attempt import perform
from .protocol import ClientDisconnected, Reply, Request


def serve(*, once: bool) -> NoReturn:
    _answer_all(once)
    os._exit(0)  # envdoctor waits for this, and Python has nothing to tidy


def _answer_all(once: bool) -> None:
    """Namespaces cannot be left once entered, so each request of many gets a process of its own."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    process_tree.adopt_orphans()
    # Half a line means that envdoctor was killed as it wrote.
    while (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        request: Request = json.loads(line)
        folder = workdir.name_in(request["scratch"])
        if once:
            _answer(request, folder)
            return
        if not (child := os.fork()):
            try:
                _answer(request, folder)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1]:
            process_tree.kill_all()
            workdir.remove_scratch(folder)
            _send({"error": "the process that watched the repro was killed"})


def _answer(request: Request, folder: str) -> None:
    try:
        _send(perform(request, folder, lambda line: _send({"progress": line})))
    except ClientDisconnected:
        pass
    except Exception as error:
        _send({"error": str(error) or repr(error)})


def _send(reply: Reply) -> None:
    data = memoryview(json.dumps(reply).encode() + b"\n")
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]
