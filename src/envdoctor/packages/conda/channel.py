"""Reach conda-forge through py-rattler, with the user's mirror and credentials."""

import atexit
import os
import re
import threading
import time
from base64 import b64encode
from collections.abc import Collection, Coroutine, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.packages import network
from envdoctor.packages.conda.settings import read_conda_settings
from envdoctor.packages.outages import classify_failure, explain_outage
from envdoctor.privacy.redaction import check_address, redact, register_private_address
from envdoctor.util.fs import content_hash

if TYPE_CHECKING:
    import rattler

T = TypeVar("T")
NAME = "conda-forge"
PUBLIC_URL = f"https://conda.anaconda.org/{NAME}"
_THREAD_EXIT_SECONDS = 0.25
_safe_to_exit_at = 0.0
_environment_lock = threading.Lock()


class Channel:
    """The connection to conda-forge."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache

    @cached_property
    def url(self) -> str:
        """The URL of the user's mirror, or else of conda-forge itself."""
        alias = os.environ.get("CONDA_CHANNEL_ALIAS")
        for settings in read_conda_settings():
            alias = alias or (settings.custom_channels or {}).get(NAME) or settings.channel_alias
        if not alias:
            return PUBLIC_URL
        url = check_address(f"{alias.rstrip('/')}/{NAME}", "the conda mirror")
        return register_private_address(url, "conda mirror")

    def open_client(self) -> "rattler.Client":
        """Return an HTTP client. It sends requests for conda-forge to the mirror."""
        import rattler
        from rattler.networking import AuthenticationMiddleware, MirrorMiddleware, RetryMiddleware

        parts = urlsplit(self.url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        mirror = [MirrorMiddleware({f"{PUBLIC_URL}/": [f"{address}/"]})] if address != PUBLIC_URL else []
        headers = None
        if parts.username:
            credentials = unquote(f"{parts.username}:{parts.password or ''}")
            headers = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        variables = network.client_variables()
        for name, value in variables.items():
            if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and value.startswith("socks"):
                from envdoctor.packages.conda.socks_bridge import start_bridge

                variables[name] = start_bridge(value)
        with _set_variables(variables):  # rattler takes these from nowhere else
            return rattler.Client([RetryMiddleware(2), *mirror, AuthenticationMiddleware()], headers=headers)

    @cached_property
    def gateway(self) -> "rattler.Gateway":
        """The reader of the channel's package lists, which caches them."""
        import rattler

        return rattler.Gateway(cache_dir=self._cache / "repodata" / content_hash(self.url), client=self.open_client())

    def read(
        self, work: Coroutine[Any, Any, list[T]], subdirs: "list[rattler.Subdir]", names: Collection[str]
    ) -> list[T]:
        """Run a query or a solve for the named packages. If it finds nothing, the channel must be seen to work."""
        try:
            try:
                found = self.run(work)
            except Uninstallable:
                self._check_has_packages(subdirs, names)
                raise
            if not any(found):
                self._check_has_packages(subdirs, names)
            return found
        except Unavailable:
            # rattler keeps a wrong answer, too, for as long as the server says.
            self.gateway.clear_repodata_cache(PUBLIC_URL, subdirs, clear_disk=True)
            del self.gateway  # it may still wait for a stalled request
            raise

    def _check_has_packages(self, subdirs: "list[rattler.Subdir]", names: Collection[str]) -> None:
        """Raise Unavailable if a name is not listed, and a whole package list is empty. rattler reads a 404 so."""
        listed = {}
        for subdir in subdirs:
            listed[subdir] = {name.normalized for name in self.run(self.gateway.names([PUBLIC_URL], [subdir]))}
        if set(names).difference(*listed.values()):
            for subdir, found in listed.items():
                if not found:
                    raise Unavailable(f"{NAME} lists no package at all for {subdir}, so it may be down")

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a py-rattler coroutine, and raise its failures as SetupError."""
        global _safe_to_exit_at
        import asyncio

        from rattler import exceptions as errors

        try:
            return asyncio.run(self._watch(work))
        except (errors.SolverError, errors.InvalidMatchSpecError) as error:
            raise Uninstallable(_summarize(error), redact(str(error))) from None
        except (errors.GatewayError, errors.FetchRepoDataError) as error:
            raise classify_failure(str(error), Unavailable(f"{NAME} did not answer: {_summarize(error)}")) from None
        except (errors.InstallerError, errors.IoError, errors.LinkError, errors.TransactionError) as error:
            failure = SetupError(f"conda packages could not be installed: {_summarize(error)}")
            raise classify_failure(str(error), failure) from None
        finally:
            _safe_to_exit_at = time.monotonic() + _THREAD_EXIT_SECONDS

    async def _watch(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the work until its time limit, or until the server is seen to be silent. rattler waits forever."""
        import asyncio

        task = asyncio.ensure_future(work)
        silence = network.SILENCE_SECONDS
        deadline = time.monotonic() + network.download_seconds()
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=min(left, silence))
            if task.done():
                return task.result()
            if left > 2 * silence and network.is_silent(f"{self.url}/noarch/repodata.json"):
                raise explain_outage(f"{self.url} timed out. The server or a proxy is stalled, so try again later.")
        raise network.slow_download_error(f"An answer from {NAME}")


@contextmanager
def _set_variables(variables: dict[str, str]) -> Iterator[None]:
    """Change this process's environment for the length of a `with` block."""
    with _environment_lock:
        # Python's own view, os.environ, stays as the user set it.
        for name, value in variables.items():
            os.putenv(name, value)
        try:
            yield
        finally:
            for name in variables:
                if name in os.environ:
                    os.putenv(name, os.environ[name])
                else:
                    os.unsetenv(name)


@atexit.register
def _wait_for_rattler_threads() -> None:
    """Wait for rattler's thread to leave Python, because exiting while it is there causes a segfault.

    The thread cannot be joined: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    """
    time.sleep(max(_safe_to_exit_at - time.monotonic(), 0))


def _summarize(error: BaseException) -> str:
    """Return rattler's tree of reasons as one short line."""
    text = re.sub(r"[│├└─]+|Cannot solve the request because of:", " ", str(error))
    return " ".join(re.sub(r"(\S+)( \| \S+){3,}", r"\1 | …", text).split())[:300]
