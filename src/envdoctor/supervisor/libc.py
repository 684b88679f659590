import ctypes
import os
import sys

LINUX = sys.platform == "linux"
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a C function that answers -1 and sets errno."""
    widened = [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]
    answer: int = getattr(_libc, name)(*widened)
    if answer == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return answer


def read(path: str) -> str:
    """A file under /proc or /sys, or nothing if it has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def fields(path: str) -> dict[str, str]:
    """The first two words of each line of such a file."""
    return {words[0].rstrip(":"): words[1] for line in read(path).splitlines() if len(words := line.split()) > 1}


def write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())
