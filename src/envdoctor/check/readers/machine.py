"""Read the user's configuration from this machine.

Probe commands come from somebody else's results, so they run only with consent.
"""

import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from envdoctor.check.data.build import build_axes, build_check_data
from envdoctor.check.model import NOT_INSTALLED, CheckAxis, CheckData, Component, UserConfig
from envdoctor.check.readers.paste import clean_matches
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.matrix.model import NONE, Probe
from envdoctor.packages.ecosystem import InstalledPackages
from envdoctor.packages.interpreter import find_interpreter
from envdoctor.privacy.variables import may_show
from envdoctor.results.model import AxisInfo, Results
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import CONDA, FIX_COMMANDS, PACKAGE_SYNTAX, PIP, canonical_name
from envdoctor.util.platforms import host_platform, platform_name
from envdoctor.util.text import one_line

log = logging.getLogger(__name__)

# Results choose which variables are read, and what is read is printed, perhaps into a public log.
_PLAIN_SETTING = re.compile(r"[\w.,:=/+ -]{0,19}|/[\w./:+-]{0,200}")
_HIDDEN = "(set, not shown)"
PROBE_SECONDS = 20
_MAX_PROBE_BYTES = 1 << 20
_COULD_NOT_RUN_EXITS = (126, 127)


class MachineReader:
    """Reads the packages, variables and settings that a matrix is about, for one Python.

    Each probe runs at most once. Unless `run_probes` is set, the user is first asked at the terminal.
    """

    def __init__(self, python: str | None, *, run_probes: bool) -> None:
        self._python = python
        self._run_probes = run_probes
        self._interpreter = find_interpreter(python)
        active_prefix = os.environ.get("CONDA_PREFIX") if python is None else None
        self._packages = InstalledPackages(self._interpreter, active_prefix)
        # Each probe's output, or None if it was not allowed to run.
        self._outputs: dict[str, str | None] = {}

    def read(self, results: Results, chosen: Mapping[str, str]) -> tuple[CheckData, UserConfig]:
        """Return the check data with this machine's commands, and each axis's value that is chosen or can be known."""
        # A version that is given by hand is about some other environment than the one that happens to be on PATH.
        is_elsewhere = self._python is None and any(
            axis.name in chosen and (axis.versions or axis.is_date) for axis in build_axes(results)
        )
        data = build_check_data(results, FIX_COMMANDS if is_elsewhere else FIX_COMMANDS | self._packages.fix_commands())
        versions = {package.key: self._read_version(package) for package in data.list_components()}
        installed = {key: version for key, version in versions.items() if version is not None}
        python = self._interpreter
        platform = platform_name(python.system, python.machine) if python else host_platform()
        config = UserConfig(installed={} if is_elsewhere else installed, is_chosen=is_elsewhere, platform=platform)
        for position, axis in enumerate(data.axes):
            value = chosen.get(axis.name) or _axis_value(data, position, installed)
            if value:
                config.values[axis.name] = value
            probe = results.axis_info.get(axis.name, AxisInfo()).probe
            # A program may be present although its package is not, for example if it was built by hand.
            if probe and (not value or value == NOT_INSTALLED):
                self._add_probe_value(axis, probe, config)
        return data, config

    def _add_probe_value(self, axis: CheckAxis, probe: Probe, config: UserConfig) -> None:
        shown = _format_command(probe.run)
        if probe.run not in self._outputs:
            is_allowed = self._ask_consent(one_line(axis.name), shown)
            self._outputs[probe.run] = _run_probe(probe.run, self._python) if is_allowed else None
        output = self._outputs[probe.run]
        if output is None:
            config.values.pop(axis.name, None)
            config.notes.append(f"To read {axis.name}, allow this command with --run-probes: {shown}")
        elif found := clean_matches(axis, RegexSearch().find(probe.match, output)):
            config.values[axis.name] = found[0]
        else:
            config.notes.append(f"The probe for {axis.name} gave no reading: {shown}")

    def _ask_consent(self, axis: str, command: str) -> bool:
        if self._run_probes:
            print(f"Reading {axis} with: {command}", file=sys.stderr)
            return True
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        question = f"To read {axis}, the results ask to run:\n  {command}\nRun it? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def _read_version(self, package: Component) -> str | None:
        """Return the version, NOT_INSTALLED, or None if it cannot be known."""
        if package.kind == "env":
            return os.environ.get(package.name, NOT_INSTALLED)
        if package.kind == "machine":
            return _read_setting(package.name)
        if package.kind == "python":
            return self._interpreter.version if self._interpreter else None
        name = PACKAGE_SYNTAX[package.kind].canonical_name(package.name)
        versions = self._packages.read_versions(package.kind)
        if versions and name in versions:
            return versions[name]
        absent = None if versions is None else NOT_INSTALLED
        if package.kind == CONDA.kind:
            # What the matrix took from conda, the user may have from pip.
            return (self._packages.read_versions(PIP.kind) or {}).get(canonical_name(name), absent)
        return absent


def _read_setting(name: str) -> str | None:
    if os.name != "posix":
        return None
    from envdoctor.supervisor.machine import read_settings

    return read_settings().get(name)


def _axis_value(data: CheckData, position: int, installed: dict[str, str]) -> str | None:
    """Return the value of an axis that the installed versions amount to, or None if it cannot be known."""
    axis = data.axes[position]
    if not axis.packages or any(package.key not in installed for package in axis.packages):
        return None
    present = [package for package in axis.packages if installed[package.key] != NOT_INSTALLED]
    if len(present) > 1:
        return None  # two packages of one axis write the same files, and either may have been installed last
    if present:
        package = present[0]
        if package.kind == "env":
            return _describe_variable(axis, package, installed[package.key])
        return axis.label_version(package, installed[package.key])
    if axis.packages[0].kind == "env":
        return NONE
    for cell in data.cells:
        # A cell that leaves a package out may still have it as a dependency.
        if cell.values[position] == NONE and not (cell.held and cell.held[position]):
            return NONE
    return NOT_INSTALLED


def _describe_variable(axis: CheckAxis, variable: Component, content: str) -> str:
    """Return the content of a variable as it is shown. What could be a secret is hidden."""
    if content in ("", NONE, "unset"):
        return f'"{content}"'
    if any(value.name == content for value in axis.values):
        return content
    if _PLAIN_SETTING.fullmatch(content) and may_show(variable.name, content, needed=True):
        return content
    return _HIDDEN


def _format_command(command: str) -> str:
    """Return the command with every character visible, so that nothing is hidden from the person who allows it."""
    if command.isprintable() and "    " not in command:
        return command
    return ascii(command).replace("    ", "␣" * 4)


def _run_probe(command: str, python: str | None) -> str:
    """Return the command's output, or "" if it could not be run or took too long.

    Other failures keep their output, because some programs print their version and exit with 1.
    """
    log.debug("Running probe: %s", _format_command(command))
    variables = dict(os.environ)
    if python and (os.sep in python or Path(python).is_dir()):
        # A probe that runs `python` must use the environment that --python names.
        folder = Path(python, "bin") if Path(python).is_dir() else Path(python).parent
        variables["PATH"] = os.pathsep.join([str(folder.absolute()), *os.get_exec_path()])
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                ["bash", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables,
                start_new_session=True,
            )
        except (OSError, ValueError):
            return ""
        try:
            status = process.wait(PROBE_SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status in _COULD_NOT_RUN_EXITS:
            return ""
        output.seek(0)
        return decode_text(output.read(_MAX_PROBE_BYTES))
