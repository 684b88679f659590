"""Provide the files that make a container an ordinary machine: a locale, a time zone, and those of the network."""

import re
import shlex
from functools import partial
from pathlib import Path

from envdoctor.engines.cache import get_or_build
from envdoctor.engines.common import BuiltEnvironment, Engine
from envdoctor.engines.docker import tools_volume
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.dockerfile import SOURCES
from envdoctor.engines.docker.layers import BuildContainer
from envdoctor.engines.machine import compile_locale_script, install_timezones
from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.util.fs import atomic_write, content_hash

_LOCALE_FILE = re.compile(r"[^/]+/((?:LC_MESSAGES/SYS_)?LC_[A-Z]+)")
HOSTNAME, ADDRESS = "envdoctor", "127.0.1.1"
# What programs expect, even in a container without a network.
NETWORK_FILES = {
    "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n{ADDRESS} {HOSTNAME}\n",
    # Some libraries refuse to start without a name server. Nothing answers at this one.
    "/etc/resolv.conf": "nameserver 127.0.0.1\n",
}


def write_network_files(cache: Path) -> dict[str, Path]:
    """Return a local copy of each of NETWORK_FILES, for a container whose user cannot write them."""

    def write(folder: Path) -> None:
        for path, text in NETWORK_FILES.items():
            (folder / Path(path).name).write_text(text, encoding="utf-8")

    folder = get_or_build(cache, content_hash("network files", NETWORK_FILES), write)
    return {path: folder / Path(path).name for path in NETWORK_FILES}


def list_missing_files(
    engine: Engine, container: BuildContainer, built: BuiltEnvironment, settings: dict[str, str]
) -> dict[str, Path]:
    """Return a local copy of the settings' locale and time zone, by their paths, if the image lacks them."""
    resolvers, image, base = container.resolvers, built.handle, built.lock.base or built.handle
    locale, zone = settings.get("locale", "C"), settings.get("timezone", "UTC")
    if (locale, zone) == ("C", "UTC"):
        return {}

    def probe() -> list[str]:
        code = "from supervisor.machine import find_missing_data; print(*find_missing_data())"
        command = ["env", "-i", f"LANG={locale}", f"TZ={zone}", *tools_volume.python_command(code)]
        result = container.run_offline(image, shlex.join(command))
        if result.exit:
            raise SetupError("the image's locales and time zones could not be read", result.output)
        return result.output.split()

    key = ("missing data", image, locale, zone)
    missing = resolvers.resolutions.get_or_compute(key, list[str], probe, forever=True)
    files = {}
    if "LANG" in missing:
        build = partial(_compile_locale, engine, container.containers, base, locale)
        folder = get_or_build(resolvers.settings.cache, content_hash("locale", locale, base), build)
        files[f"/usr/lib/locale/{locale}"] = folder / "locale"
    if "TZ" in missing:
        files[f"/usr/share/zoneinfo/{zone}"] = (install_timezones(resolvers, zone) / zone).resolve()
    return files


def _compile_locale(engine: Engine, containers: Containers, base: str, name: str, folder: Path) -> None:
    """Compile a locale from the base's own `locales` package, since its data differs between releases."""
    spec = EnvironmentSpec(base=base, apt=("locales",), setup=(compile_locale_script(name),))
    try:
        image = engine.prepare(Recipe(run="", environment=spec), lambda _: None).handle
    except SetupError as error:
        raise Unavailable(f"locale cannot be set to {name}: {error.summary}", error.log) from None
    path = f"{SOURCES}/{name}"
    with containers.create(image, ["true"]) as container, containers.download(container, path) as archive:
        for member in archive:
            match = _LOCALE_FILE.fullmatch(member.name)
            file = archive.extractfile(member)
            if match and file:
                atomic_write(folder / "locale" / match[1], file.read())
