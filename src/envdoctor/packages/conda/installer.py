"""conda-forge packages: solve on this machine for any target, and link into a folder."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from envdoctor.errors import Uninstallable
from envdoctor.packages.conda import bytecode as conda_bytecode
from envdoctor.packages.conda import compilers as conda_compilers
from envdoctor.packages.conda.channel import NAME, PUBLIC_URL, Channel, run_rattler
from envdoctor.packages.conda.target import CondaTarget
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.packages.secrets import remove_credentials
from envdoctor.settings import Settings
from envdoctor.util.versions import parse_timestamp

if TYPE_CHECKING:
    import rattler

_RECORD_FIELDS = ("name", "version", "build_number", "subdir", "noarch", "size", "python_site_packages_path")


class CondaPackage(msgspec.Struct, frozen=True):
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
    # In the compilers' own prefix. Unset, it is left out of build keys.
    apart: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def name_in_lock(self) -> str:
        """What the compilers need may be in both prefixes, at two versions."""
        beside = self.apart and not conda_compilers.is_toolchain(self.name)
        return f"{conda_compilers.FOLDER}/{self.name}" if beside else self.name


class CondaInstaller:
    def __init__(self, settings: Settings, answers: ResolutionCache) -> None:
        self._cache = settings.cache / "packages" / "conda"
        self._channel = Channel(self._cache)
        self._answers = answers
        self._solving = threading.Lock()

    def solve(
        self,
        target: CondaTarget,
        specs: Sequence[str],
        *,
        python: str | None = None,
        as_of: str | None = None,
        forever: bool = False,
    ) -> list[CondaPackage]:
        """The interpreter does not move with `as_of`."""
        question = ("conda", remove_credentials(self._channel.url), target, specs, python, as_of)
        return self._answers.get_or_compute(
            question, list[CondaPackage], lambda: self._solve(target, specs, python, as_of), forever=forever
        )

    def list_versions(self, target: CondaTarget, name: str) -> list[str]:
        with self._solving:
            found = run_rattler(self._channel.gateway.query([PUBLIC_URL], _subdirs(target), [name], recursive=False))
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
        """Files are hard links into the package cache unless `copy`. Post-link scripts are left to the caller."""
        self._install([package for package in packages if not package.apart], target, folder, runs_at, copy)
        conda_bytecode.revalidate(folder)
        if compilers := [package for package in packages if package.apart]:
            inner = conda_compilers.FOLDER
            self._install(compilers, target, folder / inner, runs_at and f"{runs_at}/{inner}", copy)
            conda_compilers.activate_with(folder)

    def _install(
        self, packages: list[CondaPackage], target: CondaTarget, folder: Path, runs_at: str | None, copy: bool
    ) -> None:
        import rattler

        installing = rattler.install(
            list(map(_record, packages)),
            folder,
            cache_dir=self._cache / "pkgs",
            platform=rattler.Subdir(target.subdir),
            execute_link_scripts=False,
            show_progress=False,
            client=self._channel.client,
            alternative_target_prefix=runs_at,
            config=rattler.Config.from_toml(f"allow-hard-links = {str(not copy).lower()}"),
        )
        run_rattler(installing)

    def _solve(
        self, target: CondaTarget, specs: Sequence[str], python: str | None, as_of: str | None
    ) -> list[CondaPackage]:
        # In conda's own syntax `name 12.4` is exact, and only `name=12.4` is the newest 12.4.x.
        wanted = [re.sub(r"^([\w.-]+) +([\d.]+)$", r"\1=\2", spec.removeprefix(f"{NAME}::")) for spec in specs]
        try:
            return self._solve_prefix(target, wanted, python, as_of)
        except Uninstallable:
            compilers = list(filter(conda_compilers.is_toolchain, wanted))
            if not (python and compilers):
                raise
        # A conflict that is left in either half is the true one.
        outer = self._solve_prefix(target, [spec for spec in wanted if spec not in compilers], python, as_of)
        inner = self._solve_prefix(target, compilers, None, as_of)
        return outer + [msgspec.structs.replace(package, apart=True) for package in inner]

    def _solve_prefix(
        self, target: CondaTarget, wanted: list[str], python: str | None, as_of: str | None
    ) -> list[CondaPackage]:
        interpreter = [] if python is None else ["python" if python == "latest" else f"python={python}"]
        then = (
            {"exclude_newer": parse_timestamp(as_of), "timestamp_policy": "allow-missing"} if as_of and wanted else {}
        )
        records = None
        if then and interpreter:
            # Old packages know today's compiler runtime by these names.
            runtime = ["libgcc-ng", "libstdcxx-ng"] if target.glibc else []
            today = _undated(self._records(target, interpreter + runtime))
            pinned = [record for record in today if record.name.normalized == "python"]
            # Where today's build cannot live with that day's libraries, that day's build is no false conflict.
            with suppress(Uninstallable):
                records = self._records(
                    target, interpreter + wanted, pinned_packages=pinned, additional_packages=today, **then
                )
        records = records or self._records(target, interpreter + wanted, **then)
        return sorted(
            (msgspec.json.decode(record.to_json(), type=CondaPackage) for record in records), key=lambda p: p.name
        )

    def _records(self, target: CondaTarget, specs: list[str], **options: Any) -> "list[rattler.RepoDataRecord]":
        import rattler

        async def solving() -> "list[rattler.RepoDataRecord]":
            # Given text, rattler is stricter than conda, and refuses `name=version=build`.
            parsed = [rattler.MatchSpec(spec, strict=False) for spec in specs]
            place: dict[str, Any] = {"platforms": _subdirs(target), "virtual_packages": _virtual_packages(target)}
            return await rattler.solve([PUBLIC_URL], parsed, gateway=self._channel.gateway, **place, **options)

        with self._solving:
            return run_rattler(solving())


def _record(package: CondaPackage) -> "rattler.RepoDataRecord":
    import rattler

    record = rattler.PackageRecord(
        build=rattler.BuildString(package.build),
        depends=list(package.depends),
        sha256=bytes.fromhex(package.sha256) if package.sha256 else None,
        **{name: getattr(package, name) for name in _RECORD_FIELDS},
    )
    # The record is written into the prefix, so it names no mirror and no login; the client adds those.
    return rattler.RepoDataRecord(record, package.fn, f"{PUBLIC_URL}/{package.subdir}/{package.fn}", PUBLIC_URL)


def _subdirs(target: CondaTarget) -> "list[rattler.Subdir]":
    import rattler

    return [rattler.Subdir(target.subdir), rattler.Subdir("noarch")]


def _undated(records: "list[rattler.RepoDataRecord]") -> "list[rattler.RepoDataRecord]":
    for record in records:
        record.timestamp = record.indexed_timestamp = None
    return records


def _virtual_packages(target: CondaTarget) -> list[Any]:
    from rattler import BuildString, GenericVirtualPackage, PackageName, Version, VirtualPackage

    if target.glibc is None:
        return VirtualPackage.detect()
    versions = {"__unix": "0", "__linux": "5.10", "__glibc": target.glibc}
    return [GenericVirtualPackage(PackageName(name), Version(at), BuildString("0")) for name, at in versions.items()]
