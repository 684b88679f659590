"""Parse and check single values, such as durations and sizes. Each ValueError says what was expected."""

import re
import signal
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from envdoctor.errors import suggest
from envdoctor.matrix.recipe import HIGHEST, RESOLUTIONS
from envdoctor.util.clock import format_timestamp
from envdoctor.util.own_files import SITE_FILES
from envdoctor.util.regex import compile_pattern
from envdoctor.util.units import UNLIMITED, format_size, parse_size, parse_tolerance
from envdoctor.util.versions import parse_timestamp

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MIN_MEMORY = 16 << 20
_MAX_UID = 2**31 - 1  # the most that Docker accepts
_MIN_SIZE = 4096


def duration(text: str, *, zero: bool = False) -> float:
    """Parse a duration such as `90`, `10m` or `1h 30m` into seconds. It may be 0 only with `zero`."""
    part = r"(\d{1,9}(?:\.\d+)?) ?(ms|min|[smhdw]|$) ?"
    if re.fullmatch(f"(?:{part})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
        if seconds or zero:
            return seconds
    raise ValueError(f'expected a duration above zero, such as 90, 90s, 10m or 1h, got "{text}".')


def size(text: str) -> int:
    """Parse a memory size such as `512M` into bytes."""
    amount = parse_size(text)
    if amount is None or amount < _MIN_MEMORY:
        raise ValueError(f'expected a size of 16M or more, such as 512M or 2G, got "{text}".')
    return amount


def boolean(text: str) -> bool:
    """Parse true/false, yes/no or on/off."""
    if text.lower() not in _BOOLEANS:
        raise ValueError(f'expected true or false, got "{text}".')
    return _BOOLEANS[text.lower()]


def count(text: str, *, digits: int = 9) -> int:
    """Parse a whole number of 1 or more."""
    if not re.fullmatch(rf"[0-9]{{1,{digits}}}", text) or int(text) < 1:
        raise ValueError(f'expected a whole number, 1 or more, got "{text}".')
    return int(text)


def timestamp(text: str) -> str:
    """Parse a date or a time, and return it as a UTC timestamp."""
    parsed = parse_timestamp(text)
    if parsed.year < 1970:
        raise ValueError(f'expected a date in 1970 or later, such as 2023-09-30, got "{text}".')
    return format_timestamp(parsed)


def signal_name(text: str) -> str:
    """Return a signal's full name: `segv` gives `SIGSEGV`."""
    name = "SIG" + text.upper().removeprefix("SIG")
    if name not in signal.Signals.__members__:
        raise ValueError(f'unknown signal "{text}". {suggest(name, signal.Signals.__members__)}')
    return name


def resolution(text: str) -> str:
    """Check that the text names a way to choose among versions."""
    if text not in RESOLUTIONS:
        raise ValueError(f'unknown resolution "{text}". {suggest(text, RESOLUTIONS)}')
    return HIGHEST if text == HIGHEST else text  # msgspec leaves out a default only if it is the same object


def dockerfile(text: str) -> str:
    """Check that a Dockerfile fragment has no FROM instruction."""
    if re.search(r"^[ \t]*FROM[ \t]", re.sub(r"\\[ \t]*\n", " ", text), re.MULTILINE | re.IGNORECASE):
        raise ValueError('a fragment cannot have FROM. Name the image under "base".')
    return text


def pattern(text: str) -> str:
    """Check that the text is a regular expression."""
    try:
        compile_pattern(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is not a regular expression: {error}. Put \\ before a literal bracket.") from None
    return text


def capturing_pattern(text: str) -> str:
    """Check that the text is a regular expression with a group."""
    if not compile_pattern(pattern(text)).groups:
        raise ValueError("this regular expression has no group. Put ( ) around the part that is the value.")
    return text


def tolerance(text: str) -> str:
    """Check that the text is a tolerance."""
    parse_tolerance(text)
    return text


def relative_path(text: str) -> str:
    """Check that a path stays inside the working folder, and normalize it."""
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f'"{text}" is not inside the working folder. Use a relative name without "..".')
    return str(path)


def folder_name(text: str) -> str:
    """Check that a matrix name can be used as a folder of the site."""
    if not re.fullmatch(r"[^/\\\x00-\x1f]+", text) or text.startswith(".") or len(text.encode()) > 200:
        raise ValueError(f'"{text}" cannot name a folder. Use one short path component that does not start with ".".')
    if text in SITE_FILES:
        raise ValueError(f'"{text}" is a file of the site. Choose another name.')
    return text


def _make_parser(regex: str, what: str, example: str) -> Callable[[str], str]:
    """Build a parser that accepts only text that matches `regex`."""

    def parse(text: str) -> str:
        if not re.fullmatch(regex, text, re.ASCII):
            raise ValueError(f'expected {what}, got "{text}". Write it like {example}.')
        return text

    return parse


image = _make_parser(r"[a-zA-Z0-9][\w.:/@-]*", "an image name", "debian:bookworm-slim")
platform = _make_parser(r"linux/(amd64|arm64)", "a known platform", "linux/amd64 or linux/arm64")
apt_package = _make_parser(r"[a-z0-9][a-z0-9+.-]+(:\w+)?(=[\w.+~:*-]+)?", "one Debian package", "make or make=4.3-4.1")
python = _make_parser(r"latest|system|\d+(\.\d+){0,2}((a|b|rc)\d+)?", "a Python version", "3.11 or 3.11.4")
sha256 = _make_parser(r"[0-9a-fA-F]{64}", "a SHA-256", "the 64 hex digits that sha256sum prints")
web_url = _make_parser(r"(?i:https?)://[^\s/]\S*", "an http or https URL", "https://example.org/page")
index_url = _make_parser(r"(https?|file)://\S+", "an index URL", "https://example.org/simple")
variable = _make_parser(r"[^=\s]+", "a variable name", "OMP_NUM_THREADS")
git_word = _make_parser(r"[^-\n][^\n]*", "a git remote or ref", "https://example.org/project.git or v1.2")
commit_range = _make_parser(r"(?!.*\.\.\.)(?!.*\.\..*\.\.)\S*\.\.\S*", "a range of commits", "v1.0..main")
pip_name = _make_parser(r"[a-zA-Z0-9][\w.-]*(\[[\w, .-]+\])?", "one package name", "numpy, with no version")
conda_name = _make_parser(r"\w[\w.-]*", "one package name", "numpy, with no version")
apt_name = _make_parser(r"[a-z0-9][a-z0-9+.-]+(:\w+)?", "one package name", "make, with no version")
timezone = _make_parser(r"[A-Za-z][\w+-]*(/[A-Za-z][\w+-]*){0,2}", "a time zone", "UTC or Asia/Tokyo")
conda_spec = _make_parser(
    r"(conda-forge::)?\w[\w.-]*([ =<>!~\[][^\n:]*)?", "a conda-forge package", "numpy or numpy=1.26"
)


def _normalize_user(text: str) -> str:
    if text == "root":
        return "0"
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > _MAX_UID:
        raise ValueError(f'expected a numeric user id, such as 1000, or root, got "{text}".')
    return str(int(text))


def _normalize_size(text: str, *, allow_unlimited: bool = False) -> str:
    if allow_unlimited and text == UNLIMITED:
        return text
    # A bare number is refused: it means KiB to ulimit, and bytes to Docker.
    amount = None if text.isdigit() else parse_size(text)
    if amount is None or amount < _MIN_SIZE:
        raise ValueError(f'expected a size of 4K or more with its unit, such as 512K or 64M, got "{text}".')
    return format_size(amount)


def _normalize_umask(text: str) -> str:
    if not re.fullmatch(r"0?[0-7]{1,3}", text):
        raise ValueError(f'expected an octal umask, such as 022 or 077, got "{text}".')
    return f"{int(text, 8):03o}"


def _normalize_locale(text: str) -> str:
    if not re.fullmatch(r"(C|POSIX|[a-z]{2,3}(_[A-Z]{2})?)(\.[A-Za-z0-9][A-Za-z0-9-]*)?(@[a-z]+)?", text):
        raise ValueError(f'expected a locale, such as C or de_DE.UTF-8, got "{text}".')
    return re.sub(r"(?i)\.utf-?8\b", ".UTF-8", text)


# For each setting under `machine`, the function that checks and normalizes a value, and a description.
SETTINGS: dict[str, tuple[Callable[[str], object], str]] = {
    "user": (_normalize_user, "The user id. It needs no passwd entry."),
    "cpus": (partial(count, digits=10), "How many CPUs the repro may use."),
    "shm": (_normalize_size, "The size of /dev/shm, such as 64M."),
    "stack": (partial(_normalize_size, allow_unlimited=True), "The stack size limit, such as 1M, or unlimited."),
    "open_files": (partial(count, digits=10), "The limit on open files."),
    "umask": (_normalize_umask, "An octal umask, such as 077."),
    "locale": (_normalize_locale, "A locale, such as de_DE.UTF-8."),
    "timezone": (timezone, "A time zone, such as Asia/Tokyo."),
}


def normalize_setting(name: str, text: str) -> str:
    """Return a setting's value in its one spelling: `65536k` gives `64M`. Raise ValueError if it is not valid."""
    if name not in SETTINGS:
        raise ValueError(f'unknown machine setting "{name}". {suggest(name, SETTINGS)}')
    normalize, _ = SETTINGS[name]
    return str(normalize(text))
