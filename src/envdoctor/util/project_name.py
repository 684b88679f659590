"""Read the name that a Python project declares, without building it."""

import re
from contextlib import suppress
from pathlib import Path

from envdoctor.util.fs import decode_text
from envdoctor.util.package_names import canonical_name

_PATTERNS = {
    "setup.cfg": r"(?ms)^\[metadata\]\s*$.*?^name *[=:] *([\w.-]+)",
    "setup.py": r"""(?s)\bsetup\(.*?\bname *= *["']([\w.-]+)["']""",
    "PKG-INFO": r"(?m)^Name: ([\w.-]+)",
}


def read_project_name(folder: Path) -> str | None:
    """Return the canonical name of the project in a folder, or None if it has none that can be read."""
    import tomllib  # slow to import

    with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        document = tomllib.loads(decode_text((folder / "pyproject.toml").read_bytes()))
        return canonical_name(document.get("project", {}).get("name") or document["tool"]["poetry"]["name"])
    for name, pattern in _PATTERNS.items():
        with suppress(OSError):
            found = re.search(pattern, decode_text((folder / name).read_bytes()))
            if found:
                return canonical_name(found[1])
    return None
