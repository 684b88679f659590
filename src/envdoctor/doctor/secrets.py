"""Apply the rule for variables to a diagnosis: only a cause, or a harmless variable, is shown with its value."""

import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.privacy.redaction import redact
from envdoctor.privacy.variables import find_secrets, may_show, register_variables, reveal_variable
from envdoctor.state import Difference

# What a difference has in place of a secret, and of a second one that differs from it.
HIDDEN, HIDDEN_OTHER = "(hidden)", "(hidden, another value)"


def register_secrets(command: str, sides: Sequence[Side]) -> None:
    """Keep the secrets in the command, and the values of variables, out of all output."""
    packages = " ".join(f"{name} {version}" for side in sides for name, version in _list_packages(side))
    register_variables(find_secrets(command), shown=packages)
    sources = [(os.environ, False), *((side.env or {}, True) for side in sides)]
    for variables, is_given in sources:
        register_variables(variables, needed=True, shown=packages, is_given=is_given)
    # What the user typed is shown anyway, now that the secrets are out of it.
    typed = redact(" ".join([command, os.getcwd(), *(side.label for side in sides)]))  # noqa: PTH109
    for variables, is_given in sources:
        register_variables(variables, shown=f"{packages} {typed}", is_given=is_given)


def reveal_causes(differences: Iterable[Difference]) -> None:
    """Show the values of the variables that are proved to be causes, unless they are secrets."""
    for difference in differences:
        for value in (difference.good, difference.bad):
            if difference.kind == "env" and value is not None:
                reveal_variable(difference.name, value)


def hide_values(difference: Difference, *, needed: bool = False) -> Difference:
    """Return a difference as it may be shown. `needed` is for a cause."""
    good, bad = difference.good, difference.bad
    if difference.kind != "env":
        return replace(difference, good=good and redact(good), bad=bad and redact(bad))
    if good is not None and not may_show(difference.name, good, needed=needed):
        good = HIDDEN
    if bad is not None and not may_show(difference.name, bad, needed=needed):
        bad = HIDDEN_OTHER if good == HIDDEN else HIDDEN
    return replace(difference, good=good, bad=bad)


def _list_packages(side: Side) -> list[tuple[str, str]]:
    packages = [*(side.pip or {}).items(), *(side.conda or {}).items(), *side.editable.items()]
    return [("python", side.python or ""), *((name, redact(version)) for name, version in packages)]
