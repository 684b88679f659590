"""Get a shared library from this machine's distribution, without installing it and without root."""

import platform
import re
import shutil
import tempfile
from pathlib import Path

from envdoctor.errors import Unavailable
from envdoctor.evidence.missing_libraries import PACKAGES
from envdoctor.packages.apt.contents import LibraryIndex
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.util.programs import read_own_variables, run_program

_SECONDS = 300


def unpack_library(library: str, scratch: Path, resolutions: ResolutionCache) -> tuple[str, str]:
    """Return the package that has a library, and a folder with its libraries and those of what it would install.

    A name with no version, such as libz.so, stands for any. Raise Unavailable if that cannot be done.
    """
    if not shutil.which("apt-get"):
        raise Unavailable("only Debian's and Ubuntu's packages can be fetched")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    package = _find_package(library, folder, resolutions)
    # The machine's own lists may be missing or old.
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]
    apt += ["-o", "Debug::NoLocking=1", "-o", "APT::Sandbox::User=", "-o", "Acquire::Languages=none"]
    _run([*apt, "update"], folder, may_fail=True)
    plan = _run([*apt, "install", "--simulate", "--no-install-recommends", package], folder)
    _run([*apt, "download", *dict.fromkeys([package, *re.findall(r"(?m)^Inst (\S+) \(", plan)])], folder)
    for archive in folder.glob("*.deb"):
        _run(["dpkg-deb", "--extract", archive.name, "root"], folder)
    (folder / "lib").mkdir()
    for path in (folder / "root").glob("**/lib/*-linux-*/lib*.so*"):
        if path.is_file():
            shutil.copy(path, folder / "lib")
    # ctypes asks the linker for a library by the name that a development package adds.
    for path in sorted((folder / "lib").glob(f"{library}.*"))[:1] if library.endswith(".so") else ():
        shutil.copy(path, folder / "lib" / library)
    return package, str(folder / "lib")


def _find_package(library: str, folder: Path, resolutions: ResolutionCache) -> str:
    if library in PACKAGES:
        return PACKAGES[library][0]
    release = platform.freedesktop_os_release()
    system = "Debian" if release["ID"] == "debian" else "Ubuntu"
    codename = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "")
    architecture, index = _run(["dpkg", "--print-architecture"], folder).strip(), LibraryIndex(resolutions)
    names = index.list_versions(library, system, codename, architecture) if library.endswith(".so") else []
    packages = index.find_packages([*names, library][0], system, codename, architecture)
    if not packages:
        raise Unavailable(f"no package of {system} {codename} is known to have it")
    return packages[0]


def _run(command: list[str], folder: Path, *, may_fail: bool = False) -> str:
    variables = read_own_variables() | {"LC_ALL": "C"}
    done = run_program(command, _SECONDS, "Check this machine's apt sources.", cwd=folder, env=variables)
    if done.returncode and not may_fail:
        raise Unavailable(f"{command[0]} failed: {done.stderr.strip()[-200:]}")
    return done.stdout
