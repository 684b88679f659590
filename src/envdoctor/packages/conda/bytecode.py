"""Make the bytecode that conda packages ship valid again.

Packing rounds a source's time up where Python had rounded it down, so about half the standard library looks stale.
Python would compile it again at the first import, but no attempt can keep what it writes.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

# After the magic number: flags, and the source's time and size (PEP 552).
_HEADER = struct.Struct("<4xIII")


def revalidate(prefix: Path) -> None:
    """Set each source file in a prefix back to the time that its bytecode records, where they differ by rounding."""
    for library in prefix.glob("lib/python3.*"):
        if library.is_symlink():
            continue
        for compiled in library.rglob("__pycache__/*.pyc"):
            with suppress(OSError, struct.error):
                _fix_source_time(compiled, compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py")


def _fix_source_time(compiled: Path, source: Path) -> None:
    with compiled.open("rb", buffering=0) as file:
        flags, written, size = _HEADER.unpack(file.read(_HEADER.size))
    status = source.stat()
    if not flags and (int(status.st_mtime), status.st_size) == (written + 1, size):
        os.utime(source, (status.st_atime, written))
