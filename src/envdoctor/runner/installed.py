"""What some interpreter has installed, learned without importing any of it."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.requirements import name_of
from envdoctor.packages.secrets import without_credentials

# It runs on any Python 3, and first drops the current folder from the path, where a json.py may lie.
_QUESTION = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, os, pkgutil
home = os.path.dirname(os.__file__)
folders = [folder for folder in sys.path if folder == home or folder.endswith("lib-dynload")]
standard = list(sys.builtin_module_names) + [module[1] for module in pkgutil.iter_modules(folders)]
print("\\n" + json.dumps({"version": sys.version_info[:3], "path": sys.path, "standard": standard}))
"""
_SECONDS = 30
_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)),")


class Interpreter(msgspec.Struct, frozen=True):
    version: tuple[int, int, int]
    path: list[str]
    standard: frozenset[str]


class Package(msgspec.Struct, frozen=True):
    """`folder` or `url` is set on one that did not come from an index."""

    name: str
    version: str
    folder: Path | None = None
    url: str | None = None


def ask_interpreter(python: str | None) -> Interpreter:
    program = shutil.which(python) if python else shutil.which("python") or shutil.which("python3")
    if not program:
        raise EnvdoctorError(f'No interpreter "{python or "python"}" was found. Name the repro\'s own with --python.')
    try:
        answer = subprocess.run(
            [program, "-c", _QUESTION], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        )
        return msgspec.json.decode(answer.stdout.strip().rpartition(b"\n")[2], type=Interpreter)
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError):
        raise EnvdoctorError(f"{program} did not answer as Python 3 does. Name another with --python.") from None


class Installed:
    def __init__(self, interpreter: Interpreter) -> None:
        self._providers: dict[str, Distribution] = {}
        # Earlier on the path wins, and a listed file outranks a guess from a name.
        found = [dist for dist in distributions(path=interpreter.path) if dist.metadata.get_all("Name")]
        for modules_of in (_listed_modules, _likely_modules):
            for distribution in found:
                for module in modules_of(distribution):
                    self._providers.setdefault(module, distribution)

    def provider_of(self, module: str) -> Package | None:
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
    return (distribution.read_text("top_level.txt") or "").split() or [name_of(distribution.name).replace("-", "_")]


def _package(distribution: Distribution) -> Package:
    name, version = name_of(distribution.name), distribution.version
    try:
        origin = msgspec.json.decode(distribution.read_text("direct_url.json") or "", type=_Origin)
    except msgspec.DecodeError:
        return Package(name, version)
    if origin.url.startswith("file:"):
        # conda's packages name the folder that they were built in, on another machine.
        path = unquote(urlsplit(origin.url).path)
        return Package(name, version, folder=Path(path) if os.access(path, os.R_OK) else None)
    url = f"{origin.vcs_info['vcs']}+{origin.url}@{origin.vcs_info['commit_id']}" if origin.vcs_info else origin.url
    return Package(
        name,
        version,
        url=without_credentials(url) + (f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""),
    )


class _Origin(msgspec.Struct):
    url: str
    vcs_info: dict[str, str] = {}
    subdirectory: str = ""
