"""Keep the tests of the fast tier away from engines and the network.

Only Python code in the test's own process is watched, not child processes or native libraries.
"""

import sys
from contextlib import contextmanager

import pytest

from envdoctor.engines.docker.engine import DockerEngine
from envdoctor.engines.local.engine import LocalEngine

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
# An audit hook cannot be removed, so it acts only while this holds a list.
_violations = None


@contextmanager
def guard():
    """Refuse engines and sockets other than loopback, and yield the list of what was refused."""
    global _violations
    _violations = []
    try:
        with pytest.MonkeyPatch.context() as patch:
            for engine in (DockerEngine, LocalEngine):
                patch.setattr(engine, "__init__", lambda self, *_: _refuse(f"open a {type(self).__name__}"))
            yield _violations
    finally:
        _violations = None


def _refuse(action):
    _violations.append(action)
    pytest.fail(f"A fast test must not {action}.")


def _check_socket(event, arguments):
    if _violations is None:
        return
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
        host = address[0] if isinstance(address, tuple) else address
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in _LOOPBACK:
        _refuse(f"connect to {host}")


sys.addaudithook(_check_socket)
