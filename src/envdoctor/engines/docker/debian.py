"""Make a Debian base on this machine, for when no registry answers."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from envdoctor.engines.docker import apt_settings
from envdoctor.engines.docker.client import Client
from envdoctor.engines.local.processes import Supervisors
from envdoctor.engines.making import Job
from envdoctor.errors import Setback, Unavailable
from envdoctor.evidence.output import first_error
from envdoctor.packages.outages import setback_from
from envdoctor.supervisor.protocol import Request

BASES = "localhost/envdoctor/base"
_OFFICIAL = re.compile(r"docker\.io/library/debian:([a-z]+|\d+)(-slim)?")
_SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie", "latest": "stable"}


def suite_of(image: str) -> str | None:
    official = _OFFICIAL.fullmatch(image)
    return _SUITES.get(official[1], official[1]) if official else None


def can_bootstrap() -> bool:
    return bool(shutil.which("mmdebstrap"))


def bootstrap(client: Client, supervisors: Supervisors, suite: str, architecture: str, tag: str, job: Job) -> None:
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
        Path(folder).chmod(0o755)
        archive = str(Path(folder, "base.tar"))
        # In unshare mode its mounts go with it, however it ends.
        words = ["mmdebstrap", "--mode=unshare", "--variant=apt", f"--arch={architecture}", suite, archive]
        script = f'chmod 1777 "$TMPDIR"; chmod 711 "$TMPDIR/.."; {shlex.join(words)}'
        request = Request(
            steps=[{"script": script, "timeout": job.seconds_left}],
            env={"PATH": os.environ.get("PATH", os.defpath), **apt_settings.proxy_variables()},
            scratch=tempfile.gettempdir(),
        )
        [observed], _ = supervisors.ask(request)
        if job.spend(observed).exit:
            raise setback_from(observed.output, Unavailable(f"mmdebstrap {suite}: {first_error(observed.output)}"))
        # Podman ignores a tag that is given apart from the repository.
        said = client.api.import_image_from_file(archive, f"{BASES}:{tag}", changes=['CMD ["bash"]'])
    if not client.image(f"{BASES}:{tag}"):
        raise setback_from(said, Setback(f"the engine did not take in Debian {suite}"))
