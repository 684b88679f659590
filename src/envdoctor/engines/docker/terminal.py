"""Connect the user's terminal to a container."""

import os
import shlex
import socket
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.utils.socket import STDOUT, frames_iter

from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.tools_volume import python_command


def is_interactive() -> bool:
    """Return whether stdin and stdout are both terminals."""
    return os.isatty(0) and os.isatty(1)


def wrap_command(files: dict[str, str], settings: dict[str, str], words: Sequence[str]) -> list[str]:
    """Return a command that copies the files to a fresh working folder, and runs `words` there with the settings.

    Bash stays as process 1, since the kernel does not deliver signals such as SIGABRT to that process.
    """
    copies = ""
    for name, path in files.items():
        target = shlex.quote(name)
        copies += f'mkdir -p "$(dirname -- {target})"; cp -R -- {path} {target}; '
    script = f'[ -w "$HOME" ] || export HOME=$(mktemp -d); cd "$(mktemp -d)"; {copies}"$@"; exit'
    code = (
        "from supervisor.setup import machine_setup; "
        f"machine_setup.disable_core_dumps(); machine_setup.execute({settings})"
    )
    return ["bash", "-ec", script, "bash", *python_command(code), "bash", "-c", 'exec "$@"', "bash", *words]


def attach(containers: Containers, container: str) -> int:
    """Start the container, forward its input and output, and return its exit code."""
    with containers.start(container) as stream, _raw_terminal():
        if is_interactive():
            size = os.get_terminal_size()
            with suppress(docker.errors.APIError):
                containers.client.api.resize(container, size.lines, size.columns)
        threading.Thread(target=_forward_input, args=[stream], daemon=True).start()
        for channel, data in frames_iter(stream, tty=is_interactive()):
            output = sys.stdout.buffer if channel == STDOUT else sys.stderr.buffer
            output.write(data)
            output.flush()
    return int(containers.client.api.wait(container)["StatusCode"])


def _forward_input(stream: Any) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not is_interactive():
        yield
        return
    saved = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
