"""A real environment: where its Python and its packages are, and which of the shell's variables it gets."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from envdoctor.doctor.lock_files import point_tools_at
from envdoctor.doctor.model import Side
from envdoctor.engines.common import ACTIVATE
from envdoctor.packages.interpreter import find_interpreter
from envdoctor.privacy.redaction import is_secret_name
from envdoctor.privacy.variables import may_show, split_variables
from envdoctor.state import ENDS, End, Key, State
from envdoctor.trials.in_place.view import FileEdits, is_inside, resolve_folder
from envdoctor.util.versions import minor_version

ACTIVATION_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CONDA_SHLVL", "CONDA_PROMPT_MODIFIER")
_USER_SITE = re.compile(r"/\.local/|/Library/Python/")
_SEARCH_PATHS = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH")
_LOGIN_FILES = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .pgpass .pypirc .npmrc .git-credentials .config/gh .config/gcloud "
    ".cache/huggingface/token"
)


class Environment(Struct, eq=False):
    """Its paths are as its own programs see them. `root` is where an image's files are copied to on this machine."""

    label: str
    variables: dict[str, str]
    python: str | None = None
    interpreter: str | None = None
    prefix: str | None = None
    path: list[str] = []
    root: str = ""
    # What a shell runs to activate it, beyond setting variables.
    activation: str = ""
    # A folder with a `python` that starts a system's interpreter.
    shims: str | None = None

    @property
    def minor(self) -> str | None:
        """Return its Python's series, such as 3.12."""
        return self.python and minor_version(self.python)

    @property
    def is_conda(self) -> bool:
        """Whether it is a conda prefix."""
        return os.path.isdir(f"{self.root}{self.prefix}/conda-meta")

    @property
    def is_isolated(self) -> bool:
        """Whether it is a virtual or a conda environment, and not a system's Python."""
        return self.is_conda or os.path.isfile(f"{self.root}{self.prefix}/pyvenv.cfg")

    @property
    def bin(self) -> str:
        """Return the folder of its packages' commands."""
        return f"{self.prefix}/bin"

    @property
    def site(self) -> str | None:
        """Return the folder that an installer puts its packages in."""
        sites = [folder for folder in self.path if folder.endswith("-packages")]
        return next((folder for folder in sites if is_inside(folder, [str(self.prefix)])), sites[0] if sites else None)

    @property
    def package_folders(self) -> list[str]:
        """Return the folders of its path that packages are installed in, in order."""
        added = self.list_folders("PYTHONPATH")
        return [folder for folder in dict.fromkeys(self.path) if folder.endswith("-packages") or folder in added]

    def point_tools_here(self) -> dict[str, str]:
        """Return the variables with which `uv run` and its like use it as it is, and not the project's own."""
        return point_tools_at(str(self.prefix)) if self.is_isolated else {}

    def list_folders(self, variable: str) -> list[str]:
        """Return the folders that a variable such as PATH lists."""
        folders = [folder for folder in self.variables.get(variable, "").split(":") if folder]
        return folders if self.root else list(map(os.path.realpath, folders))

    def list_own_folders(self) -> list[str]:
        """Return the folders that make it up, and that its Python would also use if they were moved together."""
        if not self.prefix:
            return []
        named = [*self.list_folders("PYTHONPATH"), *self.list_folders("LD_LIBRARY_PATH"), self.shims]
        # A venv finds the packages of the Python that it was made with by their real path.
        is_venv = self.is_isolated and not self.is_conda
        sites = [folder for folder in self.package_folders if not is_venv or _USER_SITE.search(folder)]
        # A distribution's pip installs in /usr/local.
        own = [self.bin, "/usr/local"] if self.prefix == "/usr" else [self.prefix]
        folders = [*own, *sites, *named]
        return [folder for folder in dict.fromkeys(folders) if folder and os.path.isdir(folder)]


def open_environment(side: Side, shell: dict[str, str], scratch: Path) -> Environment:
    """Describe a side on this machine, as a shell with these variables has it once it is activated."""
    added = {name: (side.env or {})[name] for name in side.added_env}
    environment = Environment(side.label, shell | added)
    if side.interpreter and (found := find_interpreter(side.interpreter, environment.variables)):
        environment.python, environment.prefix = found.version, os.path.realpath(found.prefix)
        environment.interpreter = resolve_folder(found.executable or side.interpreter)
        environment.path = list(map(os.path.realpath, found.path))
    elif prefix := shell.get("CONDA_PREFIX") if side.source == "here" else os.path.expanduser(side.label):
        environment.prefix = os.path.realpath(prefix)
    if side.source != "here":
        _activate(environment, scratch)
    elif environment.interpreter and not environment.is_isolated:
        # pyenv's shims do the same, and would lead out of a mirror.
        folder = os.path.dirname(environment.interpreter)
        if folder not in environment.list_folders("PATH"):
            environment.variables["PATH"] = f"{folder}:{environment.variables.get('PATH', os.defpath)}"
    return environment


def _activate(environment: Environment, scratch: Path) -> None:
    """Leave the environment that the shell is in, and enter this one."""
    variables = environment.variables
    active = variables.get("VIRTUAL_ENV") or variables.get("CONDA_PREFIX")
    is_on_path = environment.bin in environment.list_folders("PATH")
    if active and os.path.realpath(active) == environment.prefix and is_on_path:
        return
    left = os.path.realpath(f"{active}/bin") if active else None
    path = [folder for folder in variables.get("PATH", os.defpath).split(":") if os.path.realpath(folder) != left]
    for name in ACTIVATION_VARIABLES:
        variables.pop(name, None)
    first = [environment.bin]
    if environment.is_isolated:
        variables["CONDA_PREFIX" if environment.is_conda else "VIRTUAL_ENV"] = str(environment.prefix)
        environment.activation = f"{{ {ACTIVATE}; }} >/dev/null 2>&1; " * environment.is_conda
    else:
        environment.shims = os.path.realpath(tempfile.mkdtemp(dir=scratch))
        first.insert(0, f"{environment.shims}/bin")
        os.mkdir(first[0])
        for script in (Path(first[0], "python"), Path(first[0], "python3")):
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(environment.interpreter))} "$@"\n', encoding="utf-8")
            script.chmod(0o755)
    variables["PATH"] = ":".join([*first, *path])


def list_cleaner_shells(shell: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield fewer and fewer of a shell's variables, for an environment that is said to work where `here` does not."""
    paths = {name: shell[name].split(":") for name in _SEARCH_PATHS if name in shell}
    rest = {name: value for name, value in shell.items() if name not in paths}
    own = {name: [each for each in paths[name] if is_inside(os.path.realpath(each), [os.getcwd()])] for name in paths}
    plain, _ = split_variables(shell)
    shells = [
        shell,
        rest | {name: ":".join(folders) for name, folders in own.items() if folders},
        rest,
        {name: value for name, value in rest.items() if name not in plain or name.startswith(("LANG", "LC_"))},
    ]
    yield from (fewer for more, fewer in pairwise(shells) if fewer != more)


def list_secrets(variables: Mapping[str, str], given: list[str]) -> list[str]:
    """Return the variables that a stranger's packages must not get, unless the user has `given` them."""
    return [
        name
        for name, value in variables.items()
        if name not in given and (name == "SSH_AUTH_SOCK" or not may_show(name, value, needed=True))
        if name != "PATH" and (is_secret_name(name) or name == "SSH_AUTH_SOCK" or not value.startswith("/"))
    ]


def hide_logins(environment: Environment) -> FileEdits:
    """Return edits that hide the usual files with keys and passwords."""
    paths = [f"{home}/{name}" for home in environment.list_folders("HOME") for name in _LOGIN_FILES.split()]
    return {resolve_folder(path): None for path in paths if os.path.lexists(path)}


def describe_variables(
    sides: Mapping[End, Side], environments: Mapping[End, Environment], shell: Mapping[str, str]
) -> dict[End, dict[str, str] | None]:
    """Return the variables by which each side is compared."""
    added = {name for side in sides.values() for name in side.added_env}
    if len(environments) == 2 and not any(each.root for each in environments.values()):
        good, bad = (environments[end].variables for end in ENDS)
        names = {name for name, _ in good.items() ^ bad.items()}.union(*(side.env or () for side in sides.values()))
        # They follow from the environment. Its programs are compared instead.
        names -= {"PATH", *ACTIVATION_VARIABLES}
        return {
            end: {name: value for name, value in environments[end].variables.items() if name in names} for end in ENDS
        }
    if len(environments) == 2:
        own = {end: split_variables(each.variables)[0] for end, each in environments.items()}
        given = {end: {name: (side.env or {})[name] for name in side.added_env} for end, side in sides.items()}
        return {end: side.env if side.source != "environment" else own[end] | given[end] for end, side in sides.items()}
    # What is added to one side stays as the shell has it on the other.
    kept = {name: shell[name] for name in added if name in shell}
    return {end: side.env if side.env is None or side.image else kept | side.env for end, side in sides.items()}


def list_vague(ends: Mapping[End, State]) -> frozenset[Key]:
    """Return the variables that only say where other things are found."""
    return frozenset(
        Key("env", name)
        for state in ends.values()
        for name, value in state.select("env").items()
        if name in (*_SEARCH_PATHS, "PYTHONNOUSERSITE") or value.startswith("/") or os.path.isdir(value)
    )
