"""Package names, as pip and conda compare them and as a project declares them."""

import re
from contextlib import suppress
from pathlib import Path

from envdoctor.util.fs import decode_text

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
