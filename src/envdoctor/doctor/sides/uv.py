"""Run uv on this machine, with the user's indexes, for a Python that need not be installed."""

import sys
from functools import partial

from uv import find_uv_bin

from envdoctor.packages.network import client_variables
from envdoctor.packages.pip.index import confirm_refusal
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.packages.pip.uv_output import LOG_UNREADABLE, classify_uv_failure
from envdoctor.packages.programs import read_own_variables, run_program
from envdoctor.settings import Settings

# uv gives up on a silent server by itself. This is for one that trickles, and for a build that hangs.
_TIMEOUT_SECONDS = 1800


def run_uv_pip(
    arguments: list[str],
    requirements: list[str],
    python: str,
    settings: Settings,
    *,
    interpreter: str | None = None,
    index: str | None = None,
) -> str:
    """Run `uv pip` with the requirements on stdin, and return its output. Raise SetupError if it fails.

    `interpreter` is that Python, if it is here. With `index`, no other is asked.
    """
    target = ["--python", interpreter] if interpreter else ["--python", sys.executable, "--python-version", python]
    indexes = read_indexes().only(index)
    command = [find_uv_bin(), "pip", *arguments, *target, "--no-config", *["--no-index"] * (not indexes.default)]
    env = {name: value for name, value in read_own_variables().items() if not name.startswith(("UV_", "PYTHON"))}
    env |= indexes.variables() | client_variables()
    env |= {"UV_CACHE_DIR": str(settings.cache / "packages" / "uv"), "UV_NO_WRAP": "1", "RUST_LOG": LOG_UNREADABLE}
    advice = "`envdoctor engines` checks the package indexes. If they work, a package's build may hang."
    process = run_program(command, _TIMEOUT_SECONDS, advice, stdin="\n".join(requirements), name="uv", env=env)
    if process.returncode:
        raise classify_uv_failure(
            process.stderr, partial(confirm_refusal, indexes, tuple(requirements), process.stderr)
        )
    return process.stdout
