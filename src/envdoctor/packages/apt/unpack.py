"""Get a package or a shared library from this machine's distribution, without installing it and without root."""

import platform
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from envdoctor.errors import Unavailable
from envdoctor.evidence.hints import PACKAGES
from envdoctor.packages.apt.contents import LibraryIndex, find_header_packages
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.util.programs import read_own_variables, run_program

_SECONDS = 300


def unpack_library(library: str, scratch: Path, resolutions: ResolutionCache) -> tuple[str, str]:
    """Return the package that has a library, and a folder with its libraries and those of what it would install.

    A name with no version, such as libz.so, stands for any. Raise Unavailable if that cannot be done.
    """
    package = _find_package(library, resolutions)
    root, _ = unpack_package(package, scratch)
    folder = root.parent
    (folder / "lib").mkdir()
    for path in root.glob("**/lib/*-linux-*/lib*.so*"):
        if path.is_file():
            shutil.copy(path, folder / "lib")
    # ctypes asks the linker for a library by the name that a development package adds.
    for path in sorted((folder / "lib").glob(f"{library}.*"))[:1] if library.endswith(".so") else ():
        shutil.copy(path, folder / "lib" / library)
    return package, str(folder / "lib")


def unpack_package(package: str, scratch: Path) -> tuple[Path, str]:
    """Return a folder with the files of a package and of what it would install, and its version."""
    _check_has_apt()
    folder = Path(tempfile.mkdtemp(dir=scratch))
    # The machine's own lists may be missing or old.
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]
    apt += ["-o", "Debug::NoLocking=1", "-o", "APT::Sandbox::User=", "-o", "Acquire::Languages=none"]
    _run([*apt, "update"], folder, may_fail=True)
    plan = _run([*apt, "install", "--simulate", "--no-install-recommends", package], folder)
    _run([*apt, "download", *dict.fromkeys([package, *re.findall(r"(?m)^Inst (\S+) \(", plan)])], folder)
    for archive in folder.glob("*.deb"):
        _run(["dpkg-deb", "--extract", archive.name, "root"], folder)
    versions = [unquote(archive.name.split("_")[1]) for archive in folder.glob(f"{package}_*.deb")]
    return folder / "root", "".join(versions[:1])


def find_header_package(header: str) -> str | None:
    """Return the package of this machine's distribution that has a C header, if it is known."""
    with suppress(Unavailable):
        return next(iter(find_header_packages(header, *_read_release())), None)
    return None


def _find_package(library: str, resolutions: ResolutionCache) -> str:
    if library in PACKAGES:
        return PACKAGES[library][0]
    release, index = _read_release(), LibraryIndex(resolutions)
    names = index.list_versions(library, *release) if library.endswith(".so") else []
    packages = index.find_packages([*names, library][0], *release)
    if not packages:
        raise Unavailable(f"no package of {release[0]} {release[1]} is known to have it")
    return packages[0]


def _read_release() -> tuple[str, str, str]:
    """Return this machine's system, codename and architecture."""
    _check_has_apt()
    release = platform.freedesktop_os_release()
    codename = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "")
    return (
        "Debian" if release["ID"] == "debian" else "Ubuntu",
        codename,
        _run(["dpkg", "--print-architecture"], Path()).strip(),
    )


def _check_has_apt() -> None:
    if not shutil.which("apt-get"):
        raise Unavailable("only Debian's and Ubuntu's packages can be fetched")


def _run(command: list[str], folder: Path, *, may_fail: bool = False) -> str:
    variables = read_own_variables() | {"LC_ALL": "C"}
    done = run_program(command, _SECONDS, "Check this machine's apt sources.", cwd=folder, env=variables)
    if done.returncode and not may_fail:
        raise Unavailable(f"{command[0]} failed: {done.stderr.strip()[-200:]}")
    return done.stdout
