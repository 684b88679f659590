"""Run a matrix's probe commands. They come from somebody else's results, so they run only with consent."""

import logging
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

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20
MAX_BYTES = 1 << 20
_COULD_NOT_RUN_EXITS = (126, 127)


def format_command(command: str) -> str:
    """Return the command with every character visible, so that nothing is hidden from the person who allows it."""
    if command.isprintable() and "    " not in command:
        return command
    return ascii(command).replace("    ", "␣" * 4)


class Prober:
    """Runs each probe at most once. Unless `allowed` (--run-probes) is set, it first asks the user at the terminal."""

    def __init__(self, *, allowed: bool, python: str | None) -> None:
        self._allowed = allowed
        self._variables = dict(os.environ)
        if python and (os.sep in python or Path(python).is_dir()):
            # A probe that runs `python` must use the environment that --python names.
            folder = Path(python, "bin") if Path(python).is_dir() else Path(python).parent
            self._variables["PATH"] = os.pathsep.join([str(folder.absolute()), *os.get_exec_path()])
        self._outputs: dict[str, str | None] = {}

    def run(self, axis: str, probe: Probe) -> str | None:
        """Return the probe's output, or None if it was not allowed to run."""
        if probe.run not in self._outputs:
            output = None
            if self._ask_consent(one_line(axis), probe):
                output = _run(probe.run, self._variables)
            self._outputs[probe.run] = output
        return self._outputs[probe.run]

    def _ask_consent(self, axis: str, probe: Probe) -> bool:
        if self._allowed:
            print(f"Reading {axis} with: {format_command(probe.run)}", file=sys.stderr)
            return True
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        print(f"To read {axis}, the results ask to run:\n  {format_command(probe.run)}", file=sys.stderr)
        print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def _run(command: str, variables: dict[str, str]) -> str:
    """Return the command's output, or "" if it could not be run or took too long.

    Other failures keep their output, because some programs print their version and exit with 1.
    """
    log.debug("Running probe: %s", format_command(command))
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
            status = process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status in _COULD_NOT_RUN_EXITS:
            return ""
        output.seek(0)
        return decode_text(output.read(MAX_BYTES))
