"""One request: a fresh folder, the isolation that was asked for, and its steps."""

import os
from collections.abc import Callable

from . import isolation, libc
from .protocol import Reply, Request
from .step import run_step
from .workdir import create_workdir, remove_scratch


def perform(request: Request, scratch: str, progress: Callable[[str], None]) -> Reply:
    os.mkdir(scratch, 0o700)
    try:
        if "hosts" in request and not libc.read("/etc/hosts"):
            libc.write("/etc/hosts", request["hosts"])
        env = dict(request["env"])
        work = create_workdir(scratch, request.get("files", {}), env, request.get("enclosed"))
        folder = request.get("cwd") or work
        with isolation.entered(
            scratch, offline=request.get("offline", False), protect=request.get("protect", [])
        ) as lacks:
            if "protect" in lacks and request["steps"]:
                raise OSError("no overlay could be laid over the environment, so the repro might have changed it")
            steps = []
            for step in request["steps"]:
                steps.append(run_step(step, request, folder, env, progress))
                failed = steps[-1]["exit"] or steps[-1]["timed_out"] or steps[-1]["oom_killed"]
                if failed and not step.get("optional"):
                    break
    finally:
        remove_scratch(scratch)
    return {"steps": steps, "lacks": lacks}
