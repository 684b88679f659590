"""Compile the modules in site-packages that have no bytecode, with a cache that all releases of a package share.

This file is run by an environment's own Python, which may be as old as 3.6. It runs after every install, and handles
thousands of files, for which pathlib and importlib's cache_from_source are too slow.
"""

import fcntl
import hashlib
import marshal
import os
import struct
import sys
import sysconfig
from contextlib import suppress
from functools import partial
from importlib.util import MAGIC_NUMBER

# A .pyc file has this, then its source's time and size, then the code (PEP 552).
_START = MAGIC_NUMBER + (b"\0\0\0\0" if sys.version_info[:2] > (3, 6) else b"")
_MIN_FILES_IN_PARALLEL = 40


def compile_site_packages(cache: str) -> None:
    """Write the missing bytecode. A module with the same source is compiled once for each build of Python."""
    site = sysconfig.get_path("purelib")
    for name in os.listdir(site) if os.path.isdir(site) else ():
        top = f"{site}/{name}"
        files = [f"{folder}/{file}" for folder, _, names in os.walk(top) for file in names] or [top]
        paths = [path for path in files if path.endswith(".py") and not _is_compiled(path) and os.path.isfile(path)]
        if paths:
            folder = f"{cache}/{hashlib.sha256(sys.version.encode() + os.fsencode(name)).hexdigest()[:32]}"
            os.makedirs(folder, exist_ok=True)
            paths = [path for path in paths if not _link_from_cache(folder, path)]
            _compile_package(folder, [path for path in paths if not _copy_from_cache(folder, path)])


def _is_compiled(path: str) -> bool:
    try:
        return _read(_locate_bytecode(path), len(_START) + 8) == _make_header(path)
    except OSError:
        return False


def _locate_bytecode(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/__pycache__/{name[:-3]}.{sys.implementation.cache_tag}.pyc"


def _make_header(path: str) -> bytes:
    source = os.stat(path)
    return _START + struct.pack("<II", int(source.st_mtime) & 0xFFFFFFFF, source.st_size)


def _name_link(folder: str, path: str) -> "str | None":
    """Return the place in the cache for the .pyc file of a source that environments share as a hard link."""
    source = os.stat(path)
    name = f"{source.st_ino}-{source.st_mtime_ns}-{source.st_size}-{os.path.basename(path)}c"
    return f"{folder}/{name}" if source.st_nlink > 1 else None


def _link_from_cache(folder: str, path: str) -> bool:
    """Share a module's .pyc file as its source is shared, which is much faster than writing it."""
    link, target = _name_link(folder, path), _locate_bytecode(path)
    if not link:
        return False
    with suppress(FileExistsError):
        os.mkdir(os.path.dirname(target))
    with suppress(OSError):
        os.link(link, target)
    return _is_compiled(path)


def _copy_from_cache(folder: str, path: str) -> bool:
    """Write a module's bytecode, and return False if the cache does not have it whole."""
    try:
        code = marshal.loads(_read(f"{folder}/{hashlib.sha256(_read(path)).hexdigest()}"))
    except (OSError, EOFError, ValueError):
        return False
    _write_bytecode(folder, path, code)
    return True


def _compile_package(folder: str, paths: "list[str]") -> None:
    compile_module = partial(_compile_module, folder)
    if len(paths) < _MIN_FILES_IN_PARALLEL:
        for path in paths:
            compile_module(path)
        return
    import multiprocessing

    with open(f"{folder}/lock", "w") as lock:
        # Parallel builds often need the same modules. One compiles them on all CPUs, and the others copy them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        with multiprocessing.get_context("fork").Pool() as pool:
            pool.map(compile_module, paths, chunksize=8)


def _compile_module(folder: str, path: str) -> None:
    if _copy_from_cache(folder, path):
        return
    source = _read(path)
    try:
        # An import corrects the path in the code.
        code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        code = b""
    unfinished = f"{folder}/{os.urandom(8).hex()}"
    with open(unfinished, "wb") as file:
        file.write(marshal.dumps(code))  # marshal adds the length, so a file that was cut short is noticed
    os.replace(unfinished, f"{folder}/{hashlib.sha256(source).hexdigest()}")
    _write_bytecode(folder, path, code)


def _write_bytecode(folder: str, path: str, code: bytes) -> None:
    """Write a module's .pyc file, unless it has no code since it is not valid for this Python."""
    if not code:
        return
    link, target = _name_link(folder, path), _locate_bytecode(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(target)  # it may be a hard link into a package cache
    with open(target, "wb") as file:
        file.write(_make_header(path) + code)
    if link:
        with suppress(OSError):
            os.link(target, link)


def _read(path: str, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)
