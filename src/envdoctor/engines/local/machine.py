"""Give a local process a recipe's machine settings, and the locale or time zone that this machine lacks."""

import platform
import sys
from pathlib import Path

from envdoctor.engines.build import SYSTEM_PATH, Resolvers
from envdoctor.engines.local.folders import get_or_build
from envdoctor.engines.local.supervisor_pool import SUPERVISOR_PARENT
from envdoctor.engines.machine import compile_locale_script, install_timezones
from envdoctor.engines.supervisor_client import python_command
from envdoctor.errors import Unavailable
from envdoctor.supervisor.machine import has_locale, has_timezone
from envdoctor.util.fs import content_hash
from envdoctor.util.programs import run_program

_COMPILE_SECONDS = 120


def install_missing_data(resolvers: Resolvers, settings: dict[str, str]) -> dict[str, str]:
    """Install what is missing in the cache, and return the variables that point to it."""
    variables = {}
    locale, zone = settings.get("locale"), settings.get("timezone")
    if locale and not has_locale(locale):
        key = content_hash("locale", locale, platform.libc_ver())
        folder = get_or_build(resolvers.settings.cache, key, lambda folder: _compile_locale(locale, folder))
        variables["LOCPATH"] = str(folder)
    if zone and not has_timezone(zone, {}):
        variables["TZDIR"] = str(install_timezones(resolvers, zone))
    return variables


def wrap_command(settings: dict[str, str], scratch: str, words: list[str]) -> list[str]:
    """Return a command that applies the settings as the supervisor does, and then runs `words`."""
    if not settings:
        return words
    code = f"from supervisor.setup.machine_setup import execute; execute({settings}, {scratch!r})"
    return [*python_command(sys.executable, SUPERVISOR_PARENT, code), *words]


def _compile_locale(name: str, folder: Path) -> None:
    command = ["bash", "-c", compile_locale_script(name)]
    advice = "Install the locale on this machine, or use Docker."
    env = {"PATH": SYSTEM_PATH}
    done = run_program(command, _COMPILE_SECONDS, advice, name="localedef", cwd=folder, env=env, umask=0o022)
    if done.returncode:
        raise Unavailable(
            f"locale cannot be set to {name}: this machine has no source for it; on Debian, install locales",
            done.stderr,
        )
