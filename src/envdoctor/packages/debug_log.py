"""Log the commands and requests that `--verbose` shows, without credentials."""

import logging
import shlex
from collections.abc import Sequence

from envdoctor.privacy.redaction import redact

log = logging.getLogger(__name__)


def log_command(command: Sequence[str]) -> None:
    """Log a command that is about to run."""
    # Quoting can split a secret, so it comes second.
    log.debug("Running: %s", shlex.join(redact(word) for word in command))


def log_url(url: str) -> None:
    """Log a URL that is about to be requested."""
    log.debug("Requesting: %s", redact(url))
