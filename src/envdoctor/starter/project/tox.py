"""Ask tox for a project's test environments. Only tox knows its factors, substitutions and file formats."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.util.fs import decode_text
from envdoctor.util.programs import run_program
from envdoctor.util.text import one_line

_CONFIG_FILES = {"tox.ini": "", "tox.toml": "", "setup.cfg": "[tox:tox]", "pyproject.toml": "[tool.tox"}
# Only the settings are wanted, so no plugin has to be installed. Each kind of file has its own prefixes.
_OVERRIDES = [
    *(f"{core}requires=tox" for core in ("tox.", "tox:tox.", "")),
    *(f"{base}.runner=virtualenv" for base in ("testenv", "tool.tox.env_run_base", "env_run_base")),
]
_PYTHON_FACTOR = re.compile(r"(?<![^-])(?:py3\.?|3\.)(\d+)(?![^-])")
_OTHER_JOBS = re.compile(r"lint|flake|mypy|pyright|typ(e|ing)|\bdocs?\b|style|format|ruff|black|isort|pep8|bench")
_OWN_VARIABLES = re.compile(r"TOX_.*|PIP_.*|VIRTUAL_ENV|PYTHONHASHSEED|PYTHONIOENCODING")
_SITE_PACKAGES = """"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')\""""
_BIN_FOLDER = '"$(dirname "$(command -v python)")"'
_TIMEOUT_SECONDS = 120


class ToxError(EnvdoctorError):
    """tox could not read the configuration."""


class ToxEnvironment(Struct, frozen=True):
    """The settings of one environment. Its paths are those of this machine."""

    deps: list[str]
    extras: list[str]
    dependency_groups: list[str]
    set_env: dict[str, str]
    change_dir: str
    commands_pre: list[str]
    commands: list[str]


def has_tox_config(folder: Path) -> bool:
    """Return whether a project configures tox."""
    for name, marker in _CONFIG_FILES.items():
        if (folder / name).is_file() and marker in decode_text((folder / name).read_bytes()):
            return True
    return False


class Tox:
    """tox, for one project. It writes only to `scratch`."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch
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
            raise ToxError(f"it could not work out {' and '.join(unknown) or 'the settings'} of {name}") from None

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
            rf"{scratch}/[^/]+/lib\w*/[^/]+/site-packages": _SITE_PACKAGES,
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
            raise ToxError(one_line(output)[-300:]) from None

    def _run(self, command: str, *arguments: str) -> str:
        options = ["--no-provision", "--colored=no", f"--workdir={self._scratch}"]
        options += [f"--override={override}" for override in _OVERRIDES]
        # With the user's variables, {env:TOKEN} would put a secret into the matrix.
        env = {"PATH": os.defpath, "HOME": str(self._scratch), "TOX_DISCOVER": sys.executable}
        words = [sys.executable, "-I", "-B", "-m", "tox", command, *options, *arguments]
        try:
            done = run_program(words, _TIMEOUT_SECONDS, "", name="it", cwd=self._folder, env=env)
        except Unavailable as error:
            raise ToxError(error.summary.strip()) from None
        # A setting that cannot be worked out gives an exit code too, and is reported in the JSON.
        if done.returncode and '"env"' not in done.stdout:
            raise ToxError(one_line(done.stdout + done.stderr)[-300:])
        return done.stdout
