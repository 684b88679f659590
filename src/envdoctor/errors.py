"""One error family. Each error's text says what to do, and its class gives the exit code."""

from collections.abc import Iterable
from difflib import get_close_matches

from envdoctor.outcome import Outcome


class EnvdoctorError(Exception):
    """Bad usage or a bad file, unless a subclass says otherwise."""

    exit_code = 2


class SetupError(EnvdoctorError):
    """Something stopped a cell before its repro ran. The runner records it as that cell's outcome."""

    exit_code = 3
    outcome = Outcome.ERROR

    def __init__(self, summary: str, log: str = "") -> None:
        super().__init__(summary)
        self.summary = summary
        self.log = log


class Unavailable(SetupError):
    outcome = Outcome.UNAVAILABLE


class Uninstallable(SetupError):
    outcome = Outcome.UNINSTALLABLE


class BuildFailed(SetupError):
    outcome = Outcome.BUILD_FAILED


def closest_match(name: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.65)
    return by_lower_case[close[0]] if close else None


def suggest(name: str, choices: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown name."""
    choices = list(choices)
    if close := closest_match(name, choices):
        return f'Did you mean "{close}"?'
    if not choices:
        return "There are none to choose from."
    return f"Choose from: {', '.join(choices[:30])}{', …' if len(choices) > 30 else ''}."
