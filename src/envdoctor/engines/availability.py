"""`envdoctor engines`: try each engine, and describe what it can do on this machine."""

import os
import tempfile
from contextlib import closing

from envdoctor.engines.choose import INSTALL_ADVICE, connect_to_docker
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError
from envdoctor.supervisor.protocol import Request, Step


def check_engines() -> dict[str, tuple[bool, str]]:
    """Return, for each engine, whether it works here and a description."""
    return {"docker": _check_docker(), "local": _check_local()}


def _check_docker() -> tuple[bool, str]:
    try:
        client = connect_to_docker()
    except SetupError as outage:
        return False, f"{outage} {INSTALL_ADVICE}"
    from envdoctor.engines.docker.debian import can_bootstrap

    fallback = "can be made with mmdebstrap" if can_bootstrap() else "needs mmdebstrap, which is not installed"
    return True, f"{client.name} on linux/{client.version['Arch']}. A Debian base that cannot be pulled {fallback}."


def _check_local() -> tuple[bool, str]:
    with closing(SupervisorPool()) as supervisors, tempfile.TemporaryDirectory() as folder:
        steps: list[Step] = [{"script": "true", "timeout": 10, "trace": True}]
        request = Request(steps=steps, env={"PATH": os.defpath}, scratch=tempfile.gettempdir())
        try:
            [result], _ = supervisors.send(request)
            _, missing = supervisors.send(request | {"steps": [], "offline": True, "protect": [folder]})
        except SetupError as error:
            return False, str(error)
    if result.exit:
        return False, f"{result.output.strip()}. Install bash."
    notes = ["It is not a sandbox, and cannot run base, platform, apt or dockerfile."]
    if result.traced:
        notes.append("Crashes are traced.")
    else:
        notes.append("ptrace is not available, so it runs untraced, with no native stacks.")
    if "offline" in missing:
        notes.append("It cannot cut a repro off from the network.")
    if "protect" in missing:
        notes.append("It has no overlays, so environments are full copies and their cells run one at a time.")
    return True, " ".join(notes)
