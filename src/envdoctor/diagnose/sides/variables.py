"""Choose the environment variables that can be compared and shown, and keep secrets out of them."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from envdoctor.util.secret_values import could_be_secret, looks_random

# They describe a login, a shell or an activated environment, and mean nothing on another machine.
_SESSION_NAME = re.compile(
    r"_|PATH|HOME|PWD|OLDPWD|SHLVL|SHELL|USER|LOGNAME|MAIL|HOSTNAME|TMPDIR|PS\d|PROMPT_COMMAND|LS_COLORS|LESS\w*"
    r"|BASH_\S*|VIRTUAL_ENV\w*|TMUX\w*|WINDOWID|TERM_\w+|MOTD_SHOWN"
    r"|(?:_?CONDA|_CE|_?MAMBA|SSH|XDG|DBUS|GNOME|VSCODE|ENVDOCTOR|DOCKER|SUDO|PIP|UV)_\w+|__\w+"
)


def split_variables(variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that can be shown, and the names of those whose values could be secrets."""
    shown = {}
    hidden = []
    for name, value in sorted(variables.items()):
        if _SESSION_NAME.fullmatch(name) or not is_plain_name(name):
            continue
        if could_be_secret(name, value):
            hidden.append(name)
        else:
            shown[name] = value
    return shown, hidden


def is_plain_name(name: str) -> bool:
    """Return whether a shell can set a variable of this name, and the name holds no token."""
    return name.isascii() and name.isidentifier() and not looks_random(name)


def clean_url(url: str) -> str | None:
    """Return a package's URL without its login and query, or None if its path could hold a token."""
    parts = urlsplit(url)
    folders = parts.path.partition("@")[0].rpartition("/")[0]
    if looks_random(folders):
        return None
    host = parts.netloc if parts.netloc.startswith("git@") else parts.netloc.rpartition("@")[2]
    subdirectory = re.search(r"subdirectory=[\w./-]+", parts.fragment)
    return f"{parts.scheme}://{host}{parts.path}" + (f"#{subdirectory[0]}" if subdirectory else "")
