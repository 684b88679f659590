"""The errors that envdoctor reports. An error's text says what to do, and its class gives the exit code."""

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
    """The cell needs something that is not available here, such as an engine or an image."""

    outcome = Outcome.UNAVAILABLE


class Uninstallable(SetupError):
    """The cell's packages cannot be installed together."""

    outcome = Outcome.UNINSTALLABLE


class BuildFailed(SetupError):
    """A build command failed before the repro could run."""

    outcome = Outcome.BUILD_FAILED


def closest_match(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is spelled most like `name`, or None if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.65)
    return by_lower_case[close[0]] if close else None


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return the advice for an unknown name: "Did you mean …?", or a list of the choices."""
    choices = list(choices)
    if not choices:
        return "There are none to choose from."
    match = closest_match(name, choices)
    if match:
        return f'Did you mean "{match}"?'
    if len(choices) > 30:
        choices = [*choices[:30], "…"]
    return f"Choose from: {', '.join(choices)}."
