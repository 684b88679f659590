"""The rule for URLs: only the parts that are known to be harmless may leave."""

import re

from envdoctor.privacy.words import MASK, is_secret_name, is_setting, looks_random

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
