"""Build a Debian base image on this machine, for when no registry is available."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from envdoctor.engines.build import BuildContext
from envdoctor.engines.docker.client import Client
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.apt.installer import install_or_use_archive, uses_archive
from envdoctor.packages.debug_log import log_operation
from envdoctor.packages.outages import classify_failure
from envdoctor.supervisor.protocol import Request
from envdoctor.util.programs import run_program

BASES = "localhost/envdoctor/base"
# Raise the revision when a base is made differently, so that older ones are made again.
_LABEL, _REVISION = "envdoctor.base", "2"
_MERGED_USR_HOOK = Path("/usr/share/mmdebstrap/hooks/maybe-merged-usr")
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_OLD_KEYRING = _KEYRING.with_name("debian-archive-removed-keys.gpg")
_APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
_OFFICIAL = re.compile(r"docker\.io/library/debian:([a-z]+|\d+)(-slim)?")
_SUITES = {"9": "stretch", "10": "buster", "11": "bullseye", "12": "bookworm", "13": "trixie", "latest": "stable"}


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
    return bool(image and (image["Config"].get("Labels") or {}).get(_LABEL) == _REVISION)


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
        changes = ['CMD ["bash"]', f"LABEL {_LABEL}={_REVISION}"]
        output = client.api.import_image_from_file(archive, f"{BASES}:{tag}", changes=changes)
    if not is_current(client, tag):
        raise classify_failure(output, SetupError(f"the engine could not import Debian {suite}"))
