"""Find the installed package that provides a Python module, without importing it."""

import re
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from envdoctor.host.interpreter import Interpreter
from envdoctor.packages.pip.manager import find_records
from envdoctor.privacy.urls import clean_urls
from envdoctor.util.package_names import canonical_name

# A line of a RECORD file that names a module.
_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)),")


class InstalledPackage(msgspec.Struct, frozen=True):
    """A pip package. `folder` or `url` is set if it did not come from an index."""

    name: str
    version: str
    folder: Path | None = None
    url: str | None = None


class _DirectUrl(msgspec.Struct):
    """The content of direct_url.json (PEP 610)."""

    url: str
    vcs_info: dict[str, str] = {}
    subdirectory: str = ""


class ModuleProviders:
    """The package behind each module that one Python can import."""

    def __init__(self, interpreter: Interpreter) -> None:
        distributions = []
        for records in find_records(map(Path, interpreter.path)).values():
            distributions += [found for found in map(Distribution.at, records) if found.metadata.get_all("Name")]
        # Earlier on the path wins, and a listed file wins over a guess.
        self._providers: dict[str, Distribution] = {}
        for list_modules in (_read_listed_modules, _guess_modules):
            for distribution in distributions:
                for module in list_modules(distribution):
                    self._providers.setdefault(module, distribution)

    def find(self, module: str) -> InstalledPackage | None:
        """Return the package with the longest start of a dotted name. Packages may share a namespace, as `google`."""
        while module and module not in self._providers:
            module = module.rpartition(".")[0]
        return read_package(self._providers[module]) if module else None


def _read_listed_modules(distribution: Distribution) -> list[str]:
    modules = []
    for line in (distribution.read_text("RECORD") or "").splitlines():
        match = _MODULE_FILE.match(line)
        if match:
            modules.append(match[1].replace("/", "."))
    return modules


def _guess_modules(distribution: Distribution) -> list[str]:
    """Guess the modules of a package that lists none, such as an editable install or one from Debian."""
    if any(not module.startswith("_") for module in _read_listed_modules(distribution)):
        return []
    top_level = (distribution.read_text("top_level.txt") or "").split()
    return top_level or [canonical_name(distribution.name).replace("-", "_")]


def read_package(distribution: Distribution) -> InstalledPackage:
    """Return a package with the folder or URL that it was installed from."""
    name, version = canonical_name(distribution.name), distribution.version
    try:
        origin = msgspec.json.decode(distribution.read_text("direct_url.json") or "", type=_DirectUrl)
    except msgspec.DecodeError:
        return InstalledPackage(name, version)
    if origin.url.startswith("file:"):
        # conda's packages name the folder that they were built in, on another machine.
        is_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
        return InstalledPackage(name, version, folder=None if is_conda else Path(unquote(urlsplit(origin.url).path)))
    url = clean_urls(origin.url)
    if origin.vcs_info:
        url = f"{origin.vcs_info['vcs']}+{url}@{origin.vcs_info['commit_id']}"
    if origin.subdirectory:
        url += f"#subdirectory={origin.subdirectory}"
    return InstalledPackage(name, version, url=url)
