"""Write the commands that undo causes on the bad side, and run them there. If they fail, try stricter ones."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from envdoctor.doctor.lock_files import LockCommands
from envdoctor.doctor.model import FIX_SYNC, Fix, Side, Toolbox
from envdoctor.doctor.secrets import HIDDEN, HIDDEN_OTHER, hide_values
from envdoctor.outcome import Outcome
from envdoctor.privacy.redaction import redact
from envdoctor.search.causes.model import Cause, Culprit
from envdoctor.search.oracle import Oracle
from envdoctor.state import Difference, Edits, Key, State
from envdoctor.util.package_syntax import PACKAGE_SYNTAX, CommandWords
from envdoctor.util.units import parse_size
from envdoctor.util.versions import sort_key

_MACHINE_COMMANDS = {
    "umask": "umask {}",
    "open_files": "ulimit -n {}",
    "locale": "export LC_ALL={}",
    "timezone": "export TZ={}",
}
_DOCKER_OPTIONS = {"user": "--user {}", "shm": "--shm-size {}"}
_NO_NETWORK = re.compile(
    r"(?i)failed to establish|error sending request|name resolution|dns error|could not (?:resolve|connect)"
    r"|all attempts to connect"
)


class Way(Struct, frozen=True):
    """One way to write a fix. Each `level` is stricter: ranges, then the versions that were tried, then only those."""

    toolbox: Toolbox = Toolbox()
    level: int = 0
    lock: LockCommands | None = None


def list_ways(toolbox: Toolbox, causes: Sequence[Cause]) -> Iterator[Way]:
    """Yield the ways, the one that leaves most to the installer first."""
    differences = [change.difference for cause in causes for change in cause.changes]
    changes = [each for each in differences if each.kind in ("pip", "conda")]
    if toolbox.lock and toolbox.lock.sync and (changes or any(cause.instead for cause in causes)):
        lock = toolbox.lock
        # A package that is missing is a requirement of the project, and no mere limit.
        is_new = bool({each.name for each in changes} - {name for name, _ in lock.releases})
        if changes and not is_new and lock.releases.isdisjoint((each.name, each.bad) for each in changes):
            yield Way(toolbox, lock=LockCommands(then=lock.sync))
        for commands in lock.changes[-1:] if is_new else lock.changes:
            yield from (Way(toolbox, level, commands) for level in (0, 1))
    for level in range(2 + len(toolbox.pip)):
        yield Way(toolbox, level)


def write_fix(causes: Sequence[Cause], way: Way, good: Side, bad: Side) -> Fix:
    """Return the steps that undo the causes."""
    values: dict[Key, str | None] = {}
    changes: dict[Key, Culprit] = {}
    for cause in causes:
        if cause.instead:
            values |= cause.instead
            continue
        chosen = cause.changes
        if way.level == 0 and len(chosen) > 1:
            # It takes all of them to break it, so one is enough to fix it.
            chosen = [min(chosen, key=lambda each: (each.difference.key not in changes, each.difference.kind != "pip"))]
        changes |= {change.difference.key: change for change in chosen}
        # Companions are left to the installer, which cannot change what is no package.
        along = [key for key in cause.undone_with if way.level or key.kind not in PACKAGE_SYNTAX]
        keys = [*(change.difference.key for change in chosen), *(key for key in along if key.kind != "library")]
        values |= {key: cause.undo.get(key) for key in keys}
    other_keys = [key for key in values if key.kind not in PACKAGE_SYNTAX]
    others = [_undo_other(key, values, changes.get(key), way, good, bad) for key in other_keys]
    pins = _list_pins(values, changes, way, good, bad)
    if way.level == 0 and not way.lock:
        pins["pip"] |= {name: name for cause in causes for name in cause.dependents}
    packages = [_write_package_commands(kind, pins[kind], way, good, bad) for kind in PACKAGE_SYNTAX]
    packages.append(Fix([way.lock.then] if way.lock and way.lock.then else []))
    # What is in the way is moved first, and a package is installed again once its rival is gone.
    return sum([*(fix for fix in others if fix.folders), *packages, *others], Fix())


def _list_pins(
    values: Edits, changes: Mapping[Key, Culprit], way: Way, good: Side, bad: Side
) -> dict[str, dict[str, str | None]]:
    """Return the requirements by installer and by name. None removes a package."""
    pins: dict[str, dict[str, str | None]] = {kind: {} for kind in PACKAGE_SYNTAX}
    for key, value in values.items():
        change = changes.get(key) if way.level == 0 else None
        has_range = change and change.last_good and not change.untested
        if way.lock and value and key.kind == "pip" and not has_range and key.name not in good.indexes:
            value, change = _loosen(change.last_good or value if change else value, (bad.pip or {}).get(key.name)), None
        # conda may lack the release, and then pip has to do.
        if key.kind == "pip" and key.name in way.toolbox.conda_names and way.level < 2:
            key = Key("conda", way.toolbox.conda_names[key.name])
        if key.kind in pins:
            pins[key.kind][key.name] = value and _write_pin(key, value, change, good)
    return pins


def _loosen(version: str, current: str | None) -> str:
    """Return a limit in place of a version. A lock is also for other Pythons, which may need other releases."""
    wanted, own = sort_key(version, "version"), sort_key(current or "", "version")
    return f"<={version}" if wanted and own and wanted < own and "+" not in version else version


def _undo_other(key: Key, values: Edits, change: Culprit | None, way: Way, good: Side, bad: Side) -> Fix:
    remedies = way.toolbox.remedies.get(key)
    if not remedies:
        return _undo_setting(key, values[key], change, good, bad)
    is_replaced = key.kind == "install" and not change and Key("pip", key.name) in values
    return Fix() if is_replaced else remedies[min(way.level, len(remedies) - 1)]


def _write_package_commands(kind: str, pins: dict[str, str | None], way: Way, good: Side, bad: Side) -> Fix:
    words = _choose_words(kind, way)
    if way.lock and not way.lock.pip and kind != "apt":
        return Fix()
    if way.lock and way.level and any(pins.values()):
        # A lock drops what nothing needs any more.
        pins = {name: pin for name, pin in pins.items() if pin}
    arguments = defaultdict(list)
    for name, pin in sorted(pins.items(), key=lambda item: item[1] is not None):
        options = [way.toolbox.options.get(name, "") if kind == "pip" else ""]
        if pin and kind == "pip":
            index = good.indexes.get(name)
            is_named = index and redact(index) == index and not way.lock  # the project names its own indexes
            options += [f"--index-url {shlex.quote(str(index))}"] if is_named else []
        command = words.install if pin else words.remove
        arguments[" ".join(filter(None, [command, *options]))].append(pin or name)
    commands = [f"{command} {shlex.join(names)}" for command, names in arguments.items()]
    if kind == "apt":
        return Fix(advice=[command.removeprefix("sudo ") if bad.image else command for command in commands])
    has_conda = way.toolbox.conda or (way.lock and way.lock.conda)
    return Fix(advice=commands) if kind == "conda" and not has_conda else Fix(commands)


def _choose_words(kind: str, way: Way) -> CommandWords:
    toolbox = way.toolbox
    words = toolbox.pip[max(way.level - 2, 0)] if kind == "pip" else toolbox.conda if kind == "conda" else None
    words = words or PACKAGE_SYNTAX[kind].commands
    if locks := way.lock and {"pip": way.lock.pip, "conda": way.lock.conda}.get(kind):
        return locks
    is_alone = (way.level > 1 and kind != "apt") or (kind == "pip" and toolbox.has_needed_project)
    return CommandWords(words.install + " --no-deps" * is_alone, words.remove, words.operator)


def _write_pin(key: Key, version: str, change: Culprit | None, good: Side) -> str:
    """Return a requirement. For a change with known releases, it allows all before the first bad one."""
    syntax = PACKAGE_SYNTAX[key.kind]
    if key.kind == "pip" and key.name in good.editable:
        return f"--editable={good.editable[key.name]}"
    if key.name in good.urls and version == (good.pip or {}).get(key.name):
        return f"{key.name} @ {good.urls[key.name]}"
    if not (change and change.last_good and change.first_bad):
        return syntax.write_pin(key.name, version)
    last, first = sort_key(change.last_good, "version"), sort_key(change.first_bad, "version")
    if last is None or first is None or first < last:
        return syntax.write_pin(key.name, str(change.difference.good))
    # With a range, an installer that has several indexes could choose a stranger's release of a private package.
    is_exact = change.untested or key.name in good.indexes
    return syntax.write_pin(key.name, change.last_good if is_exact else f"<{change.first_bad}")


def _undo_setting(key: Key, value: str | None, change: Culprit | None, good: Side, bad: Side) -> Fix:
    kind, name = key
    if kind == "python":
        return Fix(advice=[f"Use Python {(change and change.last_good) or value}"])
    if kind == "env" and value is None:
        return Fix(settings=[f"unset {shlex.quote(name)}"])
    if kind == "env":
        shown = hide_values(Difference(*key, value, None), needed=True).good
        if shown in (HIDDEN, HIDDEN_OTHER) or redact(str(value)) != value:
            return Fix(advice=[f"Give {name} the value that it has on the good side"])
        return Fix(settings=[f"export {shlex.quote(name)}={shlex.quote(str(value))}"])
    if kind != "machine":
        return Fix(advice=[f"Remove {name}" if value is None else f"Copy {name} from {good.label}"])
    if name == "stack" and value:
        size = parse_size(value)
        return Fix(settings=[f"ulimit -s {size >> 10 if size else 'unlimited'}"])
    if value and name in _MACHINE_COMMANDS:
        return Fix(settings=[_MACHINE_COMMANDS[name].format(shlex.quote(value))])
    if bad.image and name in _DOCKER_OPTIONS:
        return Fix(advice=[f"Run the container with {_DOCKER_OPTIONS[name].format(value)}"])
    return Fix(advice=[f"Set {name} to {value}"])


class TriedFix(Struct, frozen=True):
    """The one line for all causes, if there is one. `problem` says why it is untested, or why there is none."""

    way: Way = Way()
    line: str | None = None
    # The trial in which it worked.
    state: State | None = None
    problem: str = ""
    # Whether every way to write it was run, and failed.
    has_failed: bool = False


def prove_fix(
    causes: Sequence[Cause], start: State, toolbox: Toolbox, oracle: Oracle, good: Side, bad: Side
) -> TriedFix:
    """Return the first fix with which the command passes, from the state of the bad side."""
    failed = ""
    for way in list_ways(toolbox, causes):
        fix = write_fix(causes, way, good, bad)
        if fix.advice or redact(fix.line) != fix.line:
            return TriedFix(way, problem=failed)
        if private := not way.lock and _find_unnamed_index(causes, good, bad):
            problem = f"It was not run: the installer might not ask the index of {private}."
            return TriedFix(way, fix.line, problem=problem)
        state = fix.apply_to(start).edit({FIX_SYNC: toolbox.lock.sync if way.lock and toolbox.lock else None})
        run = oracle.measure(state)
        if run.passed:
            return TriedFix(way, fix.line, state)
        if run.failed and run.classification.outcome is not Outcome.BUILD_FAILED:
            failed = failed or f"This was tried as a fix, and the command still fails: {fix.line}"
        elif not run.classification.outcome.measured or _NO_NETWORK.search(run.log):
            reason = "no package index answers" if run.ran else run.classification.summary
            return TriedFix(way, fix.line, problem=f"It could not be run here: {reason.rstrip('.')}.")
        else:
            error = run.classification.summary
            failed = failed or f"This was tried as a fix, and ends in an error: {fix.line}: {error}"
    return TriedFix(Way(toolbox), problem=failed, has_failed=True)


def _find_unnamed_index(causes: Sequence[Cause], good: Side, bad: Side) -> str | None:
    """Return a private package whose index a fix cannot name. Another index could have a stranger's by that name."""
    for name in (key.name for cause in causes for key, value in cause.undo.items() if value or key.kind == "install"):
        index = good.indexes.get(name) or bad.indexes.get(name)
        if name in good.unavailable or (index and (redact(index) != index or name not in good.indexes)):
            return name
    return None
