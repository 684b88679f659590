"""Get base images: pull one or build a Debian one locally, and probe what it contains."""

import re
from typing import Any

import docker
import msgspec

from envdoctor.engines.build import BuildContext, Resolvers
from envdoctor.engines.cache import record_use
from envdoctor.engines.docker import debian
from envdoctor.engines.docker.containers import IMAGE_LABEL, LAYERS, Containers
from envdoctor.engines.docker.debian import BASES
from envdoctor.engines.docker.pull import pull_image, qualify_name, shorten_name
from envdoctor.engines.machine import read_cpu_flags
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.apt.settings import DPKG_QUERY_SCRIPT, parse_dpkg_query
from envdoctor.packages.debug_log import log_operation
from envdoctor.util.fs import content_hash, lock_path

_PROBE_SCRIPT = f"""
echo "machine $HOSTTYPE"; echo "libc $(getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | head -n 1)"
grep -m1 -E '^(flags|Features)' /proc/cpuinfo; {DPKG_QUERY_SCRIPT}
"""


class Base(msgspec.Struct, frozen=True):
    """A base image, and what the probe found in it."""

    id: str
    machine: str
    glibc: str
    cpu_flags: list[str]
    apt: dict[str, str]
    made_locally: bool = False

    @property
    def wheel_platform(self) -> str:
        """Return the platform of the wheels that run in it, as uv names that."""
        return f"{self.machine}-manylinux_{'2_28' if int(self.glibc.split('.')[1]) >= 28 else '2_17'}"


class Bases:
    """Finds base images, and remembers the result for the rest of the run."""

    def __init__(self, containers: Containers, resolvers: Resolvers) -> None:
        self._client = containers.client
        self._containers = containers
        self._resolvers = resolvers
        self._supervisors = SupervisorPool()
        self._found: dict[tuple[str, str | None], Base | SetupError] = {}

    def get(self, name: str, platform: str | None, context: BuildContext) -> Base:
        """Return the base for a name and a platform. It is looked up once in a run, even if that fails.

        With no platform, a name means the engine's own platform, and an id means whichever that image has.
        """
        # One lock for all platforms: in the classic image store, a pull moves the tag to the platform that it got.
        with lock_path(self._resolvers.settings.cache / "bases" / re.sub(r"\W", "-", qualify_name(name))[-200:]):
            if (name, platform) not in self._found:
                try:
                    self._found[name, platform] = self._find(name, platform, context)
                except SetupError as error:
                    self._found[name, platform] = error
        found = self._found[name, platform]
        if isinstance(found, SetupError):
            raise type(found)(found.summary, found.log)
        return found

    def close(self) -> None:
        """Stop any mmdebstrap that is running."""
        self._supervisors.close()

    def _find(self, name: str, platform: str | None, context: BuildContext) -> Base:
        """Pull the base. If that fails, use the engine's copy, or else build Debian locally."""
        if name.startswith("sha256:"):
            return self._find_by_id(name, platform)
        platform = platform or self._client.platform
        full_name = qualify_name(name)
        error = self._pull(full_name, platform, context)
        image = self._find_local_image(name, platform) or self._find_local_image(full_name, platform)
        if image:
            if error and not self._resolvers.settings.no_download:
                context.progress(f"using the engine's copy, since {error.summary}")
            return self._probe(name, image, made_locally=False)
        suite = debian.find_suite(full_name)
        if suite and isinstance(error, Unavailable):
            image = self._bootstrap_debian(suite, platform, error, context)
            return self._probe(name, image, made_locally=True)
        other = self._client.image(name)
        if other and not error:
            raise _wrong_platform_error(name, other, platform)
        raise error or Unavailable(f"base {name} has no image for {platform}")

    def _find_by_id(self, name: str, platform: str | None) -> Base:
        stored = self._client.image(name)
        if not stored:
            raise Unavailable(f"base {name} is not on this engine")
        image = self._find_local_image(name, platform or _read_platform(stored))
        if not image:
            raise _wrong_platform_error(name, stored, platform)
        return self._probe(name, image, any(tag.startswith(BASES) for tag in stored.get("RepoTags") or ()))

    def _bootstrap_debian(self, suite: str, platform: str, error: Unavailable, context: BuildContext) -> str:
        """Return the id of a locally built Debian image, and build it if needed. `error` is why the pull failed."""
        architecture = platform.partition("/")[2]
        tag = f"debian-{suite}-{architecture}"
        if not debian.is_current(self._client, tag):
            if obstacle := debian.find_obstacle():
                raise Unavailable(f"{error.summary}; it could be made locally, but {obstacle}")
            context.progress(f"making Debian {suite} with mmdebstrap, since {error.summary}")
            debian.bootstrap(self._client, self._supervisors, suite, architecture, tag, context)
        image = self._find_local_image(f"{BASES}:{tag}", platform)
        if not image:
            raise Unavailable(f"{error.summary}; the base that was made locally is not for {platform}")
        record_use(self._resolvers.settings.cache, tag)
        return image

    def _find_local_image(self, name: str, platform: str) -> str | None:
        """Return an id that means the image for this platform, if the engine has it."""
        image = self._client.image(name)
        if image and platform != self._client.platform and self._client.has_containerd_store:
            image = self._separate_platform(image, platform)
        return str(image["Id"]) if image and _read_platform(image) == platform else None

    def _separate_platform(self, image: dict[str, Any], platform: str) -> dict[str, Any] | None:
        """Return a copy of one platform's image. Its own id keeps containers and cached layers on that platform.

        In the containerd store, one id covers all platforms, and means the engine's own if that is present.
        """
        if image.get("Comment") == IMAGE_LABEL:
            return image
        key = content_hash(image["Id"], platform)
        if not self._client.image(f"{LAYERS}:{key}"):
            try:
                copy = self._containers.copy_image(image["Id"], platform=platform)
            except docker.errors.NotFound:
                return None
            self._client.api.tag(copy, LAYERS, key)
        record_use(self._resolvers.settings.cache, key)
        return self._client.image(f"{LAYERS}:{key}")

    def _pull(self, name: str, platform: str, context: BuildContext) -> SetupError | None:
        """Pull an image, and return the error if that fails. A tag can move, so it is pulled again once an hour."""
        short = shorten_name(name)
        if self._resolvers.settings.no_download:
            return Unavailable(f"base {short} is not on this engine, and downloads are turned off")

        def pull() -> bool:
            context.progress(f"pulling {short}")
            log_operation(f"Pulling {name} for {platform}")
            pull_image(self._client, name, platform, context.seconds_left)
            return True

        try:
            if self._find_local_image(short, platform) or self._find_local_image(name, platform):
                self._resolvers.resolutions.get_or_compute(("pull", name, platform), bool, pull)
            else:
                pull()
        except SetupError as error:
            return error
        return None

    def _probe(self, name: str, image: str, made_locally: bool) -> Base:
        """Run a script in the image to read its architecture, glibc and packages. The result is cached."""

        def probe() -> Base:
            try:
                with self._containers.create(image, ["bash", "-c", _PROBE_SCRIPT]) as container:
                    text = self._containers.read_output(container)
            except docker.errors.APIError as error:
                if "bash" not in str(error.explanation):
                    raise
                raise SetupError(f"base {name} has no bash, which runs every recipe; choose another base") from None
            machine = re.search(r"^machine (\S+)", text, re.M)
            glibc = re.search(r"(?i)^libc .*(?:glibc|gnu libc).* (2\.\d+)$", text, re.M)
            if not machine:
                raise Unavailable(f"this engine cannot run base {name}; another platform needs emulation", text)
            if not glibc:
                raise SetupError(f"base {name} has no glibc, which conda-forge's programs need; choose another base")
            return Base(image, machine[1], glibc[1], read_cpu_flags(text), parse_dpkg_query(text), made_locally)

        # The CPU flags are the engine's, so a remote engine has its own entry.
        key = ("base", image) if self._client.is_local else ("base", image, self._client.info.get("ID"))
        return self._resolvers.resolutions.get_or_compute(key, Base, probe, forever=True)


def _read_platform(image: dict[str, Any]) -> str:
    return f"{image.get('Os')}/{image.get('Architecture')}"


def _wrong_platform_error(name: str, image: dict[str, Any], platform: str | None) -> Unavailable:
    actual = _read_platform(image)
    return Unavailable(f"base {name} is an image for {actual}, not for {platform}; set platform to {actual}")
