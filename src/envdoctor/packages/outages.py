"""Decide whether a failed command met a refusal (the source said no) or an outage (it did not answer)."""

import re
from collections.abc import Callable

from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.proxies import describe_dead_proxy, name_proxy_settings
from envdoctor.privacy.redaction import redact

_STATUS = r"(401|403|407|408|429|5\d\d)"
# Messages of uv, rattler, apt, pip, curl, wget, git and Python, the most specific first.
_OUTAGE_PATTERNS = (
    r"\b(403 +Forbidden|429 +Too Many)",
    r"\b50[0-4] +(Internal|Not Impl|Bad Gate|Service|Gateway)",
    rf"HTTP status \w+ error \({_STATUS}|(HTTP Error|returned error:|too many) {_STATUS}\b",
    r"Could not resolve (host|proxy|')|Temporary failure (resolving|in name resolution)|failed to lookup address",
    r"Name or service not known|unable to resolve host|nodename nor servname|dns error|Network is unreachable",
    r"Connection (refused|timed out|reset by peer)|(Failed|Unable|Could not|Couldn't) (to )?connect to",
    r"No route to host",
    r"CondaHTTPError|CondaSSLError",
    r"error (sending request|decoding response body)|Failed to (fetch|download)(?! and build)|Hash (Sum )?mismatch",
    r"network timeout|end of file before message length|does not have a Release file|Could not fetch URL",
    r"curl: \((5|6|7|8|16|18|28|35|47|52|55|56|92|97)\)|Empty reply from server|RemoteDisconnected|IncompleteRead",
    r"Release file for .* is (expired|not valid yet)|signed file isn't valid|Some index files failed",
    r"npm (ERR!|error) code (E(40[1378]|429|5\d\d)|ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EINTEGRITY|FETCH_|TAR_BAD|Z_)",
    r"invalid json response body|Received some unexpected (JSON|HTML)|Unsupported `Content-Type`",
    r"DO NOT MATCH THE HASHES|RPC failed|fatal: early EOF|not valid: is this a git repository",
    r"Download error \(\d+\)|Subdir \S+ not loaded|spurious network error|dial tcp",
)
# Troubles with this machine's settings, and what to say about each. The first that matches is used.
_SETTINGS_FAULTS = {
    r"certificate (has |is )?(expired|not yet valid)|CERT_HAS_EXPIRED|certificate not valid (yet|before)": (
        "The server's certificate is out of date. Check this machine's clock, or tell the server's owner."
    ),
    r"(Hostname|IP address) mismatch|certificate not valid for name|NotValidForName|ERR_TLS_CERT_ALTNAME"
    r"|certificate subject name.* match|certificate's owner does not match": (
        "The server's certificate is for another name. Check the address, or tell the server's owner."
    ),
    r"certificate of .* is not trusted|cannot verify \S+ certificate|wget does not trust": (
        'wget reads only its own certificates. Give it --ca-certificate="$SSL_CERT_FILE".'
    ),
    r"unable to find valid certification path": "Java reads only its own certificates. Add the server's with keytool.",
    r"SSL peer certificate|unable to get local issuer|self.signed.cert(ificate|_in_chain)|invalid peer certificate"
    r"|certificate verif\w+ failed|SSL certificate problem|unable to verify the first cert|curl: \(60\)": (
        "The server's certificate is not trusted. Set SSL_CERT_FILE to the certificate of the authority that signed it."
    ),
    r"alert:? certificate ?required": "The server asks for a client certificate, and envdoctor cannot send one.",
    r"407 +Proxy|proxy auth\w+ required|(response|returned error:|HTTP code|answered) 407\b|code E407"
    r"|SOCKS5?( error:)? (authentication|credentials)|rejected by the SOCKS5 server": (
        "The proxy needs a valid login. Put USER:PASSWORD@ before the host in its URL."
    ),
    r"Missing dependencies for SOCKS|Unsupported (proxy|scheme .?socks)": (
        "A program in this build cannot use a SOCKS proxy. Set http_proxy and https_proxy to an HTTP proxy."
    ),
}
# The same, for what a dead proxy can also look like, and for refusals by the server.
_REFUSALS = {
    r"tunnel error|(CONNECT tunnel|Proxy tunneling|Tunnel connection) failed|connection to proxy closed"
    r"|SOCKS error|curl: \(97\)": (
        "The proxy did not connect to the server. Check the proxy's login and rules, or list the server in no_proxy."
    ),
    r"operation timed out|Read timed out|Operation too slow": (
        "The server stopped answering. Try again later, and check whether this network needs a proxy or a VPN."
    ),
    r"\b401 +Unauthorized": "The server needs a valid login. Check the one in its URL or in your settings.",
}
_NO_CONNECTION = re.compile(
    r"connect|tunnel|ECONN|ENOTFOUND|EAI_AGAIN|resolv|lookup|not known|timed out|route", re.IGNORECASE
)
_MACHINE_FAULT = re.compile(r"No space left on device|Disk quota exceeded|enough free space in|Cannot allocate memory")
_TAIL_CHARACTERS = 8000


def extract_error_line(text: str, position: int) -> str:
    """Return the line of the text at a position, without a prefix such as `error:`."""
    line = text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    return re.sub(r"^\s*((hint|cause|error|fatal|Caused by|[EW]):\s*)+", "", line).strip()[:300]


def explain_outage(summary: str, log: str = "") -> Unavailable:
    """Return the error for an outage. If a certificate or a proxy is at fault, it starts with cause and remedy."""
    text = f"{log[-_TAIL_CHARACTERS:]}\n{summary}"
    advice = _find_advice(_SETTINGS_FAULTS, text)
    # Most clients name the server when it is the proxy that they cannot reach.
    if not advice and _NO_CONNECTION.search(text):
        advice = describe_dead_proxy()
    advice = advice or _find_advice(_REFUSALS, text)
    if advice:
        summary = f"{advice} Details: {summary}"
    elif settings := name_proxy_settings():
        summary = f"{summary} (a proxy is set in {settings})"
    return Unavailable(redact(summary), log)


def _find_advice(advice_by_pattern: dict[str, str], text: str) -> str | None:
    for pattern, advice in advice_by_pattern.items():
        if re.search(pattern, text, re.IGNORECASE):
            return advice
    return None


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
    for pattern in (*_SETTINGS_FAULTS, *_REFUSALS, *_OUTAGE_PATTERNS):
        outage = re.search(pattern, tail, re.IGNORECASE)
        if outage:
            return explain_outage(extract_error_line(tail, outage.start()), log)
    try:
        if confirm:
            confirm()
    except Unavailable as unconfirmed:
        otherwise = unconfirmed
    return type(otherwise)(redact(otherwise.summary), log)
