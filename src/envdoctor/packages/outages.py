"""Decide whether a failed command met a refusal (the source said no) or an outage (it did not answer)."""

import re
from collections.abc import Callable

from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.secrets import redact

_STATUS = r"(401|403|407|408|429|5\d\d)"
# Messages of uv, rattler, apt, pip, curl, wget, git and Python, the most specific first.
_OUTAGE_PATTERNS = (
    r"\b(401 +Unauthorized|403 +Forbidden|407 +Proxy|429 +Too Many)",
    r"\b50[0-4] +(Internal|Not Impl|Bad Gate|Service|Gateway)",
    rf"HTTP status \w+ error \({_STATUS}|(HTTP Error|returned error:|too many) {_STATUS}\b",
    r"Could not resolve (host|proxy|')|Temporary failure (resolving|in name resolution)|failed to lookup address",
    r"Name or service not known|unable to resolve host|nodename nor servname|dns error|Network is unreachable",
    r"Connection (refused|timed out|reset by peer)|(Failed|Unable|Could not|Couldn't) (to )?connect to",
    r"No route to host|operation timed out|Read timed out",
    r"SSL peer certificate|unable to get local issuer|self.signed certificate|CondaHTTPError|CondaSSLError",
    r"invalid peer certificate|certificate verif\w+ failed|SSL certificate problem",
    r"error (sending request|decoding response body)|Failed to (fetch|download)(?! and build)|Hash (Sum )?mismatch",
    r"network timeout|end of file before message length|does not have a Release file|Could not fetch URL",
    r"curl: \((5|6|7|8|16|18|28|35|47|52|55|56|92)\)|Empty reply from server|RemoteDisconnected|IncompleteRead",
    r"Release file for .* is (expired|not valid yet)|signed file isn't valid|Some index files failed",
    r"npm (ERR!|error) code (E(40[1378]|429|5\d\d)|ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EINTEGRITY|FETCH_|TAR_BAD|Z_)",
    r"invalid json response body|Received some unexpected (JSON|HTML)|Unsupported `Content-Type`",
    r"DO NOT MATCH THE HASHES|RPC failed|fatal: early EOF|not valid: is this a git repository",
    r"Download error \(\d+\)|Subdir \S+ not loaded|spurious network error|dial tcp",
)
_MACHINE_FAULT = re.compile(r"No space left on device|Disk quota exceeded|enough free space in|Cannot allocate memory")
_TAIL_CHARACTERS = 8000


def extract_error_line(text: str, position: int) -> str:
    """Return the line of the text at a position, without a prefix such as `error:`."""
    line = text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    return re.sub(r"^\s*((hint|cause|error|fatal|Caused by|[EW]):\s*)+", "", line).strip()[:300]


def classify_failure(log: str, otherwise: SetupError, confirm: Callable[[], None] | None = None) -> SetupError:
    """Return the machine fault or outage behind a failed command, or else `otherwise`.

    No list of messages is complete, so a refusal needs evidence. `confirm` asks the sources that the command used,
    and raises Unavailable unless they answer properly. A missing cell is better than a wrong one.
    """
    log = redact(log)
    tail = log[-_TAIL_CHARACTERS:]
    fault = _MACHINE_FAULT.search(log)
    if fault:
        return SetupError(extract_error_line(log, fault.start()), log)
    for pattern in _OUTAGE_PATTERNS:
        outage = re.search(pattern, tail, re.IGNORECASE)
        if outage:
            return Unavailable(extract_error_line(tail, outage.start()), log)
    try:
        if confirm:
            confirm()
    except Unavailable as unconfirmed:
        otherwise = unconfirmed
    return type(otherwise)(redact(otherwise.summary), log)
