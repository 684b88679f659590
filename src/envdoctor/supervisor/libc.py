"""Call the C library, and read and write the kernel's files."""

import ctypes
import os
import sys

LINUX = sys.platform == "linux"
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a C function. Raise OSError if it returns -1."""
    c_arguments = [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]
    result: int = getattr(_libc, name)(*c_arguments)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def read(path: str) -> str:
    """Return the text of a file under /proc or /sys, or "" if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def read_fields(path: str) -> dict[str, str]:
    """Return the first two words of each line of a /proc file, as a name and a value."""
    fields = {}
    for line in read(path).splitlines():
        words = line.split()
        if len(words) > 1:
            fields[words[0].rstrip(":")] = words[1]
    return fields


def write(path: str, text: str) -> None:
    """Write the text in one system call, as files under /proc require."""
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())
