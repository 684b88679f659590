"""conda-forge, through py-rattler: solve on this machine for any target, and link into a folder."""

import os
import re
import threading
from base64 import b64encode
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec
import yaml

from envdoctor.disk import key_of
from envdoctor.errors import Setback, Unavailable, Uninstallable
from envdoctor.matrix.order import parse_moment
from envdoctor.packages.answers import Answers
from envdoctor.packages.outages import setback_from
from envdoctor.packages.secrets import note_address, redact, without_credentials
from envdoctor.settings import Settings

if TYPE_CHECKING:
    import rattler

T = TypeVar("T")
_CHANNEL = "conda-forge"
_PUBLIC_URL = f"https://conda.anaconda.org/{_CHANNEL}"
_RECORD_FIELDS = ("name", "version", "build_number", "subdir", "noarch", "depends", "size", "python_site_packages_path")


class Target(msgspec.Struct, frozen=True):
    """`glibc` is None off Linux."""

    subdir: str
    glibc: str | None


class Package(msgspec.Struct, frozen=True):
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


class Conda:
    def __init__(self, settings: Settings, answers: Answers) -> None:
        self._cache = settings.cache / "packages" / "conda"
        self._answers = answers
        self._solving = threading.Lock()

    def solve(
        self,
        target: Target,
        specs: Sequence[str],
        *,
        python: str | None = None,
        as_of: str | None = None,
        forever: bool = False,
    ) -> list[Package]:
        """The interpreter does not move with `as_of`."""
        question = ("conda", without_credentials(self._channel), target, specs, python, as_of)
        return self._answers.ask(
            question, list[Package], lambda: self._solve(target, specs, python, as_of), forever=forever
        )

    def versions(self, target: Target, name: str) -> list[str]:
        with self._solving:
            found = _wait(self._gateway.query([_PUBLIC_URL], self._subdirs(target), [name], recursive=False))
        return sorted({str(record.version) for records in found for record in records})

    def link(
        self,
        packages: Sequence[Package],
        target: Target,
        folder: Path,
        *,
        runs_at: str | None = None,
        copy: bool = False,
    ) -> None:
        """Files are hard links into the package cache unless `copy`. Post-link scripts are left to the caller."""
        import rattler

        config = rattler.Config.from_toml(f"allow-hard-links = {str(not copy).lower()}")
        installing = rattler.install(
            [self._record(package) for package in packages],
            folder,
            cache_dir=self._cache / "pkgs",
            platform=rattler.Subdir(target.subdir),
            execute_link_scripts=False,
            show_progress=False,
            client=self._client,
            alternative_target_prefix=runs_at,
            config=config,
        )
        _wait(installing)

    def _solve(self, target: Target, specs: Sequence[str], python: str | None, as_of: str | None) -> list[Package]:
        import rattler

        def solved(wanted: Sequence[str], **options: Any) -> "list[rattler.RepoDataRecord]":
            place: dict[str, Any] = {"platforms": self._subdirs(target), "virtual_packages": _virtual_packages(target)}

            async def solving() -> "list[rattler.RepoDataRecord]":
                # Given text, rattler is stricter than conda, and refuses `name=version=build`.
                parsed = [rattler.MatchSpec(spec, strict=False) for spec in wanted]
                return await rattler.solve([_PUBLIC_URL], parsed, gateway=self._gateway, **place, **options)

            return _wait(solving())

        # In conda's own syntax `name 12.4` is exact, and only `name=12.4` is the newest 12.4.x.
        wanted = [re.sub(r"^([\w.-]+) +([\d.]+)$", r"\1=\2", spec.removeprefix(f"{_CHANNEL}::")) for spec in specs]
        interpreter = [] if python is None else ["python" if python == "latest" else f"python={python}"]
        with self._solving:
            records = None
            then = (
                {"exclude_newer": parse_moment(as_of), "timestamp_policy": "allow-missing"} if as_of and wanted else {}
            )
            if then and interpreter:
                # Old packages know today's compiler runtime by these names.
                today = _undated(solved(interpreter + (["libgcc-ng", "libstdcxx-ng"] if target.glibc else [])))
                pinned = [record for record in today if record.name.normalized == "python"]
                # Where today's build cannot live with that day's libraries, that day's build is no false conflict.
                with suppress(Uninstallable):
                    records = solved(interpreter + wanted, pinned_packages=pinned, additional_packages=today, **then)
            records = records or solved(interpreter + wanted, **then)
        return sorted((msgspec.json.decode(record.to_json(), type=Package) for record in records), key=lambda p: p.name)

    def _record(self, package: Package) -> "rattler.RepoDataRecord":
        import rattler

        fields: dict[str, Any] = {name: getattr(package, name) for name in _RECORD_FIELDS} | {
            "depends": list(package.depends)
        }
        sha256 = bytes.fromhex(package.sha256) if package.sha256 else None
        record = rattler.PackageRecord(build=rattler.BuildString(package.build), sha256=sha256, **fields)
        # The record is written into the prefix, so it names no mirror and no login; the client adds those.
        return rattler.RepoDataRecord(record, package.fn, f"{_PUBLIC_URL}/{package.subdir}/{package.fn}", _PUBLIC_URL)

    def _subdirs(self, target: Target) -> "list[rattler.Subdir]":
        import rattler

        return [rattler.Subdir(target.subdir), rattler.Subdir("noarch")]

    @cached_property
    def _channel(self) -> str:
        alias = os.environ.get("CONDA_CHANNEL_ALIAS")
        for file in filter(None, (os.environ.get("CONDARC"), "~/.condarc", "~/.config/conda/.condarc", "~/.mambarc")):
            if not alias and (path := Path(file).expanduser()).is_file():
                settings = yaml.safe_load(path.read_bytes()) or {}
                alias = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
        return note_address(f"{alias.rstrip('/')}/{_CHANNEL}", "conda mirror") if alias else _PUBLIC_URL

    @cached_property
    def _client(self) -> "rattler.Client":
        import rattler
        from rattler.networking import AuthenticationMiddleware, MirrorMiddleware, RetryMiddleware

        login = urlsplit(self._channel)
        address = login._replace(netloc=login.netloc.rpartition("@")[2]).geturl()
        mirror = [MirrorMiddleware({f"{_PUBLIC_URL}/": [f"{address}/"]})] if address != _PUBLIC_URL else []
        basic = b64encode(unquote(f"{login.username}:{login.password or ''}").encode()).decode()
        headers = {"Authorization": f"Basic {basic}"} if login.username else None
        return rattler.Client([RetryMiddleware(2), *mirror, AuthenticationMiddleware()], headers=headers)

    @cached_property
    def _gateway(self) -> "rattler.Gateway":
        import rattler

        return rattler.Gateway(cache_dir=self._cache / "repodata" / key_of(self._channel), client=self._client)


def _undated(records: "list[rattler.RepoDataRecord]") -> "list[rattler.RepoDataRecord]":
    for record in records:
        record.timestamp = record.indexed_timestamp = None
    return records


def _virtual_packages(target: Target) -> list[Any]:
    from rattler import BuildString, GenericVirtualPackage, PackageName, Version, VirtualPackage

    if target.glibc is None:
        return VirtualPackage.detect()
    versions = {"__unix": "0", "__linux": "5.10", "__glibc": target.glibc}
    return [GenericVirtualPackage(PackageName(name), Version(at), BuildString("0")) for name, at in versions.items()]


def _wait(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from rattler import exceptions

    try:
        return asyncio.run(work)
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise Uninstallable(_reason(str(error)), redact(str(error))) from None
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise setback_from(str(error), Unavailable(f"{_CHANNEL} did not answer: {_reason(str(error))}")) from None
    except (exceptions.InstallerError, exceptions.IoError, exceptions.LinkError, exceptions.TransactionError) as error:
        raise setback_from(
            str(error), Setback(f"conda packages could not be installed: {_reason(str(error))}")
        ) from None


def _reason(message: str) -> str:
    text = re.sub(r"[│├└─]+|Cannot solve the request because of:", " ", message)
    return " ".join(re.sub(r"(\S+)( \| \S+){3,}", r"\1 | …", text).split())[:300]
