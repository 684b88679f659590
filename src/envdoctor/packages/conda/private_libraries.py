"""Hide the libraries and headers that came with Python, and put its other programs after the system's.

conda-forge's Python makes the loader search its own lib folder first, for every wheel too. Taking that folder off
the search path is not enough: a process loads one library of each name, so Python's ssl module would get the system's
older OpenSSL whenever a wheel had loaded it first. So Python's libraries get names that nothing else asks for.

This file imports only the standard library, since an exported Dockerfile runs a copy of it.
"""

import json
import re
import sys
from pathlib import Path

# As long as "lib", so that a name can be replaced inside a compiled file.
_PRIVATE = "py_"
# This folder is last on PATH. It is beside bin, since programs find their libraries in ../lib.
_FALLBACK = "fallback-bin"


def hide(prefix: Path) -> None:
    """Change a prefix that holds only Python and its dependencies."""
    _stop_shadowing(prefix)
    library_folder = prefix / "lib"
    names = {path.name for path in library_folder.glob("lib*.so*") if not path.name.startswith("libpython")}
    if any(name.startswith("libicu") for name in names):
        # This build of sqlite loads the C++ runtime, and two of those in one process can crash.
        names = {name for name in names if not name.startswith(("libstdc++", "libgcc_s"))}
    for name in names:
        path, renamed = library_folder / name, library_folder / _make_private(name)
        if path.is_symlink() and str(path.readlink()) in names:
            renamed.symlink_to(_make_private(str(path.readlink())))
            path.unlink()
        else:
            path.rename(renamed)
    for path in [*(prefix / "bin").iterdir(), *(prefix / _FALLBACK).iterdir(), *library_folder.rglob("*.so*")]:
        if path.is_file() and not path.is_symlink():
            _rename_inside(path, names)


def _stop_shadowing(prefix: Path) -> None:
    """Move or remove what would shadow the system's openssl, xz or zlib.h. Python's build settings need its linker."""
    (prefix / _FALLBACK).mkdir()
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        if package.get("noarch") or re.match(r"(lib)?python|ld_impl|pip$|setuptools|wheel", package["name"]):
            continue
        for name in package["files"]:
            path = prefix / name
            # A script such as ncursesw6-config would point a build at the hidden libraries.
            if re.match(r"bin/.*-config$|include/|lib/[^/]*\.a$", name):
                path.unlink(missing_ok=True)
            elif re.match(r"bin/[^.]", name) and (path.is_symlink() or path.exists()):
                path.rename(prefix / _FALLBACK / path.name)


def _make_private(name: str) -> str:
    return _PRIVATE + name.removeprefix("lib")


def _rename_inside(path: Path, names: set[str]) -> None:
    """Replace the names wherever a compiled file has one as a whole string."""

    def rename(match: re.Match[bytes]) -> bytes:
        name = match[1].decode()
        return b"\0" + _make_private(name).encode() if name in names else match[0]

    content = path.read_bytes()
    renamed = re.sub(rb"\0(lib[\w+.-]+)(?=\0)", rename, content)
    if renamed != content:
        mode = path.stat().st_mode
        path.unlink()  # it may be a hard link into the package cache
        path.write_bytes(renamed)
        path.chmod(mode)


if __name__ == "__main__":
    hide(Path(sys.argv[1]))
