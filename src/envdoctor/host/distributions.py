"""What some interpreter has installed, learned without importing any of it."""

import os
import re
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from envdoctor.host.interpreter import Interpreter
from envdoctor.packages.secrets import remove_credentials
from envdoctor.util.package_names import canonical_name

_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)),")


class InstalledPackage(msgspec.Struct, frozen=True):
    """`folder` or `url` is set on one that did not come from an index."""

    name: str
    version: str
    folder: Path | None = None
    url: str | None = None


class Installed:
    def __init__(self, interpreter: Interpreter) -> None:
        self._providers: dict[str, Distribution] = {}
        # Earlier on the path wins, and a listed file outranks a guess from a name.
        found = [dist for dist in distributions(path=interpreter.path) if dist.metadata.get_all("Name")]
        for modules_of in (_listed_modules, _likely_modules):
            for distribution in found:
                for module in modules_of(distribution):
                    self._providers.setdefault(module, distribution)

    def provider_of(self, module: str) -> InstalledPackage | None:
        """By the longest known start of a dotted name, since packages may share a namespace such as `google`."""
        while module and module not in self._providers:
            module = module.rpartition(".")[0]
        return _package(self._providers[module]) if module else None


def _listed_modules(distribution: Distribution) -> list[str]:
    lines = (distribution.read_text("RECORD") or "").splitlines()
    return [found[1].replace("/", ".") for line in lines if (found := _MODULE_FILE.match(line))]


def _likely_modules(distribution: Distribution) -> Iterable[str]:
    """An editable install, or one by Debian, lists no modules of its own."""
    if any(not module.startswith("_") for module in _listed_modules(distribution)):
        return ()
    return (distribution.read_text("top_level.txt") or "").split() or [
        canonical_name(distribution.name).replace("-", "_")
    ]


def _package(distribution: Distribution) -> InstalledPackage:
    name, version = canonical_name(distribution.name), distribution.version
    try:
        origin = msgspec.json.decode(distribution.read_text("direct_url.json") or "", type=_Origin)
    except msgspec.DecodeError:
        return InstalledPackage(name, version)
    if origin.url.startswith("file:"):
        # conda's packages name the folder that they were built in, on another machine.
        path = unquote(urlsplit(origin.url).path)
        return InstalledPackage(name, version, folder=Path(path) if os.access(path, os.R_OK) else None)
    url = f"{origin.vcs_info['vcs']}+{origin.url}@{origin.vcs_info['commit_id']}" if origin.vcs_info else origin.url
    return InstalledPackage(
        name,
        version,
        url=remove_credentials(url) + (f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""),
    )


class _Origin(msgspec.Struct):
    url: str
    vcs_info: dict[str, str] = {}
    subdirectory: str = ""
