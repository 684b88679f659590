"""Suspect the shell's variables."""

import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.privacy.variables import may_show
from envdoctor.state import Key

# Without these, a command is likelier to fail in a new way than to work.
_NEEDED = re.compile(r"LANG|LC_\w+|TERM|DISPLAY|\w*(?:CERT|CA_BUNDLE|PROXY)\w*", re.IGNORECASE)


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Unset those that the output names, then those that languages and libraries are known to read, and then all."""
    variables = {
        name: value for name, value in scene.state.select("env").items() if f"${name}" not in scene.case.command
    }
    named = [
        name for name, value in variables.items() if name in scene.log or (len(value) > 2 and value in scene.message)
    ]
    others = [name for name in variables if not _NEEDED.fullmatch(name)]
    for name in named:
        yield Suspect(f"without {name}", [_unset(name)])
    yield Suspect(
        "without the variables of languages and libraries",
        [_unset(name) for name in others if may_show(name, "a value")],
    )
    yield Suspect("without your variables", list(map(_unset, others)))


def _unset(name: str) -> Edit:
    return Edit(Key("env", name), None, f"The command fails with the variable {name}, and passes without it")
