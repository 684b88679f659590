"""Make the bytecode that conda packages ship valid again.

Packing rounds a source's time up where Python had rounded it down, so about half the standard library looks stale.
Python would mend that at the first import, but no attempt can keep what it writes.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

# After the magic number: flags, and the source's time and size (PEP 552).
_HEADER = struct.Struct("<4xIII")


def revalidate(prefix: Path) -> None:
    for library in prefix.glob("lib/python3.*"):
        for compiled in () if library.is_symlink() else library.rglob("__pycache__/*.pyc"):
            with suppress(OSError, struct.error):
                _revalidate(compiled, compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py")


def _revalidate(compiled: Path, source: Path) -> None:
    with compiled.open("rb", buffering=0) as file:
        flags, written, size = _HEADER.unpack(file.read(_HEADER.size))
    found = source.stat()
    if not flags and (int(found.st_mtime), found.st_size) == (written + 1, size):
        os.utime(source, (found.st_atime, written))
