"""Guess whether the value of a variable is a secret. In doubt, it is one."""

import re

# A shorter value is not removed from logs, because ordinary words would go with it.
MIN_SECRET_LENGTH = 8
_SECRET_WORD = re.compile(
    r"KEY|TOKEN|SECRET|PASS|PWD|CRED|AUTH|BEARER|COOKIE|SESSION|PRIVATE|SIGN(?!AL)|SALT|HOOK|LICEN[CS]E|LOGIN"
    r"|(?<![A-Z])(?:PAT|PIN|PW|PSK|DSN|JWT|OTP|SAS|SIG|SK)(?![A-Z])",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off", re.IGNORECASE)
_PLAIN_TEXT = re.compile(r"[\w.,:;=/+ -]{0,500}", re.ASCII)


def could_be_secret(name: str, value: str) -> bool:
    """Return whether a variable could be a secret. Only switches, paths and plain words are not."""
    if _SWITCH.fullmatch(value):
        return False
    if _SECRET_WORD.search(f"{name} {value}") or not _PLAIN_TEXT.fullmatch(value):
        return True
    # user:password has no other mark.
    is_login = not name.startswith("PYTHON") and re.fullmatch(r"[a-z]\w*:\w*[a-z]\w*", value, re.IGNORECASE)
    return bool(is_login) or looks_random(value)


def looks_random(text: str) -> bool:
    """Return whether a text has a word that is very long, or that keeps changing between cases and digits."""
    for word in re.findall(r"[A-Za-z0-9]{8,}", text):
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", word)
        if len(word) >= 20 or len(runs) >= 4 or re.search(r"[0-9]{11}", word):
            return True
    return bool(re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-", text, re.IGNORECASE))
