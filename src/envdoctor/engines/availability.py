"""`envdoctor engines`: try each engine, and say what it can do here."""

import os
import tempfile
from contextlib import closing

from envdoctor.engines.choose import HOW_TO_GET_ONE, connect_to_docker
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError
from envdoctor.supervisor.protocol import Request, Step


def check_engines() -> dict[str, tuple[bool, str]]:
    return {"docker": _docker(), "local": _local()}


def _docker() -> tuple[bool, str]:
    try:
        client = connect_to_docker()
    except SetupError as outage:
        return False, f"{outage} {HOW_TO_GET_ONE}"
    from envdoctor.engines.docker.debian import can_bootstrap

    fallback = "can be made with mmdebstrap" if can_bootstrap() else "needs mmdebstrap, which is not installed"
    return True, f"{client.name} on linux/{client.version['Arch']}. A Debian base that cannot be pulled {fallback}."


def _local() -> tuple[bool, str]:
    with closing(SupervisorPool()) as supervisors, tempfile.TemporaryDirectory() as folder:
        steps: list[Step] = [{"script": "true", "timeout": 10, "trace": True}]
        request = Request(steps=steps, env={"PATH": os.defpath}, scratch=tempfile.gettempdir())
        try:
            [observed], _ = supervisors.ask(request)
            _, lacks = supervisors.ask(request | {"steps": [], "offline": True, "protect": [folder]})
        except SetupError as trouble:
            return False, str(trouble)
    if observed.exit:
        return False, f"{observed.output.strip()}. Install bash."
    notes = [
        "It is not a sandbox, and cannot run base, platform, apt or dockerfile.",
        "Crashes are traced."
        if observed.traced
        else "ptrace is not to be had, so it runs untraced, with no native stacks.",
        "It cannot cut a repro off from the network." if "offline" in lacks else "",
        "It has no overlays, so environments are full copies and their cells take turns." if "protect" in lacks else "",
    ]
    return True, " ".join(filter(None, notes))
