"""Put a time limit on a call that has none of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def call_with_timeout(function: Callable[[], T], seconds: float) -> T:
    """Return the function's result, or raise TimeoutError. Unlike an executor's, the thread does not delay the exit."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future.result(min(seconds, threading.TIMEOUT_MAX))
