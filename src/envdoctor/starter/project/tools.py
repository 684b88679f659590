"""Run the tools that own a project's files: tox, hatch and the build backend. uv fetches each when it is needed."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.matrix.git_history import VERSION_VARIABLES
from envdoctor.matrix.local_files import list_file_names
from envdoctor.matrix.recipe import EnvironmentSpec, Requirements
from envdoctor.packages.network import client_variables
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.programs import run_program
from envdoctor.privacy.redaction import redact
from envdoctor.settings import Settings
from envdoctor.starter.project.metadata import Project, read_sources, read_toml
from envdoctor.util.fs import copy, decode_text
from envdoctor.util.package_syntax import canonical_name

_TIMEOUT_SECONDS = 300
_EXTRA = re.compile(r"""\bextra == ["']([^"']+)["']""")
# hatch installs these for every project, and turns them on only if it is told to.
_TURNED_OFF = ("pytest-randomly", "coverage-enable-subprocess")
_CONFIG_FILES = {"tox.ini": "", "tox.toml": "", "setup.cfg": "[tox:tox]", "pyproject.toml": "[tool.tox"}
# Only the settings are wanted, so no plugin but tox-uv has to be installed. Each kind of file has its own prefixes.
_NO_PLUGINS = [f"{core}requires=tox" for core in ("tox.", "tox:tox.", "")]
_PLAIN_RUNNER = [f"{base}.runner=virtualenv" for base in ("testenv", "tool.tox.env_run_base", "env_run_base")]
_PYTHON_FACTOR = re.compile(r"(?<![^-])(?:py3\.?|3\.)(\d+)(?![^-])")
_OTHER_JOBS = re.compile(r"lint|flake|mypy|pyright|typ(e|ing)|\bdocs?\b|style|format|ruff|black|isort|pep8|bench")
_OWN_VARIABLES = re.compile(r"TOX_.*|PIP_.*|VIRTUAL_ENV|PYTHONHASHSEED|PYTHONIOENCODING")
SITE_PACKAGES = """"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')\""""
_BIN_FOLDER = '"$(dirname "$(command -v python)")"'


class ToolError(EnvdoctorError):
    """A tool could not be fetched, or gave no answer."""


def _read_install_variables(folder: Path) -> dict[str, str]:
    """Return the variables with which uv installs from the user's indexes and the project's."""
    spec = EnvironmentSpec(pip=Requirements(options=tuple(read_sources(folder).options)))
    own = {name: os.environ[name] for name in ("PATH", "HOME", "NETRC") if name in os.environ}
    cache = {"UV_CACHE_DIR": str(Settings.from_environment().cache / "packages" / "uv")}
    return own | cache | client_variables() | read_environment_indexes(spec).variables()


class Tool:
    """A Python module, with the packages that provide it, for the project in `folder`. Its home is `scratch`."""

    def __init__(self, module: str, packages: Sequence[str], folder: Path, scratch: Path) -> None:
        self._module = module
        self._folder = folder
        self._scratch = scratch
        options = ["--isolated", "--no-config", f"--python={sys.executable}", f"--from={packages[0]}"]
        options += [*(f"--with={package}" for package in packages[1:]), "python", "-c"]
        options.append("import sys; print(sys.executable)")
        fetch, variables = [find_uv_bin(), "tool", "run"], _read_install_variables(folder)
        try:
            self._python = _run([*fetch, "--offline", *options], scratch, variables).strip()
        except ToolError:
            self._python = _run([*fetch, *options], scratch, variables).strip()

    def run(self, *arguments: str, variables: Mapping[str, str] = {}, despite_error: str = "") -> str:
        """Return the tool's output. Its exit code does not count if the output has the text `despite_error`."""
        # With the user's variables, {env:TOKEN} would put a secret into the matrix.
        path = os.pathsep.join([str(Path(find_uv_bin()).parent), variables.get("PATH", os.defpath)])
        env = {"HOME": str(self._scratch), "UV_PYTHON_DOWNLOADS": "never", **variables, "PATH": path}
        return _run([self._python, "-I", "-B", "-m", self._module, *arguments], self._folder, env, despite_error)


def _run(command: list[str], folder: Path, env: dict[str, str], despite_error: str = "") -> str:
    try:
        done = run_program(command, _TIMEOUT_SECONDS, "", name="it", cwd=folder, env=env)
    except Unavailable as error:
        raise ToolError(error.summary) from None
    if done.returncode and not (despite_error and despite_error in done.stdout):
        raise ToolError(redact(summarize_build_log(done.stdout + done.stderr)))
    return done.stdout


def ask_backend(folder: Path, declared: Project, scratch: Path) -> Project:
    """Return the project with the metadata that its build backend gives. That runs in a copy, as it writes files."""
    place = scratch / "project"
    for name in list_file_names(folder):
        copy(folder / name, place / name)
    variables = _read_install_variables(folder) | dict.fromkeys(VERSION_VARIABLES, "0")
    output = Tool("build", ["build>=1.4,<2"], place, scratch).run("--metadata", "--installer=uv", variables=variables)
    try:
        built = msgspec.json.decode(output[output.rfind("\n{") + 1 :], type=Project)
    except ValueError:
        raise ToolError("it did not print the metadata") from None
    dependencies = [line for line in built.dependencies if not _EXTRA.search(line)]
    extras: dict[str, list[str]] = {}
    for line in built.dependencies:
        # The test for the extra is removed from the end of a marker, and is made true elsewhere.
        plain = _EXTRA.sub('python_version >= "3"', re.sub(rf"(;| and) *{_EXTRA.pattern}$", "", line))
        for extra in _EXTRA.findall(line):
            extras.setdefault(canonical_name(extra), []).append(plain.strip())
    groups, defaults = declared.groups, declared.default_groups
    return replace(built, dependencies=dependencies, extras=extras, groups=groups, default_groups=defaults)


class HatchEnvironment(Struct, frozen=True, rename="kebab"):
    """The settings of one of hatch's environments. Its paths are those of this machine."""

    python: str = ""
    dependencies: list[str] = []
    extra_dependencies: list[str] = []
    features: list[str] = []
    dependency_groups: list[str] = []

    @property
    def requirements(self) -> list[str]:
        """The packages that it lists itself."""
        return [line for line in self.dependencies if not line.startswith(_TURNED_OFF)] + self.extra_dependencies


def read_hatch_environments(folder: Path, scratch: Path) -> dict[str, list[HatchEnvironment]]:
    """Return each environment that the project configures, with one item for each cell of its matrix.

    Only hatch knows their templates and overrides.
    """
    try:
        config = read_toml(folder / "pyproject.toml").get("tool", {}).get("hatch", {})
        config |= read_toml(folder / "hatch.toml")
        if not config.get("envs"):
            return {}
        hatch = Tool("hatch", ["hatch>=1.16,<2", *config.get("env", {}).get("requires", ())], folder, scratch)
        shown = msgspec.json.decode(hatch.run("env", "show", "--json"), type=dict[str, HatchEnvironment])
    except (ValueError, TypeError, AttributeError) as error:
        raise ToolError(str(error)) from None
    # The cells of `default` have no prefix.
    found: dict[str, list[HatchEnvironment]] = {}
    for name, environment in shown.items():
        family = name.partition(".")[0]
        if family in config["envs"] or not family.startswith("hatch-"):
            found.setdefault(family if family in config["envs"] else "default", []).append(environment)
    return found


class ToxEnvironment(Struct, frozen=True):
    """The settings of one environment. Its paths are those of this machine."""

    extras: list[str]
    dependency_groups: list[str]
    set_env: dict[str, str]
    change_dir: str
    commands_pre: list[str]
    commands: list[str]
    # tox-uv's lock runner installs what `uv sync` does. It has no `deps`, and only it has the last two.
    deps: list[str] = []
    only_groups: list[str] = []
    no_default_groups: bool = True


def read_tox_config(folder: Path) -> str | None:
    """Return the text of the file in which a project configures tox, if it does."""
    for name, marker in _CONFIG_FILES.items():
        if (folder / name).is_file() and marker in (text := decode_text((folder / name).read_bytes())):
            return text
    return None


class Tox:
    """tox, for one project. It writes only to `scratch`."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch
        needs_uv = "uv-venv" in (read_tox_config(folder) or "")
        self._tool = Tool("tox", ["tox>=4.71,<5", *(["tox-uv-bare"] if needs_uv else [])], folder, scratch)
        self._overrides = _NO_PLUGINS if needs_uv else _NO_PLUGINS + _PLAIN_RUNNER
        # The default environments of each CPython 3, by minor version, the plainest first.
        self.names: dict[int, list[str]] = {}
        for name in sorted(self._run("list", "-d", "--no-desc").split(), key=lambda name: name.count("-")):
            factor = _PYTHON_FACTOR.search(name)
            if factor and not _OTHER_JOBS.search(name):
                self.names.setdefault(int(factor[1]), []).append(name)

    def read_environment(self, minor: int) -> ToxEnvironment:
        """Return the test environment of Python 3.`minor`."""
        like = self.names.get(minor) or self.names.get(max(self.names, default=0)) or ["py30"]
        name = like[0] if minor in self.names else _PYTHON_FACTOR.sub(f"py3{minor}", like[0])
        settings = self._read_settings(name)
        # A value such as {envpython} needs an interpreter, and only this one is sure to exist.
        unknown = [key for key, value in settings.items() if isinstance(value, dict) and "error" in value]
        if unknown:
            here = self._read_settings(_PYTHON_FACTOR.sub(f"py3{sys.version_info.minor}", name))
            settings |= {key: here[key] for key in unknown}
        try:
            return msgspec.convert(settings, ToxEnvironment)
        except msgspec.ValidationError:
            raise ToolError(f"it could not work out {' and '.join(unknown) or 'the settings'} of {name}") from None

    def write_script(self, environment: ToxEnvironment, commands: list[list[str]]) -> list[str]:
        """Return shell lines that set the environment's variables and run the commands, from the project's folder."""
        lines = []
        for name, value in environment.set_env.items():
            if not _OWN_VARIABLES.fullmatch(name):
                lines.append(f"export {shlex.quote(name)}={self._write_word(value)}")
        if Path(environment.change_dir) != self._folder:
            place = self._write_word(environment.change_dir)
            lines.append(f"mkdir -p {place} && cd {place}")
        for words in commands:
            prefix, suffix = {"-": ("", " || true"), "!": ("! ", " || exit")}.get(words[0], ("", ""))
            program, *arguments = words[1:] if suffix else words
            program = re.sub(rf"^{re.escape(str(self._scratch))}/[^/]+/bin/", "", program)
            lines.append(prefix + " ".join(map(self._write_word, [program, *arguments])) + suffix)
        for variable, value in (("tmp", "$(mktemp -d)"), ("root", "$PWD")):
            if any(f'"${variable}"' in line for line in lines):
                lines.insert(0, f"{variable}={value}")
        return lines

    def _write_word(self, word: str) -> str:
        """Quote a word for the shell, with this machine's paths replaced by those of a cell."""
        scratch = re.escape(str(self._scratch))
        places = {
            rf"{scratch}/[^/]+/lib\w*/[^/]+/site-packages": SITE_PACKAGES,
            rf"{scratch}/[^/]+/bin\b": _BIN_FOLDER,
            rf"{scratch}(?:/[^/:\s]+(?:/tmp\b|/log\b)?)?": '"$tmp"',
            re.escape(str(self._folder)): '"$root"',
        }
        written = ""
        for index, piece in enumerate(re.split(f"({'|'.join(places)})", word)):
            if index % 2:
                written += next(text for pattern, text in places.items() if re.fullmatch(pattern, piece))
            elif piece:
                written += shlex.quote(piece)
        return written or "''"

    def _read_settings(self, name: str) -> dict[str, Any]:
        output = self._run("config", "--format=json", "-e", name, "-k", *ToxEnvironment.__struct_fields__)
        try:
            return dict(msgspec.json.decode(output[output.index("{") :])["env"][name])
        except (ValueError, KeyError):
            raise ToolError(f"it did not print the settings of {name}") from None

    def _run(self, command: str, *arguments: str) -> str:
        options = ["--no-provision", "--colored=no", f"--workdir={self._scratch}"]
        options += [f"--override={override}" for override in self._overrides]
        # A setting that cannot be worked out gives an exit code too, and is reported in the JSON.
        variables = {"TOX_DISCOVER": sys.executable}
        return self._tool.run(command, *options, *arguments, variables=variables, despite_error='"env"')
