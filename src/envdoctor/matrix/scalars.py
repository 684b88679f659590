"""The few scalars that are more than text. Each parser's ValueError says what to write instead."""

import re
import signal
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

from envdoctor.errors import suggest
from envdoctor.util.clock import format_timestamp
from envdoctor.util.versions import parse_timestamp

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LEAST_MEMORY = 16 << 20


def duration(text: str, *, zero: bool = False) -> float:
    part = r"(\d{1,9}(?:\.\d+)?) ?(ms|min|[smhdw]|$) ?"
    if re.fullmatch(f"(?:{part})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
        if seconds or zero:
            return seconds
    raise ValueError(f'"{text}" is not a duration above zero. Write 90, 90s, 10m or 1h.')


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)(?:i?B?)", text, re.IGNORECASE | re.ASCII)
    amount = int(float(match[1]) * 1024 ** " KMGT".index(match[2].upper() or " ")) if match else 0
    if amount < _LEAST_MEMORY:
        raise ValueError(f'"{text}" is not a size of 16M or more. Write 512M or 2G.')
    return amount


def boolean(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError(f'"{text}" is not a switch. Write true or false.')
    return _SWITCHES[text.lower()]


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < 1:
        raise ValueError(f'"{text}" is not a count. Write a whole number, 1 or more.')
    return int(text)


def timestamp(text: str) -> str:
    if (parsed := parse_timestamp(text)).year < 1970:
        raise ValueError(f'"{text}" is before any index began. Write a date such as 2023-09-30.')
    return format_timestamp(parsed)


def signal_name(text: str) -> str:
    name = "SIG" + text.upper().removeprefix("SIG")
    if name not in signal.Signals.__members__:
        raise ValueError(f'unknown signal "{text}". {suggest(name, signal.Signals.__members__)}')
    return name


def dockerfile(text: str) -> str:
    if re.search(r"^[ \t]*FROM[ \t]", re.sub(r"\\[ \t]*\n", " ", text), re.MULTILINE | re.IGNORECASE):
        raise ValueError('a fragment cannot have FROM. Name the image under "base".')
    return text


def pattern(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # of [[:alpha:]], which the matcher does understand
            re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression: {error}. Put \\ before a literal bracket.") from None
    return text


def capturing_pattern(text: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        if not re.compile(pattern(text)).groups:
            raise ValueError("this regular expression has no group. Put ( ) around the part that is the value.")
    return text


def relative_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f'"{text}" leaves the working folder. Use a relative name without "..".')
    return str(path)


def folder_name(text: str) -> str:
    if not re.fullmatch(r"[^/\\\x00-\x1f]+", text) or text.startswith(".") or len(text.encode()) > 200:
        raise ValueError(f'"{text}" cannot name a folder. Use one short path component that does not start with ".".')
    if text in ("index.html", "index.json", "site.json", "feed.xml"):
        raise ValueError(f'"{text}" is a file of the site. Choose another name.')
    return text


def _shaped(shape: str, what: str, example: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(shape, text, re.ASCII):
            raise ValueError(f'"{text}" is not {what}. Write it like {example}.')
        return text

    return parse


image = _shaped(r"[a-zA-Z0-9][\w.:/@-]*", "an image name", "debian:bookworm-slim")
platform = _shaped(r"linux/(amd64|arm64)", "a known platform", "linux/amd64 or linux/arm64")
apt_package = _shaped(r"[a-z0-9][a-z0-9+.-]+(:\w+)?(=[\w.+~:*-]+)?", "one Debian package", "make or make=4.3-4.1")
python = _shaped(r"latest|\d+(\.\d+){0,2}((a|b|rc)\d+)?", "a Python version", "3.11 or 3.11.4")
sha256 = _shaped(r"[0-9a-fA-F]{64}", "a SHA-256", "the 64 hex digits that sha256sum prints")
web_url = _shaped(r"(?i:https?)://[^\s/]\S*", "an http or https URL", "https://example.org/page")
index_url = _shaped(r"(https?|file)://\S+", "an index URL", "https://example.org/simple")
variable = _shaped(r"[^=\s]+", "a variable's name", "OMP_NUM_THREADS")
git_word = _shaped(r"[^-\n][^\n]*", "a git remote or ref", "https://example.org/project.git or v1.2")
pip_name = _shaped(r"[a-zA-Z0-9][\w.-]*(\[[\w, .-]+\])?", "one package's name", "numpy, with no version")
conda_name = _shaped(r"\w[\w.-]*", "one package's name", "numpy, with no version")
apt_name = _shaped(r"[a-z0-9][a-z0-9+.-]+(:\w+)?", "one package's name", "make, with no version")
conda_spec = _shaped(r"(conda-forge::)?\w[\w.-]*([ =<>!~\[][^\n:]*)?", "a conda-forge package", "numpy or numpy=1.26")
