"""Find the installed package that provides a Python module, without importing it."""

import re
from pathlib import Path

import msgspec

from envdoctor.packages.interpreter import Interpreter
from envdoctor.privacy.redaction import clean_urls
from envdoctor.supervisor.installed import PipRecord, list_files, read_pip_packages
from envdoctor.util.fs import decode_text

# The path of a module.
_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")


class InstalledPackage(msgspec.Struct, frozen=True):
    """A pip package. `folder` or `url` is set if it did not come from an index."""

    name: str
    version: str
    folder: Path | None = None
    url: str | None = None


class ModuleProviders:
    """The package behind each module that one Python can import."""

    def __init__(self, interpreter: Interpreter) -> None:
        records = read_pip_packages(interpreter.path).values()
        # Earlier on the path wins, and a listed file wins over a guess.
        self._providers: dict[str, PipRecord] = {}
        for list_modules in (_read_listed_modules, _guess_modules):
            for record in records:
                for module in list_modules(record):
                    self._providers.setdefault(module, record)

    def find(self, module: str) -> InstalledPackage | None:
        """Return the package with the longest start of a dotted name. Packages may share a namespace, as `google`."""
        while module and module not in self._providers:
            module = module.rpartition(".")[0]
        return describe_package(self._providers[module]) if module else None


def _read_listed_modules(record: PipRecord) -> list[str]:
    return [match[1].replace("/", ".") for match in map(_MODULE_FILE.fullmatch, list_files(record)) if match]


def _guess_modules(record: PipRecord) -> list[str]:
    """Guess the modules of a package that lists none, such as an editable install or one from Debian."""
    if any(not module.startswith("_") for module in _read_listed_modules(record)):
        return []
    top_level = Path(record["path"], "top_level.txt")
    modules = decode_text(top_level.read_bytes()).split() if top_level.is_file() else []
    return modules or [record["name"].replace("-", "_")]


def describe_package(record: PipRecord) -> InstalledPackage:
    """Return a package with the folder or URL that it was installed from."""
    source = record["source"]
    if source and source.startswith("/"):
        return InstalledPackage(record["name"], record["version"], folder=Path(source))
    return InstalledPackage(record["name"], record["version"], url=source and clean_urls(source))
