"""Limit how long a call to a server may take."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from envdoctor.errors import Unavailable
from envdoctor.privacy.redaction import redact
from envdoctor.util.clock import format_duration

T = TypeVar("T")
# How long a server may say nothing.
SILENCE_SECONDS = 60
_setup_timeout = ContextVar("setup_timeout", default=3600.0)


@contextmanager
def limit_downloads(setup_timeout: float) -> Iterator[None]:
    """Give each download that this thread makes in a `with` block a recipe's time limit."""
    token = _setup_timeout.set(setup_timeout)
    try:
        yield
    finally:
        _setup_timeout.reset(token)


def download_seconds() -> float:
    """Return how long one download may take."""
    return _setup_timeout.get()


def slow_download_error(what: str) -> Unavailable:
    """Return the error for a download that reached its limit."""
    limit = format_duration(download_seconds())
    advice = "The server or a proxy is stalled or slow. If it is only slow, raise setup_timeout."
    return Unavailable(redact(f"{what} did not arrive within setup_timeout ({limit}). {advice}"))


def call_with_limit(work: Callable[[], T], seconds: float) -> T:
    """Return what `work` returns, or raise TimeoutError and leave it behind.

    A socket's own timeout restarts with every byte, so the work runs in a thread that we can stop waiting for.
    """
    from concurrent.futures import Future

    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(max(seconds, 0))
