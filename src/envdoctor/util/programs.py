"""Run a program of this machine, with a time limit."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from envdoctor.errors import Unavailable
from envdoctor.util.clock import format_duration

# git sets these for its hooks. They would point a git command at another repository than the one that it is given.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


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


def drop_loader_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that make a program load other libraries."""
    return {name: value for name, value in variables.items() if not name.startswith(("LD_", "DYLD_"))}


def read_git_variables() -> dict[str, str]:
    """Return the variables to run git with."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def read_own_variables() -> dict[str, str]:
    """Return the variables for envdoctor's own helpers. They have the shell's library path only if they need it."""
    return drop_loader_variables(os.environ) if "ENVDOCTOR_RESTARTED" in os.environ else dict(os.environ)
