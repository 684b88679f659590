"""Write the command that undoes a cause on the bad side."""

import shlex
from collections.abc import Mapping

from envdoctor.diagnose.model import HIDDEN, HIDDEN_OTHER, Side
from envdoctor.privacy.redaction import redact
from envdoctor.search.causes.model import Cause, Culprit
from envdoctor.state import Difference, Key
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.sizes import parse_size
from envdoctor.util.versions import sort_key

_MACHINE_COMMANDS = {
    "umask": "umask {}",
    "open_files": "ulimit -n {}",
    "locale": "export LC_ALL={}",
    "timezone": "export TZ={}",
}
_DOCKER_OPTIONS = {"user": "--user {}", "shm": "--shm-size {}"}


def write_fix(cause: Cause, differences: Mapping[Key, Difference], good: Side, bad: Side) -> str:
    """Return shell commands where there are any, and otherwise a sentence."""
    # Companions are left to the installer. It cannot change Python, or what is no package.
    along = [Culprit(differences[key]) for key in cause.undone_with if key.kind not in PACKAGE_SYNTAX]
    changes = [*cause.changes, *along]
    commands = []
    for kind in PACKAGE_SYNTAX:
        packages = [change for change in changes if change.difference.kind == kind]
        commands += _write_package_commands(kind, packages, good, bad)
    advice = []
    for change in changes:
        difference = change.difference
        command = _write_setting_command(difference)
        if command:
            commands.append(command)
        elif difference.kind not in PACKAGE_SYNTAX:
            advice.append(_write_advice(change, good, bad))
    return "; then ".join(filter(None, [*advice, " && ".join(commands)]))


def _write_package_commands(kind: str, changes: list[Culprit], good: Side, bad: Side) -> list[str]:
    install, remove = PACKAGE_SYNTAX[kind].commands.install, PACKAGE_SYNTAX[kind].commands.remove
    if kind == "pip" and bad.interpreter:
        python = shlex.quote(bad.label if bad.source == "environment" else bad.interpreter)
        if "pip" in (bad.pip or {}) | (bad.conda or {}):
            program = shlex.quote(bad.interpreter)
            install, remove = f"{program} -m {install}", f"{program} -m {remove}"
        else:
            install, remove = f"uv pip install --python {python}", f"uv pip uninstall --python {python}"
    elif kind == "conda" and bad.interpreter:
        prefix = f"--prefix {shlex.quote(bad.interpreter.rsplit('/', 2)[0])}"
        install, remove = f"{install} {prefix}", f"{remove} {prefix}"
    elif kind == "apt" and bad.image:
        install, remove = install.removeprefix("sudo "), remove.removeprefix("sudo ")
    arguments = {remove: [change.difference.name for change in changes if change.difference.good is None]}
    for change in changes:
        if change.difference.good is not None:
            index = good.indexes.get(change.difference.name) if kind == "pip" else None
            words = f"{install} --index-url {shlex.quote(index)}" if index and redact(index) == index else install
            arguments.setdefault(words, []).append(_write_pin(change, good))
    return [f"{words} {shlex.join(names)}" for words, names in arguments.items() if names]


def _write_pin(change: Culprit, good: Side) -> str:
    """Return a requirement that keeps a package on the good side of its first bad release."""
    difference = change.difference
    syntax = PACKAGE_SYNTAX[difference.kind]
    if difference.name in good.urls:
        return f"{difference.name} @ {good.urls[difference.name]}"
    last, first = sort_key(change.last_good or "", "version"), sort_key(change.first_bad or "", "version")
    # With a range, an installer that has several indexes could choose a stranger's release of a private package.
    is_exact = difference.kind == "apt" or change.untested or difference.name in good.indexes
    if last is None or first is None or first < last:
        return syntax.write_pin(difference.name, str(difference.good))
    return syntax.write_pin(difference.name, str(change.last_good) if is_exact else f"<{change.first_bad}")


def _write_setting_command(difference: Difference) -> str | None:
    if difference.kind == "env" and difference.good is None:
        return f"unset {shlex.quote(difference.name)}"
    value = str(difference.good)
    if difference.kind == "env" and value not in (HIDDEN, HIDDEN_OTHER) and redact(value) == value:
        return f"export {shlex.quote(difference.name)}={shlex.quote(value)}"
    if difference.key == Key("machine", "stack") and difference.good:
        size = parse_size(difference.good)
        return f"ulimit -s {size >> 10 if size else 'unlimited'}"
    if difference.kind == "machine" and difference.good and difference.name in _MACHINE_COMMANDS:
        return _MACHINE_COMMANDS[difference.name].format(shlex.quote(difference.good))
    return None


def _write_advice(change: Culprit, good: Side, bad: Side) -> str:
    difference = change.difference
    if difference.kind == "python":
        return f"Use Python {change.last_good or difference.good}"
    if difference.kind == "file":
        return f"Remove {difference.name}" if difference.good is None else f"Copy {difference.name} from {good.label}"
    if difference.kind == "env":
        return f"Give {difference.name} the value that it has on the good side"
    if bad.image and difference.name in _DOCKER_OPTIONS:
        return f"Run the container with {_DOCKER_OPTIONS[difference.name].format(difference.good)}"
    return f"Set {difference.name} to {difference.good}"
