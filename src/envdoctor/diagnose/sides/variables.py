"""Choose the environment variables that can be compared, and keep secrets out of them."""

import re
from collections.abc import Mapping

from envdoctor.privacy.variables import may_show
from envdoctor.privacy.words import looks_random

# They describe a login, a shell or an activated environment, and mean nothing on another machine.
_SESSION_NAME = re.compile(
    r"_|PATH|HOME|PWD|OLDPWD|SHLVL|SHELL|USER|LOGNAME|MAIL|HOSTNAME|TMPDIR|PS\d|PROMPT_COMMAND|LS_COLORS|LESS\w*"
    r"|BASH_\S*|VIRTUAL_ENV\w*|TMUX\w*|WINDOWID|TERM_\w+|MOTD_SHOWN"
    r"|(?:_?CONDA|_CE|_?MAMBA|SSH|XDG|DBUS|GNOME|VSCODE|ENVDOCTOR|DOCKER|SUDO|PIP|UV)_\w+|__\w+"
)
_PLAIN_TEXT = re.compile(r"[\w.,:;=/+ -]{0,500}", re.ASCII)


def split_variables(variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that trials may get, and the names of those whose values could be secrets."""
    plain = {}
    hidden = []
    for name, value in sorted(variables.items()):
        if _SESSION_NAME.fullmatch(name) or not is_plain_name(name):
            continue
        if _PLAIN_TEXT.fullmatch(value) and may_show(name, value, needed=True):
            plain[name] = value
        else:
            hidden.append(name)
    return plain, hidden


def is_plain_name(name: str) -> bool:
    """Return whether a shell can set a variable of this name, and the name holds no token."""
    return name.isascii() and name.isidentifier() and not looks_random(name)
