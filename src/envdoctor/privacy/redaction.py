"""The marks of a secret, and the rule for texts: of a URL, only the parts that are known to be harmless may leave.

The secrets and private addresses that this process knows of are kept out of every text that it writes.
"""

import re
from urllib.parse import unquote, urlsplit

from envdoctor.errors import Unavailable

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
_MIN_SECRET_LENGTH = 4
# A shorter secret is hidden only as a whole word, since it could be a part of any other.
LONG_SECRET = 8
_PUBLIC_HOSTS = ("pypi.org", "conda.anaconda.org")
# The endings of names that exist only inside a network.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".corp", ".lan")
# What to hide, and what to show in its place.
_replacements: dict[str, str] = {}
_revealed: set[str] = set()
_LOGIN = re.compile(r"(?<=://)[^/\s\"'@]{1,4096}(?:@[^/\s\"'@]{1,256})?@|(?<=/t/)[\w-]{20,256}(?=/)")
_URL = re.compile(r"://(?P<host>[^/?#\s\"'`<>\\]+)(?P<path>/[^?#\s\"'`<>\\)]*)?(?P<query>[?#][^\s\"'`<>\\)]*)?")
_PARAMETER = re.compile(r"(?<=[?&#])(?P<name>[^=&#]*=)?(?P<value>[^&#]+)")
# They say what is asked for, and not who asks.
_KNOWN_PARAMETER = re.compile(
    r"branch|egg|file|filename|format|ref|rev|sha256|subdirectory|tag|v|version|limit|offset|page|sort|order|lang|region"
)
# Their paths have hashes, and never a token.
_HOSTS_WITH_HASHES = ("files.pythonhosted.org", "github.com", "raw.githubusercontent.com", "huggingface.co")
_LOOPBACK = re.compile(r"(?:localhost|127\.[\d.]+|\[::1\])(?::.*)?")
_COMMIT = re.compile(r"[0-9a-f]{40}")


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


def register_secret(secret: str | None, replacement: str = MASK) -> None:
    """Make `redact` hide a secret."""
    if secret and len(secret) >= _MIN_SECRET_LENGTH:
        _replacements.update(dict.fromkeys((secret, unquote(secret)), replacement))


def reveal(text: str) -> None:
    """Make `redact` leave a text as it is, because the answer needs it and it is no secret."""
    _revealed.add(text)


def check_address(url: str, owner: str) -> str:
    """Return a URL from the user's settings, or raise Unavailable. It may hold a password, so it is not quoted."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "file" or (parts.scheme and parts.hostname and parts.port != 0 and " #" not in url):
            return url
    except ValueError:
        pass
    raise Unavailable(
        f"The address of {owner} is not a URL such as http://HOST:PORT. "
        "Leave out quotes and comments, and escape any / ? or # in a password."
    )


def register_url(url: str) -> str:
    """Make `redact` hide the secrets of a URL wherever they appear, and return the URL."""
    parts = urlsplit(url)
    register_secret(parts.password or parts.username)  # a user name with no password is a token
    for name, value in list_unknown_parameters(url):
        register_secret(name + value, name + MASK)
        if len(value) >= LONG_SECRET:
            register_secret(value)
    return url


def register_private_address(url: str, label: str) -> str:
    """Make `redact` show a private address as `<label>`, and return the URL.

    The name of a private host, and any token in its path, must not reach a published page.
    """
    bare = remove_credentials(register_url(url)).rstrip("/")
    parts = urlsplit(bare)
    if not parts.hostname or parts.hostname in _PUBLIC_HOSTS:
        return url
    _replacements[bare] = f"<{label}>"
    if ":" in parts.netloc:
        _replacements[parts.netloc] = f"<{label}>"
    # A name such as localhost or 127.0.0.1 is not private, and appears in the output of repros.
    if "." in parts.hostname and not parts.hostname.startswith("127."):
        _replacements[parts.hostname] = f"<{label}>"
    return url


def redact(text: str) -> str:
    """Return a text as it may be shown: with clean URLs, and without the registered secrets and addresses."""
    return clean_urls(hide_registered(remove_credentials(text)))


def hide_registered(text: str) -> str:
    """Replace the registered secrets and addresses in a text."""
    found = {secret for secret in list(_replacements) if secret in text}
    if not found:
        return text
    found.update(shown for shown in list(_revealed) if shown in text)
    patterns = [
        re.escape(secret) if len(secret) >= LONG_SECRET else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        for secret in sorted(found, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda hit: hit[0] if hit[0] in _revealed else _replacements[hit[0]], text)


def is_public(url: str) -> bool:
    """Return whether anyone could use the address: it is no folder, private network, mirror or secret."""
    from ipaddress import ip_address

    bare = remove_credentials(url)
    if redact(bare) != bare or any(mark in bare for mark in ("${", "<", MASK)):
        return False
    host = urlsplit(bare).hostname or ""
    try:
        return ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_DOMAINS)


def remove_credentials(text: str) -> str:
    """Remove the logins and conda tokens of the URLs in a text. ssh needs its user `git`, which is no secret."""

    def remove(found: re.Match[str]) -> str:
        if found[0] == "git@":
            return found[0]
        return "" if found[0].endswith("@") else MASK

    return _LOGIN.sub(remove, text)


def clean_urls(text: str) -> str:
    """Return a text as it may be shown: its URLs have no login, no token in their path and no unknown parameter."""
    return _URL.sub(_clean, remove_credentials(text)) if "://" in text else text


def list_unknown_parameters(url: str) -> list[tuple[str, str]]:
    """Return the name, with its `=`, and the value of each parameter of a URL that may be a secret."""
    return [(found["name"] or "", found["value"]) for found in _PARAMETER.finditer(url) if not _is_known(found)]


def _clean(url: re.Match[str]) -> str:
    path = url["path"] or ""
    if url["host"] not in _HOSTS_WITH_HASHES:
        path = "/".join(MASK if _is_token(part) else part for part in path.split("/"))
    # A repro talks to its own server, and would do something else without these parameters.
    is_own = _LOOPBACK.fullmatch(url["host"])

    def clean_parameter(found: re.Match[str]) -> str:
        name = found["name"] or ""
        is_plain = is_own and not (is_secret_name(name) or looks_random(found["value"]))
        return found[0] if is_plain or _is_known(found) else name + MASK

    return f"://{url['host']}{path}{_PARAMETER.sub(clean_parameter, url['query'] or '')}"


def _is_token(part: str) -> bool:
    """Return whether a part of a path could be a token. A file's name and a commit are none."""
    name = part.partition("@")[0]
    return looks_random(name) and not re.search(r"\.\w{1,5}\W*$|^\$", name) and not _COMMIT.fullmatch(name)


def _is_known(parameter: re.Match[str]) -> bool:
    name, value = (parameter["name"] or "").removesuffix("="), parameter["value"]
    if value.startswith(("$", "{")):  # a variable
        return True
    if not name:  # a heading of a page
        return parameter.string[parameter.start() - 1] == "#" and not looks_random(value)
    return bool(_KNOWN_PARAMETER.fullmatch(name)) or is_setting(name, value)
