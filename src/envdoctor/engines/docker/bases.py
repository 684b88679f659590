"""Get base images: pull one or, where no registry answers, build a Debian one here. Probe what it contains."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

import docker
import msgspec

from envdoctor.engines.cache import record_use
from envdoctor.engines.common import BuildContext, Resolvers
from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import IMAGE_LABEL, LAYERS, Containers
from envdoctor.engines.docker.pull import pull_image, qualify_name, shorten_name
from envdoctor.engines.machine import read_cpu_flags
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.apt.installer import install_or_use_archive, uses_archive
from envdoctor.packages.apt.settings import DPKG_QUERY_SCRIPT, parse_dpkg_query
from envdoctor.packages.outages import classify_failure
from envdoctor.packages.programs import log_operation, run_program
from envdoctor.supervisor.protocol import Request
from envdoctor.util.fs import content_hash, lock_path

_PROBE_SCRIPT = f"""
echo "machine $HOSTTYPE"; echo "libc $(getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | head -n 1)"
grep -m1 -E '^(flags|Features)' /proc/cpuinfo; {DPKG_QUERY_SCRIPT}
"""
BASES = "localhost/envdoctor/base"
# Raise the revision when a base is made differently, so that older ones are made again.
_REVISION_LABEL, _REVISION = "envdoctor.base", "2"
_MERGED_USR_HOOK = Path("/usr/share/mmdebstrap/hooks/maybe-merged-usr")
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_OLD_KEYRING = _KEYRING.with_name("debian-archive-removed-keys.gpg")
_APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
_OFFICIAL = re.compile(r"docker\.io/library/debian:([a-z]+|\d+)(-slim)?")
_SUITES = {"9": "stretch", "10": "buster", "11": "bullseye", "12": "bookworm", "13": "trixie", "latest": "stable"}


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
        suite = find_suite(full_name)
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
        if not is_current(self._client, tag):
            if obstacle := find_obstacle():
                raise Unavailable(f"{error.summary}; it could be made locally, but {obstacle}")
            context.progress(f"making Debian {suite} with mmdebstrap, since {error.summary}")
            bootstrap(self._client, self._supervisors, suite, architecture, tag, context)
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


def find_suite(image: str) -> str | None:
    """Return the Debian suite of an official Debian image, or None for any other image."""
    official = _OFFICIAL.fullmatch(image)
    return _SUITES.get(official[1], official[1]) if official else None


def find_obstacle() -> str | None:
    """Return why mmdebstrap cannot work for this user, with the remedy, or None if it can."""
    if not shutil.which("mmdebstrap"):
        return "mmdebstrap is not installed; on Debian or Ubuntu, install mmdebstrap, uidmap and debian-archive-keyring"
    if not _KEYRING.exists():
        return "mmdebstrap needs Debian's keys; install the package debian-archive-keyring"
    if os.geteuid() and not shutil.which("newuidmap"):
        return "mmdebstrap needs newuidmap; install the package uidmap"
    # Ask mmdebstrap itself: AppArmor may allow it what it refuses to other programs.
    helper = ["mmdebstrap", "--unshare-helper"] if os.geteuid() else []
    try:
        probe = run_program([*helper, "unshare", "--mount", "true"], 30, "Try again")
    except (OSError, Unavailable) as error:
        return f"mmdebstrap cannot be tried: {error}"
    return _explain_refusal(probe.stderr) if probe.returncode else None


def _explain_refusal(output: str) -> str:
    if re.search(r"/etc/sub[ug]id", output):
        return (
            "mmdebstrap needs a range of ids for you in /etc/subuid and /etc/subgid; add one that is free there, as in "
            "`sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 $USER`"
        )
    setting = Path("/proc/sys", *_APPARMOR_SETTING.split("."))
    if os.geteuid() and setting.exists() and setting.read_text().strip() == "1":
        return f"AppArmor refuses the namespaces that mmdebstrap needs; run `sudo sysctl {_APPARMOR_SETTING}=0`"
    return (
        "this machine refuses the namespaces that mmdebstrap needs; "
        "allow user namespaces (sysctl user.max_user_namespaces), or make this container privileged"
    )


def is_current(client: Client, tag: str) -> bool:
    """Return whether the engine has the base, made in the way that this release makes it."""
    image = client.image(f"{BASES}:{tag}")
    return bool(image and (image["Config"].get("Labels") or {}).get(_REVISION_LABEL) == _REVISION)


def _list_options() -> list[str]:
    """Return the options that give the packages of Debian's own image, which also lets no package start a service."""
    policy = '"$1/usr/sbin/policy-rc.d"'
    options = [
        "--variant=minbase",
        "--include=apt",
        "--skip=chroot/policy-rc.d",
        f"--customize-hook=printf '#!/bin/sh\\nexit 101\\n' > {policy}; chmod 755 {policy}",
    ]
    # Without this hook, Debian 12 gets usrmerge, and with it all of Perl.
    if _MERGED_USR_HOOK.exists():
        options.append(f"--hook-dir={_MERGED_USR_HOOK}")
    return options


def _write_sources(suite: str) -> str:
    """Return the sources.list of a suite. mmdebstrap's own cannot be rewritten, and may name the wrong keyring."""
    lines = [f"deb http://deb.debian.org/debian {suite} main"]
    if suite not in ("testing", "unstable", "sid"):
        security = f"{suite}/updates" if suite in ("stretch", "buster") else f"{suite}-security"
        lines.append(f"deb http://deb.debian.org/debian {suite}-updates main")
        lines.append(f"deb http://security.debian.org/debian-security {security} main")
    return "\n".join(lines)


def bootstrap(
    client: Client, supervisors: SupervisorPool, suite: str, architecture: str, tag: str, context: BuildContext
) -> None:
    """Build a Debian system with mmdebstrap, and import it into the engine under `tag`."""
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        archive, keys = str(Path(folder, "base.tar")), Path(folder, "keys")
        keys.mkdir()
        for keyring in (_KEYRING, _OLD_KEYRING):
            if keyring.exists():
                (keys / keyring.name).symlink_to(keyring)
        # For an ordinary user, mmdebstrap works under other user ids.
        Path(folder).chmod(0o755)
        keys.chmod(0o755)
        # In unshare mode its mounts are removed even if it is killed.
        command = ["mmdebstrap", "--mode=unshare", *_list_options(), f"--arch={architecture}", f"--keyring={keys}"]

        def build(rules: str) -> None:
            expired = ['--aptopt=Acquire::Check-Valid-Until "false"'] if uses_archive(rules) else []
            script = (
                'chmod 1777 "$TMPDIR"; chmod 711 "$TMPDIR/.."; '
                f"sed -E {shlex.quote(rules)} <<< {shlex.quote(_write_sources(suite))} | "
                + shlex.join([*command, *expired, suite, archive, "-"])
            )
            request = Request(
                steps=[{"script": script, "timeout": context.seconds_left}],
                env={"PATH": os.environ.get("PATH", os.defpath), **apt_settings.proxy_variables()},
                scratch=tempfile.gettempdir(),
            )
            result = context.record_step(supervisors.send(request))
            if result.exit:
                error = Unavailable(f"mmdebstrap {suite}: {summarize_build_log(result.output)}")
                raise classify_failure(result.output, error)

        install_or_use_archive(build)
        log_operation(f"Importing image {BASES}:{tag}")
        # Podman ignores a tag that is given apart from the repository.
        changes = ['CMD ["bash"]', f"LABEL {_REVISION_LABEL}={_REVISION}"]
        output = client.api.import_image_from_file(archive, f"{BASES}:{tag}", changes=changes)
    if not is_current(client, tag):
        raise classify_failure(output, SetupError(f"the engine could not import Debian {suite}"))
