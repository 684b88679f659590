"""Log the commands and requests that `--verbose` shows, without credentials."""

import logging
import shlex
import textwrap
from collections.abc import Sequence

from envdoctor.privacy.redaction import redact
from envdoctor.supervisor.protocol import Request

log = logging.getLogger(__name__)


def log_command(command: Sequence[str]) -> None:
    """Log a command that is about to run."""
    # Quoting can split a secret, so it comes second.
    log.debug("Running: %s", shlex.join(redact(word) for word in command))


def log_operation(text: str) -> None:
    """Log a request or an engine operation at DEBUG level, with credentials removed."""
    if log.isEnabledFor(logging.DEBUG):
        log.debug("%s", redact(text))


def log_request(request: Request) -> None:
    """Log each script of a request. Its variables are never logged, since they hold credentials."""
    if not log.isEnabledFor(logging.DEBUG):
        return
    for step in request["steps"]:
        # Redact before indenting, which would change a credential that spans lines.
        script = redact(step["script"]).strip()
        log.debug("Running script:\n%s", textwrap.indent(script, "    "))
