"""Match users' regular expressions with a time limit."""

from collections.abc import Iterator

from envdoctor.errors import EnvdoctorError

TIMEOUT_SECONDS = 2


class RegexTimeoutError(EnvdoctorError):
    """A regular expression took longer than the time limit."""


def find_all(pattern: str, text: str) -> Iterator[str]:
    """Yield each match's first group, or the whole match if the pattern has no group."""
    import regex

    try:
        for match in regex.finditer(pattern, text, regex.MULTILINE, timeout=TIMEOUT_SECONDS):
            yield (match[1] if match.re.groups else match[0]) or ""
    except TimeoutError:
        raise RegexTimeoutError(
            f"the regular expression {pattern!r} took over {TIMEOUT_SECONDS} s; simplify it"
        ) from None
    except regex.error as error:
        raise EnvdoctorError(f"{pattern!r} is not a regular expression: {error}") from None


def find_first(pattern: str, text: str) -> str | None:
    """Return the first result of `find_all`, or None."""
    return next(find_all(pattern, text), None)
