"""Find the pip, conda or apt package that installed a file."""

import glob
import os
import re

from .. import libc

_DPKG = "/var/lib/dpkg"


def find_owner(path: str) -> str | None:
    """Return the name, version and kind of the package that has the file, as in "numpy 2.1.0 (pip)"."""
    if not os.path.isabs(path):
        return None
    return _find_conda_package(path) or _find_pip_package(path) or _find_apt_package(path)


def _find_conda_package(path: str) -> str | None:
    prefix = os.path.dirname(path)
    while prefix != "/" and not os.path.isdir(f"{prefix}/conda-meta"):
        prefix = os.path.dirname(prefix)
    record = _find_list(prefix, "conda-meta/*-*-*.json", f'"{os.path.relpath(path, prefix)}"')
    if not record:
        return None
    name, version, _ = os.path.basename(record).rsplit("-", 2)
    return f"{name} {version} (conda)"


def _find_pip_package(path: str) -> str | None:
    installed = re.fullmatch(r"(.*/(?:site|dist)-packages)/(.*)", path)
    record = installed and _find_list(installed[1], "*.dist-info/RECORD", f"\n{installed[2]},")
    if not record:
        return None
    name, _, version = os.path.basename(os.path.dirname(record)).removesuffix(".dist-info").rpartition("-")
    return f"{name} {version} (pip)"


def _find_apt_package(path: str) -> str | None:
    if not path.startswith(("/usr/", "/lib", "/bin/", "/sbin/", "/opt/")):
        return None
    # /lib is a link to /usr/lib, and a package may list its files under either.
    record = _find_list(_DPKG, "info/*.list", f"\n{path}\n", f"\n{path.removeprefix('/usr')}\n")
    if not record:
        return None
    name = os.path.basename(record).removesuffix(".list").partition(":")[0]
    version = re.search(rf"(?m)^Package: {re.escape(name)}\n(?:.+\n)*?Version: (.+)", libc.read(f"{_DPKG}/status"))
    return f"{name} {version[1]} (apt)" if version else None


def _find_list(folder: str, pattern: str, *entries: str) -> str | None:
    """Return the only file that matches the pattern and holds one of the entries.

    If two packages list a file, either may have written it.
    """
    found = []
    for record in glob.glob(os.path.join(glob.escape(folder), pattern)):
        text = "\n" + libc.read(record)
        if any(entry in text for entry in entries):
            found.append(record)
    return found[0] if len(found) == 1 else None
