"""Pull an image with the saved login, within a time limit. If that fails, name the cause and the remedy."""

import logging
import re
import shutil
from typing import Any

import docker
from docker.auth import load_config, split_repo_name
from docker.errors import DockerException
from docker.utils.config import find_config_file

from envdoctor.engines.docker.client import MAX_TIMEOUT, SHORT_TIMEOUT, Client
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.packages.network import call_with_limit
from envdoctor.privacy.redaction import redact

# Long enough to unlock a keychain.
_HELPER_SECONDS = 30
log = logging.getLogger(__name__)

# Docker's classic image store, its containerd store and Podman each have their own words.
_NO_SUCH_IMAGE = re.compile(r"manifest unknown|name unknown|failed to resolve reference .*: not found$")
_NO_SUCH_PLATFORM = re.compile(
    r"no matching manifest|no match for platform|no image found in (manifest list|image index)"
)
_NEEDS_LOGIN = re.compile(
    r"(?i)unauthorized|authentication required|no basic auth|access denied|denied:|incorrect username|403 Forbidden"
)
_REMEDIES = {
    r"(?i)toomanyrequests|429 Too Many|rate limit": "the registry limits pulls; wait, or run `{login}`",
    r"x509: certificate signed by unknown": (
        "the engine does not trust the registry's certificate; save its CA as /etc/docker/certs.d/{registry}/ca.crt"
    ),
    r"HTTP response to HTTPS client": (
        "the registry has no TLS; add {registry} to Docker's insecure-registries, or run `podman pull` first"
    ),
    r"dial tcp|proxyconnect|connection refused|no such host|(?i:timeout)|deadline exceeded": (
        "the engine cannot reach the registry; check its network and its own proxy settings"
    ),
}


class HelperError(Exception):
    """A credential helper gave no answer. The message has the cause and the remedy."""


def read_login(registry: str, seconds: float = _HELPER_SECONDS) -> dict[str, Any]:
    """Return the login that `docker login` saved, which is empty if there is none. Raise HelperError."""
    config = load_config()
    helper = config.get_credential_store(registry)
    program = f"docker-credential-{helper}"
    if helper and not shutil.which(program):
        problem = "is not on PATH"
    else:
        try:
            return dict(call_with_limit(lambda: config.resolve_authconfig(registry), seconds) or {})
        except TimeoutError:
            problem = f"did not answer within {seconds:g} s"
        except (DockerException, OSError, ValueError, KeyError, TypeError):
            problem = "failed"
    raise HelperError(f"the credential helper {program} {problem}; repair it, or remove it from {find_config_file()!s}")


def list_helper_errors(seconds: float) -> list[str]:
    """Return the error of each configured credential helper that does not work."""
    registries = {helper: registry for registry, helper in load_config().cred_helpers.items()}
    errors = []
    for registry in ("docker.io", *registries.values()):
        try:
            read_login(registry, seconds)
        except HelperError as error:
            errors.append(str(error))
    return list(dict.fromkeys(errors))


def shorten_name(name: str) -> str:
    """Return an image's name without the default registry."""
    return name.removeprefix("docker.io/").removeprefix("library/")


def qualify_name(name: str) -> str:
    """Add the default registry and tag. Podman guesses no registry, and a pull with no tag fetches every tag."""
    first, slash, _ = name.partition("/")
    if not slash:
        name = f"docker.io/library/{name}"
    elif "." not in first and ":" not in first and first != "localhost":
        name = f"docker.io/{name}"
    return name if re.search(r"[:@][^/]*$", name) else f"{name}:latest"


def read_error(event: dict[str, Any]) -> str:
    """Return the error in an event of a pull or a build, if any. Docker has deprecated the key `error`."""
    return str(event.get("error") or event.get("errorDetail", {}).get("message") or "")


def pull_image(client: Client, name: str, platform: str, seconds: float, role: str = "base") -> None:
    """Pull an image by its qualified name, or raise SetupError. `role` is what the error calls it."""
    try:
        error = call_with_limit(lambda: _pull(client, name, platform, seconds), min(seconds, MAX_TIMEOUT))
    except TimeoutError:
        error = Unavailable(
            "the pull did not end within setup_timeout; check that the registry answers, or raise that limit"
        )
    if error:
        raise type(error)(redact(f"{role} {shorten_name(name)} cannot be pulled: {error}"), redact(error.log))


def _pull(client: Client, name: str, platform: str, seconds: float) -> SetupError | None:
    """Pull with the saved login. A public image needs none, so go on without one that is missing or refused."""
    registry = split_repo_name(name)[0]
    login: dict[str, Any] = {}
    helper_error = None
    try:
        login = read_login(registry)
    except HelperError as error:
        log.warning("Pulling without a login: %s.", error)
        helper_error = error
    with client.api.allow(seconds + SHORT_TIMEOUT):
        reason = _request_pull(client, name, platform, login)
        if login and _NEEDS_LOGIN.search(reason) and not _request_pull(client, name, platform, {}):
            return None
    return _explain_failure(reason, registry, platform, bool(login), helper_error) if reason else None


def _explain_failure(
    reason: str, registry: str, platform: str, has_login: bool, helper_error: HelperError | None
) -> SetupError:
    if _NO_SUCH_PLATFORM.search(reason):
        return Uninstallable(f"it has no image for {platform}; set platform to one that it has", reason)
    if _NO_SUCH_IMAGE.search(reason):
        return Uninstallable(f"{registry} has no such image; check the name and the tag", reason)
    command = f"docker login {registry}".removesuffix(" docker.io")
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, reason):
            return Unavailable(f"{remedy.format(registry=registry, login=command)} ({reason})", reason)
    if not _NEEDS_LOGIN.search(reason):
        return Unavailable(reason)
    # A registry gives a stranger the same answer for a private image and for one that does not exist.
    if helper_error:
        return Unavailable(f"the name is wrong or it needs a login, and {helper_error}", reason)
    if has_login:
        return Unavailable(f"{registry} refused it with the saved login; check the name, or run `{command}`", reason)
    return Unavailable(f"{registry} refused it without a login; check the name, or run `{command}`", reason)


def _request_pull(client: Client, name: str, platform: str, login: dict[str, Any]) -> str:
    """Return the engine's error message, which is empty if the pull succeeded."""
    try:
        for event in client.api.pull(name, platform=platform, auth_config=login, stream=True, decode=True):
            if read_error(event):
                return read_error(event)
    except docker.errors.APIError as error:
        return str(error.explanation or error)
    except docker.errors.InvalidRepository as error:
        return str(error)
    return ""
