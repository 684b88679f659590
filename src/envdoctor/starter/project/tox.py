"""Ask tox for a project's test environments. Only tox knows its factors, substitutions and file formats."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from envdoctor.starter.project.tools import Tool, ToolError
from envdoctor.util.fs import decode_text

_CONFIG_FILES = {"tox.ini": "", "tox.toml": "", "setup.cfg": "[tox:tox]", "pyproject.toml": "[tool.tox"}
# Only the settings are wanted, so no plugin but tox-uv has to be installed. Each kind of file has its own prefixes.
_NO_PLUGINS = [f"{core}requires=tox" for core in ("tox.", "tox:tox.", "")]
_PLAIN_RUNNER = [f"{base}.runner=virtualenv" for base in ("testenv", "tool.tox.env_run_base", "env_run_base")]
_PYTHON_FACTOR = re.compile(r"(?<![^-])(?:py3\.?|3\.)(\d+)(?![^-])")
_OTHER_JOBS = re.compile(r"lint|flake|mypy|pyright|typ(e|ing)|\bdocs?\b|style|format|ruff|black|isort|pep8|bench")
_OWN_VARIABLES = re.compile(r"TOX_.*|PIP_.*|VIRTUAL_ENV|PYTHONHASHSEED|PYTHONIOENCODING")
SITE_PACKAGES = """"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')\""""
_BIN_FOLDER = '"$(dirname "$(command -v python)")"'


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
