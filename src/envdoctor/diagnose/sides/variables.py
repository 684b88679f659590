"""Choose the environment variables that can be compared and shown, and keep secrets out of them."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

# They describe a login, a shell or an activated environment, and mean nothing on another machine.
_SESSION_NAME = re.compile(
    r"_|PATH|HOME|PWD|OLDPWD|SHLVL|SHELL|USER|LOGNAME|MAIL|HOSTNAME|TMPDIR|PS\d|PROMPT_COMMAND|LS_COLORS|LESS\w*"
    r"|BASH_\S*|VIRTUAL_ENV\w*|TMUX\w*|WINDOWID|TERM_\w+|MOTD_SHOWN"
    r"|(?:_?CONDA|_CE|_?MAMBA|SSH|XDG|DBUS|GNOME|VSCODE|ENVDOCTOR|DOCKER|SUDO|PIP|UV)_\w+|__\w+"
)
_SECRET_WORD = re.compile(
    r"KEY|TOKEN|SECRET|PASS|PWD|CRED|AUTH|BEARER|COOKIE|SESSION|PRIVATE|SIGN(?!AL)|SALT|HOOK|LICEN[CS]E|LOGIN"
    r"|(?<![A-Z])(?:PAT|PIN|PW|PSK|DSN|JWT|OTP|SAS|SIG|SK)(?![A-Z])",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off", re.IGNORECASE)
_PLAIN_TEXT = re.compile(r"[\w.,:;=/+ -]{0,500}", re.ASCII)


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
    return name.isascii() and name.isidentifier() and not _looks_random(name)


def could_be_secret(name: str, value: str) -> bool:
    """Return whether a variable could be a secret. Only switches, paths and plain words are not."""
    if _SWITCH.fullmatch(value):
        return False
    if _SECRET_WORD.search(f"{name} {value}") or not _PLAIN_TEXT.fullmatch(value):
        return True
    # user:password has no other mark.
    is_login = not name.startswith("PYTHON") and re.fullmatch(r"[a-z]\w*:\w*[a-z]\w*", value, re.IGNORECASE)
    return bool(is_login) or _looks_random(value)


def clean_url(url: str) -> str | None:
    """Return a package's URL without its login and query, or None if its path could hold a token."""
    parts = urlsplit(url)
    folders = parts.path.partition("@")[0].rpartition("/")[0]
    if _looks_random(folders):
        return None
    host = parts.netloc if parts.netloc.startswith("git@") else parts.netloc.rpartition("@")[2]
    subdirectory = re.search(r"subdirectory=[\w./-]+", parts.fragment)
    return f"{parts.scheme}://{host}{parts.path}" + (f"#{subdirectory[0]}" if subdirectory else "")


def _looks_random(text: str) -> bool:
    """Return whether a text has a word that is very long, or that keeps changing between cases and digits."""
    for word in re.findall(r"[A-Za-z0-9]{8,}", text):
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", word)
        if len(word) >= 20 or len(runs) >= 4 or re.search(r"[0-9]{11}", word):
            return True
    return bool(re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-", text, re.IGNORECASE))
