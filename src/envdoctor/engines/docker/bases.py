"""Get base images: pull one or build a Debian one locally, and probe what it contains."""

import re

import docker
import msgspec

from envdoctor.engines.build import BuildContext, Resolvers
from envdoctor.engines.cache_usage import record_use
from envdoctor.engines.debug_log import log_operation
from envdoctor.engines.docker import debian
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.debian import BASES
from envdoctor.engines.docker.pull import pull_image, qualify_name, shorten_name
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError, Unavailable
from envdoctor.host.cpu import read_cpu_flags
from envdoctor.packages.apt.manager import DPKG_QUERY_SCRIPT, parse_dpkg_query
from envdoctor.util.file_lock import lock_path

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


class Bases:
    """Finds base images, and remembers the result for the rest of the run."""

    def __init__(self, client: Client, containers: Containers, resolvers: Resolvers) -> None:
        self._client = client
        self._containers = containers
        self._resolvers = resolvers
        self._supervisors = SupervisorPool()
        self._found: dict[tuple[str, str], Base | SetupError] = {}

    def get(self, name: str, platform: str, context: BuildContext) -> Base:
        """Return the base for a name and a platform. It is looked up once in a run, even if that fails."""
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

    def _find(self, name: str, platform: str, context: BuildContext) -> Base:
        """Pull the base. If that fails, use the engine's copy, or else build Debian locally."""
        if name.startswith("sha256:"):
            stored = self._client.image(name)
            if not stored:
                raise Unavailable(f"base {name} is not on this engine")
            made_locally = any(tag.startswith(BASES) for tag in stored["RepoTags"] or ())
            return self._probe(name, name, made_locally)
        full_name = qualify_name(name)
        error = self._pull(full_name, platform, context)
        image = self._find_local_image(name, platform) or self._find_local_image(full_name, platform)
        if image:
            return self._probe(name, image, made_locally=False)
        suite = debian.find_suite(full_name)
        if suite and isinstance(error, Unavailable):
            image = self._bootstrap_debian(suite, platform, error, context)
            return self._probe(name, image, made_locally=True)
        raise error or Unavailable(f"base {name} has no image for {platform}")

    def _bootstrap_debian(self, suite: str, platform: str, error: Unavailable, context: BuildContext) -> str:
        """Return the id of a locally built Debian image, and build it if needed. `error` is why the pull failed."""
        architecture = platform.partition("/")[2]
        tag = f"debian-{suite}-{architecture}"
        if not debian.is_current(self._client, tag) and debian.can_bootstrap():
            context.progress(f"making Debian {suite} with mmdebstrap, since {error.summary}")
            debian.bootstrap(self._client, self._supervisors, suite, architecture, tag, context)
        image = self._find_local_image(f"{BASES}:{tag}", platform)
        if not (image and debian.is_current(self._client, tag)):
            raise Unavailable(f"{error.summary}; with mmdebstrap installed, envdoctor would make it locally")
        record_use(self._resolvers.settings.cache, tag)
        return image

    def _find_local_image(self, name: str, platform: str) -> str | None:
        image = self._client.image(name)
        if image and f"{image['Os']}/{image['Architecture']}" == platform:
            return str(image["Id"])
        return None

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
                with self._containers.create(
                    image, ["bash", "-c", _PROBE_SCRIPT], host_options={"network_mode": "none"}
                ) as container:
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

        return self._resolvers.resolutions.get_or_compute(("base", image), Base, probe, forever=True)
