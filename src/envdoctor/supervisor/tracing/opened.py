"""Record which files a repro tries to read or to run. A seccomp filter stops it at only those system calls."""

import ctypes
import os
import struct
from contextlib import suppress

from .. import libc

# By processor: its number in seccomp, and for each system call the positions of its path and of its flags.
_X86_64 = (0xC000003E, {2: (0, 1), 257: (1, 2), 59: (0, None)})
_AARCH64 = (0xC00000B7, {56: (1, 2), 221: (0, None)})
_ARCHITECTURE, _CALLS = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(os.uname().machine, (0, {}))
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2
_GET_SYSCALL_INFO = 0x420E
_MAX_PATH = 4096


def install_filter() -> None:
    """Make this process and its children stop for their tracer. Without one, those system calls would fail."""
    # Each instruction is a code, how many to skip if true and if false, and a value.
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
    for number, (_, flags) in _CALLS.items():
        body = [(_RETURN, 0, 0, _TRACE), (_RETURN, 0, 0, _ALLOW)]
        if flags is not None:
            body[:0] = [(_LOAD, 0, 0, 16 + 8 * flags), (_IF_ANY_BIT, 1, 0, os.O_WRONLY | os.O_DIRECTORY)]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    with suppress(OSError):
        libc.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        libc.call("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def read_path(thread: int) -> str | None:
    """Return the path of the system call at which a thread has stopped, if that is absolute and plain text."""
    info = ctypes.create_string_buffer(88)
    with suppress(OSError, KeyError, ValueError, OverflowError):
        libc.call("ptrace", _GET_SYSCALL_INFO, thread, len(info), ctypes.addressof(info))
        number, *arguments = struct.unpack_from("7Q", info, 24)
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            path = os.pread(memory.fileno(), _MAX_PATH, arguments[_CALLS[number][0]]).partition(b"\0")[0].decode()
        return os.path.normpath(path) if path.startswith("/") else None
    return None
