"""Build a Debian base image on this machine, for when no registry is available."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from envdoctor.engines.build import BuildContext
from envdoctor.engines.debug_log import log_operation
from envdoctor.engines.docker.client import Client
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.error_search import summarize_build_log
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.outages import classify_failure
from envdoctor.supervisor.protocol import Request

BASES = "localhost/envdoctor/base"
# Raise the revision when a base is made differently, so that older ones are made again.
_LABEL, _REVISION = "envdoctor.base", "2"
_MERGED_USR_HOOK = Path("/usr/share/mmdebstrap/hooks/maybe-merged-usr")
_OFFICIAL = re.compile(r"docker\.io/library/debian:([a-z]+|\d+)(-slim)?")
_SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie", "latest": "stable"}


def find_suite(image: str) -> str | None:
    """Return the Debian suite of an official Debian image, or None for any other image."""
    official = _OFFICIAL.fullmatch(image)
    return _SUITES.get(official[1], official[1]) if official else None


def can_bootstrap() -> bool:
    """Return whether mmdebstrap is installed."""
    return bool(shutil.which("mmdebstrap"))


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


def bootstrap(
    client: Client, supervisors: SupervisorPool, suite: str, architecture: str, tag: str, context: BuildContext
) -> None:
    """Build a Debian system with mmdebstrap, and import it into the engine under `tag`."""
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        Path(folder).chmod(0o755)
        archive = str(Path(folder, "base.tar"))
        # In unshare mode its mounts are removed even if it is killed.
        words = ["mmdebstrap", "--mode=unshare", *_list_options(), f"--arch={architecture}", suite, archive]
        script = f'chmod 1777 "$TMPDIR"; chmod 711 "$TMPDIR/.."; {shlex.join(words)}'
        request = Request(
            steps=[{"script": script, "timeout": context.seconds_left}],
            env={"PATH": os.environ.get("PATH", os.defpath), **apt_settings.proxy_variables()},
            scratch=tempfile.gettempdir(),
        )
        [result], _ = supervisors.send(request)
        if context.record_step(result).exit:
            raise classify_failure(
                result.output, Unavailable(f"mmdebstrap {suite}: {summarize_build_log(result.output)}")
            )
        log_operation(f"Importing image {BASES}:{tag}")
        # Podman ignores a tag that is given apart from the repository.
        output = client.api.import_image_from_file(
            archive, f"{BASES}:{tag}", changes=['CMD ["bash"]', f"LABEL {_LABEL}={_REVISION}"]
        )
    if not is_current(client, tag):
        raise classify_failure(output, SetupError(f"the engine could not import Debian {suite}"))
