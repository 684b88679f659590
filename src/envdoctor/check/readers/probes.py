"""A matrix's probe commands. They come from somebody else's results, so they run only with consent."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from envdoctor.matrix.model import Probe
from envdoctor.util.fs import decode_text
from envdoctor.util.text import one_line

SECONDS = 20
MAX_BYTES = 1 << 20
_NOT_RUN = (126, 127)


def shown(probe: Probe) -> str:
    """Every character of the command, so that nothing can hide from the person who allows it."""
    return (
        probe.run if probe.run.isprintable() and "    " not in probe.run else ascii(probe.run).replace("    ", "␣" * 4)
    )


class Prober:
    """`allowed` is --run-probes. Without it the user is asked, if there is a terminal to ask at."""

    def __init__(self, *, allowed: bool, python: str | None) -> None:
        self._allowed = allowed
        self._variables = dict(os.environ)
        if python and (os.sep in python or Path(python).is_dir()):
            # A probe that runs `python` must meet the environment that was named.
            folder = Path(python, "bin") if Path(python).is_dir() else Path(python).parent
            self._variables["PATH"] = os.pathsep.join([str(folder.absolute()), *os.get_exec_path()])
        self._outputs: dict[str, str | None] = {}

    def output(self, axis: str, probe: Probe) -> str | None:
        """None if the probe was not allowed to run."""
        if probe.run not in self._outputs:
            self._outputs[probe.run] = (
                _run(probe.run, self._variables) if self._consent(one_line(axis), probe) else None
            )
        return self._outputs[probe.run]

    def _consent(self, axis: str, probe: Probe) -> bool:
        if self._allowed:
            print(f"Reading {axis} with: {shown(probe)}", file=sys.stderr)
            return True
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        print(f"To read {axis}, the results ask to run:\n  {shown(probe)}", file=sys.stderr)
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def _run(command: str, variables: dict[str, str]) -> str:
    """Some programs print their version and exit 1, so only the shell's own complaints are discarded."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                ["bash", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables,
                start_new_session=True,
            )
        except (OSError, ValueError):
            return ""
        try:
            status = process.wait(SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return decode_text(output.read(MAX_BYTES)) if status not in _NOT_RUN else ""
