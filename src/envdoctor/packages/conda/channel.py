"""Reach conda-forge through py-rattler, with the user's mirror and login, and turn its failures into setbacks."""

import atexit
import os
import re
import time
from base64 import b64encode
from collections.abc import Coroutine
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import yaml

from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.packages.outages import classify_failure
from envdoctor.packages.secrets import redact, register_private_address
from envdoctor.util.fs import content_hash

if TYPE_CHECKING:
    import rattler

T = TypeVar("T")
NAME = "conda-forge"
PUBLIC_URL = f"https://conda.anaconda.org/{NAME}"
_SECONDS_TO_SETTLE = 0.25
_settled_at = 0.0


class Channel:
    def __init__(self, cache: Path) -> None:
        self._cache = cache

    @cached_property
    def url(self) -> str:
        alias = os.environ.get("CONDA_CHANNEL_ALIAS")
        for file in filter(None, (os.environ.get("CONDARC"), "~/.condarc", "~/.config/conda/.condarc", "~/.mambarc")):
            if not alias and (path := Path(file).expanduser()).is_file():
                settings = yaml.safe_load(path.read_bytes()) or {}
                alias = (settings.get("custom_channels") or {}).get(NAME) or settings.get("channel_alias")
        return register_private_address(f"{alias.rstrip('/')}/{NAME}", "conda mirror") if alias else PUBLIC_URL

    @cached_property
    def client(self) -> "rattler.Client":
        import rattler
        from rattler.networking import AuthenticationMiddleware, MirrorMiddleware, RetryMiddleware

        login = urlsplit(self.url)
        address = login._replace(netloc=login.netloc.rpartition("@")[2]).geturl()
        mirror = [MirrorMiddleware({f"{PUBLIC_URL}/": [f"{address}/"]})] if address != PUBLIC_URL else []
        basic = b64encode(unquote(f"{login.username}:{login.password or ''}").encode()).decode()
        headers = {"Authorization": f"Basic {basic}"} if login.username else None
        return rattler.Client([RetryMiddleware(2), *mirror, AuthenticationMiddleware()], headers=headers)

    @cached_property
    def gateway(self) -> "rattler.Gateway":
        import rattler

        return rattler.Gateway(cache_dir=self._cache / "repodata" / content_hash(self.url), client=self.client)


def run_rattler(work: Coroutine[Any, Any, T]) -> T:
    global _settled_at
    import asyncio

    from rattler import exceptions

    try:
        return asyncio.run(work)
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise Uninstallable(_reason(str(error)), redact(str(error))) from None
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise classify_failure(str(error), Unavailable(f"{NAME} did not answer: {_reason(str(error))}")) from None
    except (exceptions.InstallerError, exceptions.IoError, exceptions.LinkError, exceptions.TransactionError) as error:
        raise classify_failure(
            str(error), SetupError(f"conda packages could not be installed: {_reason(str(error))}")
        ) from None
    finally:
        _settled_at = time.monotonic() + _SECONDS_TO_SETTLE


@atexit.register
def _let_threads_settle() -> None:
    """The thread that brought an answer is still inside Python for a moment, and an exit under it is a segfault.

    There is no way to join it: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    """
    time.sleep(max(_settled_at - time.monotonic(), 0))


def _reason(message: str) -> str:
    text = re.sub(r"[│├└─]+|Cannot solve the request because of:", " ", message)
    return " ".join(re.sub(r"(\S+)( \| \S+){3,}", r"\1 | …", text).split())[:300]
