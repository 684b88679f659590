"""How each kind of package writes names, versions, pins and commands.

This is the part of a package manager that needs no index and no environment, so a matrix and its results can use it.
The rest is in `packages.ecosystem`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from envdoctor.util.fs import decode_text
from envdoctor.util.versions import Order

_DECLARED_NAMES = {
    "setup.cfg": r"(?ms)^\[metadata\]\s*$.*?^name *[=:] *([\w.-]+)",
    "setup.py": r"""(?s)\bsetup\(.*?\bname *= *["']([\w.-]+)["']""",
    "PKG-INFO": r"(?m)^Name: ([\w.-]+)",
}


def requirement_name(requirement: str) -> str:
    """Return the name that a pip requirement or a conda spec starts with, in lower case."""
    return re.split(r"[^\w.-]", requirement.strip().lower(), maxsplit=1)[0]


def canonical_name(requirement: str) -> str:
    """Return a requirement's name, normalized as in PEP 503.

    `packaging.utils` does the same, but importing it would slow every run.
    """
    return re.sub(r"[-_.]+", "-", requirement_name(requirement))


def read_project_name(folder: Path) -> str | None:
    """Return the canonical name of the project in a folder, or None if it has none that can be read."""
    import tomllib  # slow to import

    with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        document = tomllib.loads(decode_text((folder / "pyproject.toml").read_bytes()))
        return canonical_name(document.get("project", {}).get("name") or document["tool"]["poetry"]["name"])
    for name, pattern in _DECLARED_NAMES.items():
        with suppress(OSError):
            found = re.search(pattern, decode_text((folder / name).read_bytes()))
            if found:
                return canonical_name(found[1])
    return None


class CommandWords(Struct, frozen=True):
    """The words of the commands that install and remove packages. `operator` stands between a name and a version."""

    install: str
    remove: str
    operator: str


class PackageSyntax(Struct, frozen=True):
    """The names, version order and commands of one kind of package."""

    kind: str
    order: Order
    commands: CommandWords
    # Returns the spelling of a name that a lock uses. By default, a name has only one spelling.
    canonical_name: Callable[[str], str] = str

    def write_pin(self, name: str, version: str) -> str:
        """Return the requirement for one version, or for a range such as `<2`."""
        if version.startswith(("<", ">", "=", "!", "~")):
            return name + version
        return name + self.commands.operator + version


PIP = PackageSyntax("pip", "version", CommandWords("pip install", "pip uninstall -y", "=="), canonical_name)
# A plain `conda remove` or `apt-get remove` also removes all that depends on the package, which may be Python.
CONDA = PackageSyntax("conda", "version", CommandWords("conda install -c conda-forge", "conda remove --force", "="))
APT = PackageSyntax("apt", "debian", CommandWords("sudo apt-get install", "sudo dpkg --remove", "="))

PACKAGE_SYNTAX = {syntax.kind: syntax for syntax in (PIP, CONDA, APT)}

# The commands of a fix, by kind, in the order in which they run. A fix sets a variable as it installs a package.
FIX_COMMANDS = {kind: syntax.commands for kind, syntax in PACKAGE_SYNTAX.items()}
FIX_COMMANDS["env"] = CommandWords("export", "unset", "=")
