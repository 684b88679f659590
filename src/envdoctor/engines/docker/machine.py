"""Give a container a recipe's machine settings. The supervisor applies the limits, the CPUs and the umask."""

import re
import shlex
import tarfile
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from envdoctor.engines.build import Resolvers
from envdoctor.engines.docker import tools_volume
from envdoctor.engines.docker.build_container import BuildContainer
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.dockerfile import SOURCES
from envdoctor.engines.local.folders import get_or_build
from envdoctor.engines.machine import compile_locale_script, install_timezones
from envdoctor.engines.protocol import BuiltEnvironment, Progress
from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.util.fs import atomic_write, content_hash
from envdoctor.util.sizes import parse_size

_LOCALE_FILE = re.compile(r"[^/]+/((?:LC_MESSAGES/SYS_)?LC_[A-Z]+)")


def container_options(settings: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings that the engine applies: those of the host configuration, and those of the container."""
    shm = parse_size(settings["shm"]) if "shm" in settings else None
    return {"shm_size": shm}, {"user": settings.get("user")}


def wrap_command(settings: dict[str, str], words: list[str]) -> list[str]:
    """Return a command that applies the settings as the supervisor does, and then runs `words`."""
    code = (
        "from supervisor.setup import machine_setup; "
        f"machine_setup.disable_core_dumps(); machine_setup.execute({settings})"
    )
    return [*tools_volume.python_command(code), "bash", "-c", 'exec "$@"', "bash", *words]


class MachineData:
    """Provides the locale and the time zone of the settings as files to copy in, so that no image is changed."""

    def __init__(
        self,
        client: Client,
        containers: Containers,
        resolvers: Resolvers,
        prepare: Callable[[Recipe, Progress], BuiltEnvironment],
    ) -> None:
        self._client = client
        self._containers = containers
        self._resolvers = resolvers
        self._prepare = prepare

    def list_missing_files(
        self, image: str, base: str, settings: dict[str, str], build_container: BuildContainer
    ) -> dict[str, Path]:
        """Return the local file or folder for each path that the image lacks. A locale is compiled on `base`."""
        locale, zone = settings.get("locale", "C"), settings.get("timezone", "UTC")
        if (locale, zone) == ("C", "UTC"):
            return {}

        def probe() -> list[str]:
            code = "from supervisor.machine import find_missing_data; print(*find_missing_data())"
            command = ["env", "-i", f"LANG={locale}", f"TZ={zone}", *tools_volume.python_command(code)]
            result = build_container.run_offline(image, shlex.join(command))
            if result.exit:
                raise SetupError("the image's locales and time zones could not be read", result.output)
            return result.output.split()

        key = ("missing data", image, locale, zone)
        missing = self._resolvers.resolutions.get_or_compute(key, list[str], probe, forever=True)
        files = {}
        if "LANG" in missing:
            build = partial(self._compile_locale, base, locale)
            folder = get_or_build(self._resolvers.settings.cache, content_hash("locale", locale, base), build)
            files[f"/usr/lib/locale/{locale}"] = folder / "locale"
        if "TZ" in missing:
            files[f"/usr/share/zoneinfo/{zone}"] = (install_timezones(self._resolvers, zone) / zone).resolve()
        return files

    def _compile_locale(self, base: str, name: str, folder: Path) -> None:
        """Compile a locale from the base's own `locales` package, since its data differs between releases."""
        spec = EnvironmentSpec(base=base, apt=("locales",), setup=(compile_locale_script(name),))
        try:
            image = self._prepare(Recipe(run="", environment=spec), lambda _: None).handle
        except SetupError as error:
            raise Unavailable(f"locale cannot be set to {name}: {error.summary}", error.log) from None
        with self._containers.create(image, ["true"], host_options={"network_mode": "none"}) as container:
            chunks, _ = self._client.api.get_archive(container, f"{SOURCES}/{name}")
            content = BytesIO(b"".join(chunks))
        with tarfile.open(fileobj=content) as archive:
            for member in archive:
                path = _LOCALE_FILE.fullmatch(member.name)
                file = archive.extractfile(member)
                if path and file:
                    atomic_write(folder / "locale" / path[1], file.read())
