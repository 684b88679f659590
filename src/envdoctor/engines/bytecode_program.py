"""Compile the modules in site-packages that have no bytecode, with a cache that all releases of a package share.

This file is run by an environment's own Python, which may be as old as 3.6.
"""

import fcntl
import hashlib
import marshal
import os
import struct
import sys
import sysconfig
from functools import partial
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path

# A .pyc file has this, then its source's time and size, then the code (PEP 552).
_START = MAGIC_NUMBER + (b"\0\0\0\0" if sys.version_info[:2] > (3, 6) else b"")
_MIN_FILES_IN_PARALLEL = 40


def compile_site_packages(cache: str) -> None:
    """Write the missing bytecode. A module with the same source is compiled once for each build of Python."""
    for top in Path(sysconfig.get_path("purelib")).glob("*"):
        sources = top.rglob("*.py") if top.is_dir() else [top]
        paths = [path for path in sources if path.suffix == ".py" and path.is_file() and not _is_compiled(path)]
        if paths:
            folder = Path(cache, hashlib.sha256(sys.version.encode() + os.fsencode(top.name)).hexdigest()[:32])
            folder.mkdir(parents=True, exist_ok=True)
            _compile_package(folder, [path for path in paths if not _copy_from_cache(folder, path)])


def _is_compiled(path: Path) -> bool:
    try:
        with Path(cache_from_source(str(path))).open("rb") as file:
            return file.read(len(_START) + 8) == _make_header(path)
    except OSError:
        return False


def _make_header(path: Path) -> bytes:
    source = path.stat()
    return _START + struct.pack("<II", int(source.st_mtime) & 0xFFFFFFFF, source.st_size)


def _copy_from_cache(folder: Path, path: Path) -> bool:
    """Write a module's bytecode, and return False if the cache does not have it whole."""
    try:
        code = marshal.loads((folder / hashlib.sha256(path.read_bytes()).hexdigest()).read_bytes())
    except (OSError, EOFError, ValueError):
        return False
    _write_bytecode(path, code)
    return True


def _compile_package(folder: Path, paths: "list[Path]") -> None:
    compile_module = partial(_compile_module, folder)
    if len(paths) < _MIN_FILES_IN_PARALLEL:
        for path in paths:
            compile_module(path)
        return
    import multiprocessing

    with (folder / "lock").open("w") as lock:
        # Parallel builds often need the same modules. One compiles them on all CPUs, and the others copy them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        with multiprocessing.get_context("fork").Pool() as pool:
            pool.map(compile_module, paths, chunksize=8)


def _compile_module(folder: Path, path: Path) -> None:
    if _copy_from_cache(folder, path):
        return
    source = path.read_bytes()
    try:
        # An import corrects the path in the code.
        code = marshal.dumps(compile(source, str(path), "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        code = b""
    unfinished = folder / os.urandom(8).hex()
    unfinished.write_bytes(marshal.dumps(code))  # marshal adds the length, so a file that was cut short is noticed
    unfinished.replace(folder / hashlib.sha256(source).hexdigest())
    _write_bytecode(path, code)


def _write_bytecode(path: Path, code: bytes) -> None:
    """Write a module's .pyc file, unless it has no code since it is not valid for this Python."""
    if not code:
        return
    target = Path(cache_from_source(str(path)))
    target.parent.mkdir(exist_ok=True)
    if target.exists():
        target.unlink()  # it may be a hard link into a package cache
    target.write_bytes(_make_header(path) + code)
