"""Add to a summary what envdoctor knows about a failure, and the program's own message does not say."""

import re
from typing import TypeVar

from msgspec.structs import replace

from envdoctor.evidence.model import Classification, Crash, StepResult
from envdoctor.evidence.signatures import MAX_SUMMARY_LENGTH
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.failures import ErrorParts
from envdoctor.results.model import CellResult

_Judged = TypeVar("_Judged", Classification, CellResult)
_SIGPIPE = "exit 141 is SIGPIPE: a reader such as `head` or `grep -q` closed a pipe early, and pipefail is on"
_NO_NETWORK = "envdoctor cut off the network; set `network: true` if the repro needs it"
_CRLF = "a script has Windows line endings; save it with LF, not CRLF"
_SHM_FULL = "/dev/shm was full"
HINTS = (_SIGPIPE, _NO_NETWORK, _CRLF, _SHM_FULL)

_SIGPIPE_EXIT = 141
# What having no route and no name server looks like. "Connection refused" is not here: loopback still works.
_NETWORK_ERROR = re.compile(
    r"(?i)network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure (?:in name resolution|resolving)"
    r"|(?:could not|couldn't|unable to) resolve (?:host|proxy)|name or service not known|UnknownHostException"
    r"|getaddrinfo ENOTFOUND|failed to lookup address|dial (?:tcp|udp): lookup "
    r"|Failed to connect to (?!localhost|127\.|::1)\S+ port"
)
# How bash, dash and env show a carriage return that they took for part of a word.
_CARRIAGE_RETURN = re.compile(
    r"\\r['\u2019]: (?:command not found|No such file)"
    r"|(?:\r|\^M): (?:bad interpreter|not found|invalid option|No such file)"
    r"|unexpected token `[^\n]*\\r'|: -\r: invalid|Illegal option -\r|-- '\r'|\r: numeric argument"
)
_RECENT_CHARACTERS = 8000
# The libraries that small images most often lack: each with its package in Debian 12, and on conda-forge.
PACKAGES = {
    "libGL.so.1": ("libgl1", "libgl"),
    "libEGL.so.1": ("libegl1", "libegl"),
    "libOpenGL.so.0": ("libopengl0", "libopengl"),
    "libglib-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgobject-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgomp.so.1": ("libgomp1", "_openmp_mutex"),
    "libgfortran.so.5": ("libgfortran5", "libgfortran5"),
    "libatomic.so.1": ("libatomic1", "libgcc"),
    "libstdc++.so.6": ("libstdc++6", "libstdcxx"),
    "libSM.so.6": ("libsm6", "xorg-libsm"),
    "libICE.so.6": ("libice6", "xorg-libice"),
    "libX11.so.6": ("libx11-6", "xorg-libx11"),
    "libXext.so.6": ("libxext6", "xorg-libxext"),
    "libXrender.so.1": ("libxrender1", "xorg-libxrender"),
    "libxcb.so.1": ("libxcb1", "libxcb"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "libfreetype6"),
    "libcairo.so.2": ("libcairo2", "cairo"),
    "libexpat.so.1": ("libexpat1", "libexpat"),
    "libnss3.so": ("libnss3", "nss"),
    "libasound.so.2": ("libasound2", "alsa-lib"),
    "libsndfile.so.1": ("libsndfile1", "libsndfile"),
    "libmagic.so.1": ("libmagic1", "libmagic"),
    "libnuma.so.1": ("libnuma1", "libnuma"),
    "libodbc.so.2": ("libodbc2", "unixodbc"),
    "libpq.so.5": ("libpq5", "libpq"),
    "libssl.so.3": ("libssl3", "openssl"),
    "libcrypto.so.3": ("libssl3", "openssl"),
    "libz.so.1": ("zlib1g", "libzlib"),
}
_MISSING = re.compile(r"(?<![\w/.+-])([\w.+-]+): cannot open shared object file: No such file")


def find_hint(step: StepResult, recipe: Recipe, crash: Crash | None) -> str | None:
    """Return the hint for a step that failed, if there is one."""
    if crash:
        return _SHM_FULL if crash.shm_full else None
    recent = step.output[-_RECENT_CHARACTERS:]
    if step.exit == _SIGPIPE_EXIT:
        return _SIGPIPE
    if step.crlf_script or _CARRIAGE_RETURN.search(recent):
        return _CRLF
    if not recipe.network and step.offline and _NETWORK_ERROR.search(recent):
        return _NO_NETWORK
    return None


def add_hint(found: _Judged, hint: str | None) -> _Judged:
    """Return a failure with the hint after its summary, which is shortened if both do not fit."""
    summary, error = found.summary, replace(found.error or ErrorParts(), hint=hint or "")
    if hint:
        room = MAX_SUMMARY_LENGTH - len(hint) - len(" ()")
        summary = f"{summary[: room - 1] + '…' if len(summary) > room else summary} ({hint})"
    return replace(found, summary=summary, error=error)


def find_missing_library(summary: str) -> str | None:
    """Return the name of the library that a summary says is missing."""
    missing = _MISSING.search(summary)
    return missing[1] if missing else None


def describe_apt_packages(system: str, codename: str, packages: list[str]) -> str:
    """Return the hint for a library that was looked up. It names three packages at most."""
    return f"in {system} {codename} it is in {' or '.join(packages[:3])}"


def find_library_hint(summary: str) -> str | None:
    """Return the packages that have the library that a summary says is missing, if they are known."""
    library = find_missing_library(summary)
    if library not in PACKAGES:
        return None
    apt, conda = PACKAGES[library]
    return f"it is in Debian's {apt} and in conda-forge's {conda}"
