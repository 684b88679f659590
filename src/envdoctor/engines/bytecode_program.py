"""Compile the modules in site-packages that have no bytecode, with a cache for each package.

This file is run by an environment's own Python, which may be as old as 3.6.
"""

import hashlib
import marshal
import os
import struct
import sys
import sysconfig
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path

# A .pyc file has this, then its source's time and size, then the code (PEP 552).
_START = MAGIC_NUMBER + (b"\0\0\0\0" if sys.version_info[:2] > (3, 6) else b"")
_MIN_FILES_IN_PARALLEL = 40


def compile_site_packages(cache: str) -> None:
    """Write the missing bytecode. A package with the same sources is compiled once for each build of Python."""
    site = Path(sysconfig.get_path("purelib"))
    Path(cache).mkdir(parents=True, exist_ok=True)
    for top in site.glob("*"):
        sources = top.rglob("*.py") if top.is_dir() else [top]
        paths = sorted(path for path in sources if path.suffix == ".py" and path.is_file() and not _is_compiled(path))
        if paths:
            entry = Path(cache, _hash_sources(site, paths))
            for number, code in enumerate(_read_entry(entry) or _compile_entry(entry, paths)):
                if code:
                    _write_bytecode(paths[number], code)


def _is_compiled(path: Path) -> bool:
    try:
        with Path(cache_from_source(str(path))).open("rb") as file:
            return file.read(len(_START) + 8) == _make_header(path)
    except OSError:
        return False


def _make_header(path: Path) -> bytes:
    source = path.stat()
    return _START + struct.pack("<II", int(source.st_mtime) & 0xFFFFFFFF, source.st_size)


def _hash_sources(site: Path, paths: "list[Path]") -> str:
    digest = hashlib.sha256(sys.version.encode())
    for path in paths:
        digest.update(bytes(path)[len(bytes(site)) :] + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _read_entry(entry: Path) -> "list[bytes]":
    try:
        return list(marshal.loads(entry.read_bytes()))
    except (OSError, EOFError, ValueError):
        return []


def _compile_entry(entry: Path, paths: "list[Path]") -> "list[bytes]":
    if len(paths) < _MIN_FILES_IN_PARALLEL:
        codes = list(map(_compile, paths))
    else:
        import multiprocessing

        with multiprocessing.get_context("fork").Pool() as pool:
            codes = pool.map(_compile, paths, chunksize=8)
    partial = entry.with_suffix(f".{os.urandom(4).hex()}")
    partial.write_bytes(marshal.dumps(codes))
    partial.replace(entry)
    return codes


def _compile(path: Path) -> bytes:
    """Return a module's code, or nothing if it is not valid for this Python. An import corrects the path in it."""
    try:
        return marshal.dumps(compile(path.read_bytes(), str(path), "exec", dont_inherit=True))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return b""


def _write_bytecode(path: Path, code: bytes) -> None:
    target = Path(cache_from_source(str(path)))
    target.parent.mkdir(exist_ok=True)
    if target.exists():
        target.unlink()  # it may be a hard link into a package cache
    target.write_bytes(_make_header(path) + code)
