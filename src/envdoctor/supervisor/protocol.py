from typing import Any, TypedDict

# On a busy machine a step may get this many times its timeout.
MAX_TIMEOUTS = 3


class Step(TypedDict, total=False):
    """Shell text. The steps of a request run in order, and the first to fail ends it unless it is `optional`."""

    script: str
    timeout: float
    trace: bool
    optional: bool
    pattern: str | None
    progress: bool


class Request(TypedDict, total=False):
    steps: list[Step]
    env: dict[str, str]
    # Where the throw-away folder for HOME, TMPDIR and the working folder is made.
    scratch: str
    # Name → path, copied into the working folder.
    files: dict[str, str]
    # Path → mode and base64 content, for those of `files` that come with the request.
    enclosed: dict[str, tuple[int, str]]
    # Instead of the fresh working folder.
    cwd: str
    # The folder of libdw and libstdc++, which read stacks.
    libraries: str | None
    # For a container whose engine has left /etc/hosts empty.
    hosts: str
    # What a container would otherwise see to.
    offline: bool
    protect: list[str]
    memory: int | None


Reply = dict[str, Any]


class ClientDisconnected(Exception):
    """Nobody is waiting for the answer any more."""
