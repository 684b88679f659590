"""Solve conda-forge packages on this machine for any target, and link them into a folder."""

import os
import re
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from envdoctor.errors import Uninstallable
from envdoctor.packages.conda import compilers as conda_compilers
from envdoctor.packages.conda.channel import NAME, PUBLIC_URL, Channel
from envdoctor.packages.programs import log_operation
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.privacy.redaction import remove_credentials
from envdoctor.settings import Settings
from envdoctor.util.fs import atomic_write
from envdoctor.util.package_syntax import requirement_name
from envdoctor.util.platforms import host_architecture
from envdoctor.util.versions import parse_timestamp

if TYPE_CHECKING:
    import rattler

_RECORD_FIELDS = ("name", "version", "build_number", "subdir", "noarch", "size", "python_site_packages_path")
# After the magic number: flags, and the source's time and size (PEP 552).
_BYTECODE_HEADER = struct.Struct("<4xIII")


class CondaTarget(msgspec.Struct, frozen=True):
    """A conda platform, such as linux-64. `glibc` is None on other systems than Linux."""

    subdir: str
    glibc: str | None


def linux_target(machine: str, glibc: str) -> CondaTarget:
    """Return the target for a Linux with this architecture and glibc version."""
    return CondaTarget("linux-64" if machine == "x86_64" else f"linux-{machine}", glibc)


def host_target() -> CondaTarget:
    """Return the target for this machine."""
    if sys.platform == "darwin":
        return CondaTarget("osx-arm64" if host_architecture() == "aarch64" else "osx-64", None)
    return linux_target(host_architecture(), (os.confstr("CS_GNU_LIBC_VERSION") or "glibc 2.17").split()[-1])


class CondaPackage(msgspec.Struct, frozen=True):
    """One package of a solution. The fields are those of conda's repodata."""

    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    fn: str
    depends: tuple[str, ...] = ()
    noarch: str | None = None
    sha256: str | None = None
    size: int | None = None
    python_site_packages_path: str | None = None
    # True in the compilers' own prefix. Otherwise it is unset, so that build keys leave it out.
    apart: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def name_in_lock(self) -> str:
        """The name in a lock. A dependency of the compilers may be in both prefixes, so it gets their folder's name."""
        is_dependency = self.apart and not conda_compilers.is_toolchain(self.name)
        return f"{conda_compilers.FOLDER}/{self.name}" if is_dependency else self.name


class CondaInstaller:
    """Solves and installs conda packages, with a cache of solutions and downloads."""

    def __init__(self, settings: Settings, resolutions: ResolutionCache) -> None:
        self._cache = settings.cache / "packages" / "conda"
        self._channel = Channel(self._cache)
        self._resolutions = resolutions
        self._gateway_lock = threading.Lock()

    def solve(
        self,
        target: CondaTarget,
        specs: Sequence[str],
        *,
        python: str | None = None,
        as_of: str | None = None,
        forever: bool = False,
    ) -> list[CondaPackage]:
        """Return the packages that satisfy the specs. `as_of` does not apply to the version of Python."""
        key = ("conda", remove_credentials(self._channel.url), target, specs, python, as_of)
        return self._resolutions.get_or_compute(
            key, list[CondaPackage], lambda: self._solve(target, specs, python, as_of), forever=forever
        )

    def list_versions(self, target: CondaTarget, name: str) -> list[str]:
        """Return every version of a package for a target."""
        log_operation(f"Requesting: {self._channel.url} (versions of {name})")
        with self._gateway_lock:
            query = self._channel.gateway.query([PUBLIC_URL], _subdirs(target), [name], recursive=False)
            found = self._channel.read(query, _subdirs(target), [name])
        return sorted({str(record.version) for records in found for record in records})

    def link(
        self,
        packages: Sequence[CondaPackage],
        target: CondaTarget,
        folder: Path,
        *,
        runs_at: str | None = None,
        copy: bool = False,
    ) -> None:
        """Install packages into `folder`, for use at the path `runs_at`.

        Files are hard links into the package cache unless `copy`. The caller runs the post-link scripts.
        """
        self._install([package for package in packages if not package.apart], target, folder, runs_at, copy)
        _revalidate_bytecode(folder)
        compilers = [package for package in packages if package.apart]
        if compilers:
            inner = conda_compilers.FOLDER
            self._install(compilers, target, folder / inner, runs_at and f"{runs_at}/{inner}", copy)
            atomic_write(folder / "etc/conda/activate.d" / f"{inner}.sh", conda_compilers.ACTIVATION)

    def _install(
        self, packages: list[CondaPackage], target: CondaTarget, folder: Path, runs_at: str | None, copy: bool
    ) -> None:
        import rattler

        installation = rattler.install(
            list(map(_to_rattler_record, packages)),
            folder,
            cache_dir=self._cache / "pkgs",
            platform=rattler.Subdir(target.subdir),
            execute_link_scripts=False,
            show_progress=False,
            client=self._channel.open_client(),
            alternative_target_prefix=runs_at,
            config=rattler.Config.from_toml(f"allow-hard-links = {str(not copy).lower()}"),
        )
        self._channel.run(installation)

    def _solve(
        self, target: CondaTarget, specs: Sequence[str], python: str | None, as_of: str | None
    ) -> list[CondaPackage]:
        """Solve for one prefix. If that fails, try with the compilers in a prefix of their own."""
        # In conda's own syntax `name 12.4` is exact, and only `name=12.4` is the newest 12.4.x.
        wanted = [re.sub(r"^([\w.-]+) +([\d.]+)$", r"\1=\2", spec.removeprefix(f"{NAME}::")) for spec in specs]
        try:
            return self._solve_prefix(target, wanted, python, as_of)
        except Uninstallable:
            compilers = list(filter(conda_compilers.is_toolchain, wanted))
            if not (python and compilers):
                raise
        # If either half still has a conflict, that is the one to report.
        outer = self._solve_prefix(target, [spec for spec in wanted if spec not in compilers], python, as_of)
        inner = self._solve_prefix(target, compilers, None, as_of)
        return outer + [msgspec.structs.replace(package, apart=True) for package in inner]

    def _solve_prefix(
        self, target: CondaTarget, wanted: list[str], python: str | None, as_of: str | None
    ) -> list[CondaPackage]:
        interpreter = []
        if python is not None:
            interpreter.append("python" if python == "latest" else f"python={python}")
        date_limit: dict[str, Any] = {}
        if as_of and wanted:
            date_limit = {"exclude_newer": parse_timestamp(as_of), "timestamp_policy": "allow-missing"}
        records = None
        if date_limit and interpreter:
            # Old packages know today's compiler runtime by these names.
            runtime = ["libgcc-ng", "libstdcxx-ng"] if target.glibc else []
            today = self._run_solver(target, interpreter + runtime)
            for record in today:
                record.timestamp = record.indexed_timestamp = None
            pinned = [record for record in today if record.name.normalized == "python"]
            # Prefer today's build of Python. If it conflicts with that day's libraries, use that day's build.
            with suppress(Uninstallable):
                records = self._run_solver(
                    target, interpreter + wanted, pinned_packages=pinned, additional_packages=today, **date_limit
                )
        records = records or self._run_solver(target, interpreter + wanted, **date_limit)
        packages = [msgspec.json.decode(record.to_json(), type=CondaPackage) for record in records]
        return sorted(packages, key=lambda package: package.name)

    def _run_solver(self, target: CondaTarget, specs: list[str], **options: Any) -> "list[rattler.RepoDataRecord]":
        import rattler

        async def solve() -> "list[rattler.RepoDataRecord]":
            # Given text, rattler is stricter than conda, and refuses `name=version=build`.
            parsed = [rattler.MatchSpec(spec, strict=False) for spec in specs]
            system: dict[str, Any] = {"platforms": _subdirs(target), "virtual_packages": _virtual_packages(target)}
            return await rattler.solve([PUBLIC_URL], parsed, gateway=self._channel.gateway, **system, **options)

        log_operation(f"Requesting: {self._channel.url} (solving {', '.join(specs)})")
        with self._gateway_lock:
            return self._channel.read(solve(), _subdirs(target), list(map(requirement_name, specs)))


def _to_rattler_record(package: CondaPackage) -> "rattler.RepoDataRecord":
    import rattler

    record = rattler.PackageRecord(
        build=rattler.BuildString(package.build),
        depends=list(package.depends),
        sha256=bytes.fromhex(package.sha256) if package.sha256 else None,
        **{name: getattr(package, name) for name in _RECORD_FIELDS},
    )
    # The record is written into the prefix, so it names no mirror and no credentials; the client adds those.
    return rattler.RepoDataRecord(record, package.fn, f"{PUBLIC_URL}/{package.subdir}/{package.fn}", PUBLIC_URL)


def _subdirs(target: CondaTarget) -> "list[rattler.Subdir]":
    import rattler

    return [rattler.Subdir(target.subdir), rattler.Subdir("noarch")]


def _virtual_packages(target: CondaTarget) -> list[Any]:
    """Return what the solver may assume of the target's system."""
    from rattler import BuildString, GenericVirtualPackage, PackageName, Version, VirtualPackage

    if target.glibc is None:
        return VirtualPackage.detect()
    versions = {"__unix": "0", "__linux": "5.10", "__glibc": target.glibc}
    return [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in versions.items()
    ]


def _revalidate_bytecode(prefix: Path) -> None:
    """Set each source file in a prefix back to the time that its bytecode records, where they differ by rounding.

    Packing rounds a source's time up where Python had rounded it down, so about half the standard library looks stale.
    Python would compile it again at the first import, but no attempt can keep what it writes.
    """
    for library in prefix.glob("lib/python3.*"):
        if library.is_symlink():
            continue
        for compiled in library.rglob("__pycache__/*.pyc"):
            with suppress(OSError, struct.error):
                _fix_source_time(compiled, compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py")


def _fix_source_time(compiled: Path, source: Path) -> None:
    with compiled.open("rb", buffering=0) as file:
        flags, written, size = _BYTECODE_HEADER.unpack(file.read(_BYTECODE_HEADER.size))
    status = source.stat()
    if not flags and (int(status.st_mtime), status.st_size) == (written + 1, size):
        os.utime(source, (status.st_atime, written))
