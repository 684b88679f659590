"""A command that installs packages, and whether it met a refusal (the source said no) or an outage (no answer)."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.network_settings import describe_dead_proxy, name_proxy_settings
from envdoctor.privacy.redaction import redact

_NO_CONNECTION = re.compile(
    r"connect|tunnel|ECONN|ENOTFOUND|EAI_AGAIN|resolv|lookup|not known|timed out|route", re.IGNORECASE
)
_MACHINE_FAULT = re.compile(r"No space left on device|Disk quota exceeded|enough free space in|Cannot allocate memory")
_TAIL_CHARACTERS = 8000


class InstallCommand(Struct, frozen=True):
    """A script, with what it needs to run.

    `script` works alone, as in a Dockerfile. `prelude` and `variables` add this machine's cache and settings.
    `classify_failure` turns the output of a failed run into an error.
    """

    script: str
    classify_failure: Callable[[str], SetupError]
    files: dict[str, FileRef]
    variables: dict[str, str]
    prelude: str = ""
    # Where its packages come from. Another index may have other files under the same names.
    sources: tuple[str, ...] = ()


class _Fault(msgspec.Struct):
    advice: str
    patterns: list[str]

    @property
    def pattern(self) -> str:
        return "|".join(self.patterns)


class _Messages(msgspec.Struct):
    """The content of outages.toml."""

    outages: list[str]
    settings_faults: list[_Fault]
    refusals: list[_Fault]


@cache
def _read_messages() -> _Messages:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Messages)


def extract_error_line(text: str, position: int) -> str:
    """Return the line of the text at a position, without a prefix such as `error:`."""
    line = text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    return re.sub(r"^\s*((hint|cause|error|fatal|Caused by|[EW]):\s*)+", "", line).strip()[:300]


def explain_outage(summary: str, log: str = "") -> Unavailable:
    """Return the error for an outage. If a certificate or a proxy is at fault, it starts with cause and remedy."""
    text = f"{log[-_TAIL_CHARACTERS:]}\n{summary}"
    advice = _find_advice(_read_messages().settings_faults, text)
    # Most clients name the server when it is the proxy that they cannot reach.
    if not advice and _NO_CONNECTION.search(text):
        advice = describe_dead_proxy()
    advice = advice or _find_advice(_read_messages().refusals, text)
    if advice:
        summary = f"{advice} Details: {summary}"
    elif settings := name_proxy_settings():
        summary = f"{summary} (a proxy is set in {settings})"
    return Unavailable(redact(summary), log)


def _find_advice(faults: list[_Fault], text: str) -> str | None:
    return next((fault.advice for fault in faults if re.search(fault.pattern, text, re.IGNORECASE)), None)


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
    messages = _read_messages()
    for pattern in [known.pattern for known in messages.settings_faults + messages.refusals] + messages.outages:
        outage = re.search(pattern, tail, re.IGNORECASE)
        if outage:
            return explain_outage(extract_error_line(tail, outage.start()), log)
    try:
        if confirm:
            confirm()
    except Unavailable as unconfirmed:
        otherwise = unconfirmed
    return type(otherwise)(redact(otherwise.summary), log)
