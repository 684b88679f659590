"""Apply a request's machine settings, and check that they took effect."""

import json
import os
import pwd
import resource
import signal
import sys
from collections.abc import Sequence

from .. import libc, machine
from ..protocol import Reply, Request
from . import isolation

_LOCALE_PREFIXES = ("LANG", "LC_", "LOCPATH", "TZ")


def apply_settings(settings: dict[str, str], pipes: Sequence[int] = ()) -> None:
    """Give this process the settings, except those that come from a mount or a variable.

    A new user is given the `pipes`, so that it can open /dev/stdout.
    """
    os.umask(int(settings.get("umask", "022"), 8))
    if "cpus" in settings and hasattr(os, "sched_setaffinity"):
        # Start at a random CPU, so that parallel cells do not all share the first.
        cpus = sorted(os.sched_getaffinity(0))
        first = int.from_bytes(os.urandom(2), "big") % len(cpus)
        os.sched_setaffinity(0, (cpus[first:] + cpus[:first])[: int(settings["cpus"])])
    if "stack" in settings:
        _set_limit(resource.RLIMIT_STACK, _parse_limit(settings["stack"]))
    if "open_files" in settings:
        _set_limit(resource.RLIMIT_NOFILE, int(settings["open_files"]))
    if _changes_user(settings):
        for pipe in pipes:
            os.fchown(pipe, int(settings["user"]), -1)
        _become_user(int(settings["user"]))


def check_settings(request: Request, scratch: str, env: dict[str, str]) -> Reply:
    """Apply the settings, as each step will, and return what a process then reads.

    The reply has `refusal` if a setting did not take effect. A new user is given the scratch folder.
    """
    own_variables = _swap_locale_variables(env)
    try:
        # Settings cannot all be undone, so they need a child process. That would add a third to the cost of an attempt.
        return _read_in_child(request, scratch) if request.get("machine") else _apply_and_read(request, scratch)
    finally:
        _swap_locale_variables(own_variables)


def _swap_locale_variables(variables: dict[str, str]) -> dict[str, str]:
    """Give this process the locale and time zone of `variables`, and return those that it had."""
    previous = {name: os.environ.pop(name) for name in os.environ if name.startswith(_LOCALE_PREFIXES)}
    os.environ.update({name: value for name, value in variables.items() if name.startswith(_LOCALE_PREFIXES)})
    return previous


def _read_in_child(request: Request, scratch: str) -> Reply:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            with open(writer, "w", encoding="utf-8") as pipe:
                json.dump(_apply_and_read(request, scratch), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    reply: Reply = json.loads(text or '{"refusal": "the machine settings could not be read back"}')
    return reply


def execute(settings: dict[str, str], scratch: str | None = None) -> None:
    """Apply the settings, and replace this process with the command in its arguments. It is for `matrix shell`.

    `scratch` is the shell's folder on the local engine, where no container provides the user and /dev/shm.
    """
    # Python may have set LC_CTYPE for itself, so take the variables that it was started with.
    env = dict(os.environ)
    if "LC_CTYPE=" not in libc.read("/proc/self/environ"):
        env.pop("LC_CTYPE", None)
    shm = settings.get("shm") if scratch else None
    with isolation.isolate({"shm": shm}, ""):
        reply = check_settings({"machine": settings}, scratch or os.getcwd(), env)
        if "refusal" in reply:
            sys.exit(reply["refusal"])
        apply_settings(settings)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(sys.argv[1], sys.argv[1:], env)


def _parse_limit(text: str) -> int:
    """Return the bytes in a normalized size, such as 64M or unlimited."""
    return resource.RLIM_INFINITY if text == "unlimited" else int(text[:-1]) * machine.SIZE_UNITS.get(text[-1], 1)


def _apply_and_read(request: Request, scratch: str) -> Reply:
    settings = request.get("machine", {})
    if _changes_user(settings):
        _give_folder(scratch, int(settings["user"]))
    apply_settings(settings)
    found = machine.read_settings()
    for name, value in settings.items():
        if found.get(name) != value:
            return {"refusal": f"{name} cannot be set to {value} here: it reads {found.get(name, 'nothing')}"}
    for folder in (scratch, *request.get("protect", [])):
        if not os.access(folder, os.R_OK | os.X_OK):
            return {"refusal": f"user {found['user']} cannot read {folder}; use Docker, or a folder that all can read"}
    return {"machine": found, "missing_data": machine.find_missing_data()}


def _set_limit(kind: int, soft: int) -> None:
    """Set a soft limit, and raise the hard limit if it must. A refusal shows when the limit is read back."""
    _, hard = resource.getrlimit(kind)
    for limits in ((soft, hard), (soft, soft)):
        try:
            resource.setrlimit(kind, limits)
        except (OSError, ValueError, OverflowError):
            continue
        return


def _changes_user(settings: dict[str, str]) -> bool:
    """Return whether the settings name another user, and this process may become that user."""
    return os.geteuid() == 0 and settings.get("user", "0") != "0"


def _become_user(user: int) -> None:
    try:
        group = pwd.getpwuid(user).pw_gid
    except KeyError:
        group = user
    os.setgroups([])
    os.setgid(group)
    os.setuid(user)


def _give_folder(folder: str, user: int) -> None:
    os.chown(folder, user, -1)
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not os.path.ismount(os.path.join(parent, name))]
        for name in (*folders, *files):
            os.chown(os.path.join(parent, name), user, -1, follow_symlinks=False)


def disable_core_dumps() -> None:
    """Set the soft limit only, since many repros start with `ulimit -c unlimited`.

    Linux ignores a limit of 0 when dumps go to a program, as on Ubuntu and WSL. A limit of 1 stops both kinds.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))
