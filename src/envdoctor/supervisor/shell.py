"""Start the shell that runs a step's script."""

import os
import re
import signal
from contextlib import suppress
from typing import NoReturn

from . import libc
from .protocol import Request
from .setup import machine_setup
from .tracing.opened import install_filter

# The byte that starts a shell whose tracer records the files that it opens.
LIST_OPENED = b"o"
_SHELL = ("bash", "-eo", "pipefail", "-c")
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127
_MAX_WORDS = 200
# Linux refuses an argument of 128 KiB.
_MAX_ARGUMENT_BYTES = 100 << 10


def exec_shell(
    script: str, request: Request, folder: str, env: dict[str, str], writers: list[int], start_reader: int
) -> NoReturn:
    """Replace this child process with bash, which runs the script, once a byte arrives on `start_reader`."""
    try:
        os.setpgid(0, 0)  # as a terminal's shell does; the leader of a session could not call setpgrp()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(writers[0], 1)
        os.dup2(writers[1], 2)
        if len(script.encode()) > _MAX_ARGUMENT_BYTES:
            script = _pass_on_stdin(script, request["scratch"])
        os.chdir(folder)
        # Python ignores two of these, and a background job inherits the others ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            libc.write("/proc/self/oom_score_adj", "1000")  # so that the kernel picks the repro, not the supervisor
        if start := os.read(start_reader, 1):
            machine_setup.apply_settings(request.get("machine", {}), writers)
            if start == LIST_OPENED:
                install_filter()
            os.execvpe(_SHELL[0], [*_SHELL, script], env)
    except Exception as error:
        os.write(2, f"cannot start bash: {error}\n".encode())
    finally:
        os._exit(_NOT_FOUND)


def names_crlf_script(script: str, folder: str, code: int) -> bool:
    """Return whether a script that exited with `code` names a file that Windows line endings keep from running."""
    for word in re.findall(r"[\w./-]+", script)[:_MAX_WORDS]:
        path = os.path.join(folder, word)
        if not os.path.isfile(path):
            continue
        with suppress(OSError), open(path, "rb") as file:
            line = file.readline(1000)
            # Python and most other languages accept CRLF, except in the #! line.
            is_shell = word.endswith((".sh", ".bash")) or re.match(rb"#!.*sh\s", line)
            not_started = line.startswith(b"#!") and code in (_CANNOT_EXECUTE, _NOT_FOUND)
            if line.endswith(b"\r\n") and (is_shell or not_started):
                return True
    return False


def _pass_on_stdin(script: str, scratch: str) -> str:
    """Put the script on stdin, and return a short one that reads and runs it."""
    import tempfile

    with tempfile.TemporaryFile(dir=scratch) as file:
        file.write(script.encode() + b"\0")
        file.seek(0)
        os.dup2(file.fileno(), 0)
    return 'IFS= read -rd ""; exec </dev/null; eval "$REPLY"'
