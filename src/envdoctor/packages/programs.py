"""Run other programs, and log the commands and requests that `--verbose` shows, without credentials."""

import logging
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from envdoctor.errors import Unavailable
from envdoctor.privacy.redaction import redact
from envdoctor.util.clock import format_duration

log = logging.getLogger(__name__)


def log_command(command: Sequence[str]) -> None:
    """Log a command that is about to run."""
    # Quoting can split a secret, so it comes second.
    log.debug("Running: %s", shlex.join(redact(word) for word in command))


def log_operation(text: str) -> None:
    """Log a request or an engine operation at DEBUG level, with credentials removed."""
    if log.isEnabledFor(logging.DEBUG):
        log.debug("%s", redact(text))


def run_program(
    command: Sequence[str], seconds: float, advice: str, *, stdin: str = "", name: str = "", **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run a command and capture its text. If it is still running after `seconds`, kill it and raise Unavailable.

    The error has `name`, by default the program's, and then `advice`. `options` go to `subprocess.run`.
    """
    log_command(command)
    try:
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", timeout=seconds, **options
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{name or command[0]} did not finish within {format_duration(seconds)}. {advice}") from None


def drop_loader_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that make a program load other libraries."""
    return {name: value for name, value in variables.items() if not name.startswith(("LD_", "DYLD_"))}


def read_own_variables() -> dict[str, str]:
    """Return the variables for envdoctor's own helpers. They have the shell's library path only if they need it."""
    return drop_loader_variables(os.environ) if "ENVDOCTOR_RESTARTED" in os.environ else dict(os.environ)
