"""Run a command where ptrace and new namespaces are refused, as they are in many CI containers."""

import ctypes
import errno
import os
import platform
import struct
import sys

PTRACE_AND_UNSHARE = {"x86_64": (101, 272), "aarch64": (117, 97)}
_LOAD_NUMBER, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_REFUSE, _ALLOW = 0x50000 | errno.EPERM, 0x7FFF0000
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2

if __name__ == "__main__":
    program = [(_LOAD_NUMBER, 0, 0, 0)]
    for call in PTRACE_AND_UNSHARE[platform.machine()]:
        program += [(_JUMP_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, _REFUSE)]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    prctl = ctypes.CDLL(None).prctl
    assert not prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_long, (1, 0, 0, 0)))
    assert not prctl(_SET_SECCOMP, ctypes.c_long(_FILTER), struct.pack("HP", len(program), ctypes.addressof(code)))
    os.execvp(sys.argv[1], sys.argv[1:])
