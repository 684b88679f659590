"""The tools that keep a project's lock file: where their environments are, and how they change the lock."""

import json
import os
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.packages.listings.read import read_listing
from envdoctor.packages.programs import run_program
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import CommandWords, canonical_name

# By file. Of several in one folder, the first counts. The last ones have no tool that keeps an environment in step.
TOOLS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
    "pixi.lock": "pixi",
    "pylock.toml": None,
    "conda-lock.yml": None,
    "requirements.txt": None,
    "environment.yml": None,
}
# A limit in a group of its own leaves the project's own requirements, and its published metadata, as they are.
_GROUP = "pins"
NO_SYNC = {"UV_NO_SYNC": "1", "PIXI_FROZEN": "true", "PIXI_NO_INSTALL": "true"}
_SYNC = {
    "uv": "sync --inexact",
    "poetry": "install --no-root",
    "pdm": "sync --no-self",
    "pipenv": "sync --dev",
    "pixi": "install --environment {}",
}
_ENVIRONMENT_QUERIES = {"poetry": ["env", "info", "--path"], "pipenv": ["--venv"]}


class LockCommands(Struct, frozen=True):
    """One way to change a lock, and with it the environment. `then` follows the commands, or stands alone."""

    pip: CommandWords | None = None
    conda: CommandWords | None = None
    then: str = ""


class LockTool(Struct, frozen=True):
    """What a fix can do with a lock file. Of the `changes`, the first touches least of what the project declares."""

    file_name: str
    # The names and versions that the lock has now.
    releases: set[tuple[str, str | None]]
    # The command that installs those, and removes nothing. It is empty if the tool cannot be used here.
    sync: str = ""
    changes: tuple[LockCommands, ...] = ()


class LockFile(Struct, frozen=True):
    """A project's lock file."""

    path: Path

    @property
    def tool(self) -> str | None:
        """Return the name of the program that keeps it."""
        return TOOLS.get(self.path.name)

    def list_environments(self, variables: Mapping[str, str]) -> list[str]:
        """Return the real paths of the project's environments, the tool's own choice first."""
        root = self.path.parent
        if self.tool == "pixi":
            found = sorted(root.glob(".pixi/envs/*"), key=lambda each: each.name != "default")
        elif self.tool == "pdm" and (root / ".pdm-python").is_file():
            # Asking PDM would make it create an environment.
            found = [Path(decode_text((root / ".pdm-python").read_bytes()).strip()).parent.parent]
        elif self.tool in _ENVIRONMENT_QUERIES:
            found = [self._ask_tool(variables) or root / ".venv"]
        else:
            found = [root / variables.get("UV_PROJECT_ENVIRONMENT", ".venv"), *[root / "venv"] * (not self.tool)]
        return [os.path.realpath(each) for each in found if (each / "bin/python").exists()]

    def describe_tool(self, prefix: str, variables: Mapping[str, str], names: Collection[str]) -> LockTool:
        """Return the commands that change some packages in the lock, and in the environment at `prefix`."""
        text, tool = decode_text(self.path.read_bytes()), str(self.tool)
        try:
            found = LockTool(self.path.name, {(each.name, each.version) for each in read_listing(text).packages})
        except EnvdoctorError:  # its tool could not read it either
            return LockTool(self.path.name, set())
        program = tool
        if not shutil.which(tool, path=variables.get("PATH")):
            if tool != "uv":
                return found
            program = shlex.quote(find_uv_bin())
        sync = f"{program} {_SYNC[tool].format(shlex.quote(Path(prefix).name))}"
        add, remove = f"{program} add", f"{program} remove"
        if tool == "pixi":
            words = CommandWords(f"{add} --pypi", f"{remove} --pypi", "=="), CommandWords(add, remove, "=")
            changes = [LockCommands(*words, then="" if Path(prefix).name == "default" else sync)]
        elif tool == "pipenv":
            changes = _list_pipenv_changes(json.loads(text), names)
        else:
            group = f"{' --dev' * (tool == 'pdm')} --group {_GROUP}"
            changes = [LockCommands(CommandWords(add + each, remove, "==")) for each in (group, "")]
        return replace(found, sync=sync, changes=tuple(changes))

    def _ask_tool(self, variables: Mapping[str, str]) -> Path | None:
        program = shutil.which(str(self.tool), path=variables.get("PATH"))
        with suppress(OSError, Unavailable):
            if program:
                done = run_program(
                    [program, *_ENVIRONMENT_QUERIES[str(self.tool)]], 60, "", cwd=self.path.parent, env=variables
                )
                answer = done.stdout.strip().rpartition("\n")[2]
                return Path(answer) if answer.startswith("/") and not done.returncode else None
        return None


def _list_pipenv_changes(lock: dict[str, Any], names: Collection[str]) -> list[LockCommands]:
    """Return the commands for packages of one index. Unless it is named, Pipenv may ask another, as PIP_INDEX_URL."""
    default = next((source.get("name") for source in lock["_meta"].get("sources", ())), None)
    main, dev = (
        {canonical_name(name): lock[each][name] for name in lock.get(each, ())} for each in ("default", "develop")
    )
    tables = dev | main
    indexes = {tables.get(name, {}).get("index", default) for name in names} or {default}
    if len(indexes) > 1:
        return []
    install = "pipenv install" + "".join(f" --index {shlex.quote(index)}" for index in indexes if index)
    options = [""] if any(name in main for name in names) else [" --dev", ""]
    return [LockCommands(CommandWords(install + each, f"pipenv uninstall{each}", "==")) for each in options]


def list_project_folders() -> Iterator[Path]:
    """Yield the current folder, and those above it up to the top of its repository."""
    folders = [Path.cwd(), *Path.cwd().parents]
    count = next((number for number, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    yield from folders[: count + 1]


def find_lock_file() -> LockFile | None:
    """Return the nearest lock file that a tool keeps."""
    paths = (folder / name for folder in list_project_folders() for name in TOOLS if TOOLS[name])
    return next((LockFile(path) for path in paths if path.is_file()), None)


def point_tools_at(prefix: str) -> dict[str, str]:
    """Return the variables with which `uv run` and its like use an environment as it is."""
    return {"UV_PROJECT_ENVIRONMENT": prefix, "PDM_PYTHON": f"{prefix}/bin/python"} | NO_SYNC
