"""Base images: pull one, or make a Debian one locally, and learn what it is."""

import re

import docker
import msgspec

from envdoctor.engines import inventory
from envdoctor.engines.build import BuildContext, Resolvers
from envdoctor.engines.cache_usage import record_use
from envdoctor.engines.docker import debian
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.debian import BASES
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.host.cpu import read_cpu_flags
from envdoctor.packages.secrets import redact
from envdoctor.util.file_lock import lock_path

_SURVEY = f"""
echo "machine $HOSTTYPE"; echo "libc $(getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | head -n 1)"
grep -m1 -E '^(flags|Features)' /proc/cpuinfo; {inventory.DEBIAN_PACKAGES}
"""


class Base(msgspec.Struct, frozen=True):
    id: str
    machine: str
    glibc: str
    cpu_flags: list[str]
    apt: dict[str, str]
    made_locally: bool = False


class Bases:
    def __init__(self, client: Client, containers: Containers, resolvers: Resolvers) -> None:
        self._client = client
        self._containers = containers
        self._resolvers = resolvers
        self._supervisors = SupervisorPool()
        self._found: dict[tuple[str, str], Base | SetupError] = {}

    def get(self, name: str, platform: str, job: BuildContext) -> Base:
        """Looked for once a run."""
        with lock_path(self._resolvers.settings.cache / "bases" / re.sub(r"\W", "-", f"{name}-{platform}")[-200:]):
            if (name, platform) not in self._found:
                try:
                    self._found[name, platform] = self._find(name, platform, job)
                except SetupError as error:
                    self._found[name, platform] = error
        found = self._found[name, platform]
        if isinstance(found, SetupError):
            raise type(found)(found.summary, found.log)
        return found

    def close(self) -> None:
        self._supervisors.close()

    def _find(self, name: str, platform: str, job: BuildContext) -> Base:
        if name.startswith("sha256:"):
            if not (stored := self._client.image(name)):
                raise Unavailable(f"base {name} is not on this engine")
            return self._survey(name, name, any(tag.startswith(BASES) for tag in stored["RepoTags"] or ()))
        full = _qualified(name)
        trouble = self._pull(full, platform, job)
        if image := self._present(name, platform) or self._present(full, platform):
            return self._survey(name, image, made_locally=False)
        if (suite := debian.suite_of(full)) and isinstance(trouble, Unavailable):
            return self._survey(name, self._made_locally(suite, platform, trouble, job), made_locally=True)
        raise trouble or Unavailable(f"base {name} has no image for {platform}")

    def _made_locally(self, suite: str, platform: str, trouble: Unavailable, job: BuildContext) -> str:
        architecture = platform.partition("/")[2]
        tag = f"debian-{suite}-{architecture}"
        if not self._present(f"{BASES}:{tag}", platform) and debian.can_bootstrap():
            job.progress(f"making Debian {suite} with mmdebstrap, since {trouble.summary}")
            debian.bootstrap(self._client, self._supervisors, suite, architecture, tag, job)
        if not (image := self._present(f"{BASES}:{tag}", platform)):
            raise Unavailable(f"{trouble.summary}; with mmdebstrap installed, envdoctor would make it locally")
        record_use(self._resolvers.settings.cache, tag)
        return image

    def _present(self, name: str, platform: str) -> str | None:
        image = self._client.image(name)
        return str(image["Id"]) if image and f"{image['Os']}/{image['Architecture']}" == platform else None

    def _pull(self, name: str, platform: str, job: BuildContext) -> SetupError | None:
        """A tag moves, so it is pulled again once an hour."""
        short = name.removeprefix("docker.io/").removeprefix("library/")
        if self._resolvers.settings.no_download:
            return Unavailable(f"base {short} is not on this engine, and downloads are turned off")

        def pull() -> bool:
            job.progress(f"pulling {short}")
            try:
                events = self._client.api.pull(name, platform=platform, stream=True, decode=True)
                reason = next((event["error"] for event in events if "error" in event), None)
            except docker.errors.APIError as error:
                reason = str(error.explanation)
            if reason is None:
                return True
            kind = Uninstallable if re.search(r"manifest unknown|no matching manifest", reason) else Unavailable
            raise kind(redact(f"base {short} cannot be pulled: {reason}"))

        try:
            present = self._present(short, platform) or self._present(name, platform)
            self._resolvers.answers.get_or_compute(("pull", name, platform), bool, pull) if present else pull()
        except SetupError as error:
            return error
        return None

    def _survey(self, name: str, image: str, made_locally: bool) -> Base:
        def survey() -> Base:
            try:
                with self._containers.created(
                    image, ["bash", "-c", _SURVEY], limits={"network_mode": "none"}
                ) as container:
                    text = self._containers.output_of(container)
            except docker.errors.APIError as error:
                if "bash" not in str(error.explanation):
                    raise
                raise SetupError(f"base {name} has no bash, which runs every recipe; choose another base") from None
            machine, glibc = (
                re.search(r"^machine (\S+)", text, re.M),
                re.search(r"(?i)^libc .*(?:glibc|gnu libc).* (2\.\d+)$", text, re.M),
            )
            if not machine:
                raise Unavailable(f"this engine cannot run base {name}; another platform needs emulation", text)
            if not glibc:
                raise SetupError(f"base {name} has no glibc, which conda-forge's programs need; choose another base")
            return Base(
                image, machine[1], glibc[1], read_cpu_flags(text), inventory.debian_packages(text), made_locally
            )

        return self._resolvers.answers.get_or_compute(("base", image), Base, survey, forever=True)


def _qualified(name: str) -> str:
    """Podman guesses no registry, and a pull with no tag fetches every tag."""
    first, slash, _ = name.partition("/")
    if not slash:
        name = f"docker.io/library/{name}"
    elif "." not in first and ":" not in first and first != "localhost":
        name = f"docker.io/{name}"
    return name if re.search(r"[:@][^/]*$", name) else f"{name}:latest"
