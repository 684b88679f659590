"""What a Python environment holds, read from its files. None of its packages is imported."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path

from msgspec import Struct

from envdoctor.host.interpreter import Interpreter
from envdoctor.util.fs import decode_text
from envdoctor.util.package_names import canonical_name


class PipCommands(Struct, frozen=True):
    """The commands that change the environment that was read."""

    install: str = "pip install"
    uninstall: str = "pip uninstall -y"


def pip_packages(python: Interpreter) -> dict[str, list[Path]]:
    """Each package's metadata files, from the first folder that has it, as `import` would choose."""
    packages: dict[str, list[Path]] = {}
    for folder in map(Path, reversed(python.path)):
        here: dict[str, list[Path]] = {}
        for file in _metadata_files(folder):
            entry = file if file.suffix == ".egg-info" else file.parent
            name = (folder if entry.name == "EGG-INFO" else entry).stem.partition("-")[0]
            here.setdefault(canonical_name(name), []).append(file)
        packages |= here
    return packages


def pip_commands(python: Interpreter, *, has_pip: bool) -> PipCommands:
    program = shlex.quote(python.program)
    if has_pip or not shutil.which("uv"):
        return PipCommands(f"{program} -m pip install", f"{program} -m pip uninstall -y")
    program = shlex.quote(shutil.which(python.program) or python.program)
    return PipCommands(f"uv pip install --python {program}", f"uv pip uninstall --python {program}")


def version_in(metadata: Path) -> str | None:
    with suppress(OSError), metadata.open("rb") as file:
        return HeaderParser().parsestr(decode_text(file.read(8192))).get("Version", "").strip() or None
    return None


def _metadata_files(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for entry in folder.iterdir():
            if entry.suffix == ".dist-info":
                yield entry / "METADATA"
            elif entry.suffix == ".egg-info" or entry.name == "EGG-INFO":
                yield entry / "PKG-INFO" if entry.is_dir() else entry
