"""Go on without registry credentials when the helper that holds them is broken."""

import logging
from typing import Any

from docker.auth import AuthConfig
from docker.credentials import StoreError
from docker.errors import DockerException

log = logging.getLogger(__name__)


class OptionalCredentials(AuthConfig):
    """The user's Docker credentials. The SDK asks every helper before each build, though few builds need one."""

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        """Return the credentials for a pull, or None to pull anonymously."""
        try:
            return super().resolve_authconfig(registry)
        except (DockerException, StoreError, OSError, ValueError) as error:
            log.warning("Pulling without credentials, since Docker's credential helper failed: %s", error)
            return None

    def get_all_credentials(self) -> Any:
        """Return the credentials for a build, or only those in the config file."""
        try:
            return super().get_all_credentials()  # type: ignore[no-untyped-call]
        except (DockerException, StoreError, OSError, ValueError) as error:
            log.debug("Docker's credential helper failed: %s", error)
            return dict(self.auths)
