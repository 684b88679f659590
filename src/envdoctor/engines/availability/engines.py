"""Try each engine, and describe what it can do on this machine."""

import os
import tempfile
from contextlib import closing

from envdoctor.engines.availability.kernel import explain_missing_isolation, explain_missing_ptrace
from envdoctor.engines.availability.model import Status
from envdoctor.engines.choose import INSTALL_ADVICE, connect_to_docker
from envdoctor.engines.local.supervisor_pool import SupervisorPool
from envdoctor.errors import SetupError
from envdoctor.supervisor.libc import LINUX
from envdoctor.supervisor.protocol import Request, Step


def check_docker(*, thorough: bool) -> Status:
    """Connect to the container engine. Only a `thorough` check looks for lesser troubles, which takes longer."""
    try:
        client = connect_to_docker()
    except SetupError as outage:
        return Status("docker", "unavailable", f"{outage} {INSTALL_ADVICE}")
    from envdoctor.engines.docker.checks import list_troubles
    from envdoctor.engines.docker.debian import find_obstacle

    obstacle = find_obstacle()
    fallback = f"cannot be made either: {obstacle}" if obstacle else "can be made with mmdebstrap"
    detail = f"{client.name} on linux/{client.version['Arch']}. A Debian base that cannot be pulled {fallback}."
    return Status("docker", "works", detail, tuple(list_troubles(client)) if thorough else ())


def check_local() -> Status:
    """Run a command under a supervisor, and try each kind of isolation."""
    with closing(SupervisorPool()) as supervisors, tempfile.TemporaryDirectory() as folder:
        steps: list[Step] = [{"script": "true", "timeout": 10, "trace": True}]
        request = Request(steps=steps, env={"PATH": os.defpath}, scratch=tempfile.gettempdir())
        try:
            [result] = supervisors.send(request).steps
            missing = supervisors.send(request | {"steps": [], "offline": True, "protect": [folder]}).missing_isolation
        except SetupError as error:
            return Status("local", "unavailable", str(error))
    if result.exit:
        return Status("local", "unavailable", f"{result.output.strip()}. Install bash.")
    notes = ["It is not a sandbox, and cannot run base, platform, apt or dockerfile."]
    warnings = []
    if result.traced:
        notes.append("Crashes are traced.")
    else:
        notes.append("ptrace is not available, so it runs untraced, with no native stacks.")
        warnings.append(explain_missing_ptrace())
    if "offline" in missing:
        notes.append("It cannot cut a repro off from the network.")
    if "protect" in missing:
        notes.append("It has no overlays, so environments are full copies and their cells run one at a time.")
    if missing:
        warnings.append(explain_missing_isolation(missing))
    if not LINUX:
        warnings = ["Tracing and isolation need Linux. To get them, use Docker."]
    return Status("local", "works", " ".join(notes), tuple(warnings))
