"""Decide which of the shell's variables a real environment gets, and which of them are differences."""

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise

from envdoctor.doctor.model import Side
from envdoctor.doctor.real.environment import ACTIVATION_VARIABLES, Environment
from envdoctor.privacy.variables import may_show, split_variables
from envdoctor.privacy.words import is_secret_name
from envdoctor.search.causes.model import ENDS, End
from envdoctor.state import Key, State
from envdoctor.trials.in_place.view import FileEdits, is_inside, resolve_folder

_SEARCH_PATHS = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH")
_LOGIN_FILES = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .pgpass .pypirc .npmrc .git-credentials .config/gh .config/gcloud "
    ".cache/huggingface/token"
)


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
