"""Name the package that has a missing shared library. The table holds those that small images most often lack."""

import re

# A library's name, its package in Debian 12, and its package on conda-forge.
PACKAGES = {
    "libGL.so.1": ("libgl1", "libgl"),
    "libEGL.so.1": ("libegl1", "libegl"),
    "libOpenGL.so.0": ("libopengl0", "libopengl"),
    "libglib-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgobject-2.0.so.0": ("libglib2.0-0", "libglib"),
    "libgomp.so.1": ("libgomp1", "_openmp_mutex"),
    "libgfortran.so.5": ("libgfortran5", "libgfortran5"),
    "libatomic.so.1": ("libatomic1", "libgcc"),
    "libstdc++.so.6": ("libstdc++6", "libstdcxx"),
    "libSM.so.6": ("libsm6", "xorg-libsm"),
    "libICE.so.6": ("libice6", "xorg-libice"),
    "libX11.so.6": ("libx11-6", "xorg-libx11"),
    "libXext.so.6": ("libxext6", "xorg-libxext"),
    "libXrender.so.1": ("libxrender1", "xorg-libxrender"),
    "libxcb.so.1": ("libxcb1", "libxcb"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "libfreetype6"),
    "libcairo.so.2": ("libcairo2", "cairo"),
    "libexpat.so.1": ("libexpat1", "libexpat"),
    "libnss3.so": ("libnss3", "nss"),
    "libasound.so.2": ("libasound2", "alsa-lib"),
    "libsndfile.so.1": ("libsndfile1", "libsndfile"),
    "libmagic.so.1": ("libmagic1", "libmagic"),
    "libnuma.so.1": ("libnuma1", "libnuma"),
    "libodbc.so.2": ("libodbc2", "unixodbc"),
    "libpq.so.5": ("libpq5", "libpq"),
    "libssl.so.3": ("libssl3", "openssl"),
    "libcrypto.so.3": ("libssl3", "openssl"),
    "libz.so.1": ("zlib1g", "libzlib"),
}
_MISSING = re.compile(r"(?<![\w/.+-])([\w.+-]+): cannot open shared object file: No such file")


def find_missing_library(summary: str) -> str | None:
    """Return the name of the library that a summary says is missing."""
    missing = _MISSING.search(summary)
    return missing[1] if missing else None


def describe_apt_packages(system: str, codename: str, packages: list[str]) -> str:
    """Return the hint for a library that was looked up. It names three packages at most."""
    return f"in {system} {codename} it is in {' or '.join(packages[:3])}"


def find_library_hint(summary: str) -> str | None:
    """Return the packages that have the library that a summary says is missing, if they are known."""
    library = find_missing_library(summary)
    if library not in PACKAGES:
        return None
    apt, conda = PACKAGES[library]
    return f"it is in Debian's {apt} and in conda-forge's {conda}"
