"""The log of commands that `--verbose` shows."""

import logging
import textwrap

from envdoctor.privacy.redaction import redact
from envdoctor.supervisor.protocol import Request

log = logging.getLogger(__name__)


def log_operation(text: str) -> None:
    """Log an engine operation at DEBUG level, with credentials removed."""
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
