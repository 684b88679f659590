"""Run a program of this machine, with a time limit."""

import subprocess
from collections.abc import Sequence
from typing import Any

from envdoctor.errors import Unavailable
from envdoctor.util.clock import format_duration


def run_program(
    command: Sequence[str], seconds: float, advice: str, *, stdin: str = "", name: str = "", **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run a command and capture its text. If it is still running after `seconds`, kill it and raise Unavailable.

    The error has `name`, by default the program's, and then `advice`. `options` go to `subprocess.run`.
    """
    try:
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", timeout=seconds, **options
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{name or command[0]} did not finish within {format_duration(seconds)}. {advice}") from None
