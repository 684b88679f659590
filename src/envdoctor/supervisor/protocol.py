"""The messages between envdoctor and the supervisor."""

from typing import Any, TypedDict

# On a busy machine a step may get this many times its timeout.
MAX_TIMEOUTS = 3
SITE_MARK = "envdoctor reads packages in "


class Step(TypedDict, total=False):
    """One shell script. Steps run in order, and a failed step ends the request unless it is `optional`."""

    script: str
    timeout: float
    # Only a repro has this key. If it fails, its source lines are read, and at a timeout each thread's stack.
    trace: bool
    optional: bool
    # With `trace`: list the files that it tries to read or to run.
    list_opened: bool
    pattern: str | None
    progress: bool
    # Files to send back, by group: their globs, and the most bytes for the group.
    collect: dict[str, tuple[list[str], int]]
    # If pytest's tests are to be recorded: the most bytes for the record.
    record_pytest: int
    # Read the pip packages in each folder that the script prints after SITE_MARK.
    list_packages: bool


class Request(TypedDict, total=False):
    """The steps to run, and the conditions to run them in."""

    steps: list[Step]
    env: dict[str, str]
    # Where the temporary folder for HOME, TMPDIR and the working folder is made.
    scratch: str
    # Name → path, copied into the working folder.
    files: dict[str, str]
    # Path → mode and base64 content, for those of `files` that come with the request.
    inline_files: dict[str, tuple[int, str]]
    # Folders among `files`. The reply lists the files in them that the steps read.
    watch: list[str]
    # Instead of the fresh working folder.
    cwd: str
    # The folder of libdw and libstdc++, which read stacks.
    libraries: str | None
    # Path → text, for the files such as /etc/hosts that a container's engine may have left empty.
    network_files: dict[str, str]
    # The recipe's machine settings. With this key, even an empty one, the reply has the settings that were read back.
    machine: dict[str, str]
    # Variables that stay unset, even HOME and TMPDIR.
    unset: list[str]
    # In a container: keep the user's own HOME, if the user can write to it.
    own_home: bool
    # Isolation and limits for the local engine. On Docker the container provides them.
    offline: bool
    protect: list[str]
    # With `protect`: a folder of edits that the overlays show, and paths at which another folder is shown.
    layer: str
    aliases: dict[str, str]
    # Keep what is written to the overlays under `scratch`, and not in memory.
    writes_to_disk: bool
    shm: str | None
    memory: int | None


Reply = dict[str, Any]


class ClientDisconnected(Exception):
    """envdoctor has closed stdin, so nobody waits for the reply."""
