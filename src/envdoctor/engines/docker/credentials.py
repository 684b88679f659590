"""Read the logins that `docker login` saved. A credential helper may be missing, broken, or wait for ever."""

import shutil
from typing import Any

from docker.auth import load_config
from docker.errors import DockerException
from docker.utils.config import find_config_file

from envdoctor.packages.time_limits import call_with_limit

# Long enough to unlock a keychain.
_HELPER_SECONDS = 30


class HelperError(Exception):
    """A credential helper gave no answer. The message has the cause and the remedy."""


def read_login(registry: str, seconds: float = _HELPER_SECONDS) -> dict[str, Any]:
    """Return the saved login for a registry, which is empty if there is none. Raise HelperError."""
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
