"""The marks of a secret, in a name or in a value."""

import re

# What an output has in place of a secret.
MASK = "****"
# Words that mean a secret even in source code, where `key` or `session` would not.
PASSWORD_WORD = (
    r"(?:pass(?:word|wd|phrase)|(?<![a-z])pass|pwd|secret|token|authorization|(?:api|access|secret|private)[-_]?key)"
)
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|PWD|CRED(?:ENTIAL)?|AUTH(?:ORIZATION)?|BEARER|COOKIE|SESSION|PRIVATE"
    r"|SIGNATURE|SALT|HOOK|LICEN[CS]E|LOGIN|(?<![A-Z])(?:PAT|PIN|PW|PSK|DSN|JWT|OTP|SAS|SIG|SK))S?(?![A-Z])",
    re.IGNORECASE,
)
# A name such as MAX_TOKENS or SESSION_ENGINE is about secrets, or about a language model's tokens, and holds none.
_ABOUT_SECRETS = re.compile(
    r"(?:^|[-_])(?:MAX|MIN|NUM|PAD|EOS|BOS|UNK)[-_]"
    r"|[-_](?:ENGINE|TYPE|BACKEND|MODE|TIMEOUT|TTL|AGE|SIZE|LENGTH|COUNT|ALGORITHM|METHOD)=?$",
    re.IGNORECASE,
)
# A long word with digits and both cases, which only a machine would choose.
TOKEN = r"(?=[A-Za-z]*\d[A-Za-z]*\d[A-Za-z]*\d)(?=[A-Z\d]*[a-z])(?=[a-z\d]*[A-Z])[A-Za-z0-9]{24,}"
_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    """Return whether the name of a variable or a parameter has a word such as KEY or TOKEN."""
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_SECRETS.search(name)


def is_switch(value: str) -> bool:
    """Return whether a value only turns something on or off."""
    return bool(_SWITCH.fullmatch(value))


def is_setting(name: str, value: str) -> bool:
    """Return whether a value is too small to be a secret: a switch, or a small number under an ordinary name."""
    return is_switch(value) or (bool(re.fullmatch(r"-?[0-9]{1,3}", value)) and not is_secret_name(name))


def looks_random(text: str) -> bool:
    """Return whether a text has a word that is very long, or that keeps changing between cases and digits."""
    for word in re.findall(r"[A-Za-z0-9]{8,}", text):
        runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", word)
        if len(word) >= 20 or len(runs) >= 4 or re.search(r"[0-9]{11}", word):
            return True
    return bool(re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-", text, re.IGNORECASE))
