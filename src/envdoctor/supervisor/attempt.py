"""Run one request: create a fresh folder, isolate the process, and run the steps."""

import os
from collections.abc import Callable

from . import libc
from .outputs import OutputFiles
from .protocol import Reply, Request
from .setup import isolation, machine_setup, reads
from .setup.workdir import create_workdir, remove_scratch
from .step import run_step


def run_request(request: Request, scratch: str, progress: Callable[[str], None]) -> Reply:
    """Run the request's steps in order, and return the reply. The scratch folder is always removed."""
    os.mkdir(scratch, 0o700)
    try:
        for path, text in request.get("network_files", {}).items():
            if not libc.read(path):
                libc.write(path, text)
        env = dict(request["env"])
        if request.get("own_home") and os.access(os.environ.get("HOME", ""), os.W_OK):
            env.setdefault("HOME", os.environ["HOME"])
        work = create_workdir(scratch, request.get("files", {}), env, request.get("inline_files"))
        for name in request.get("unset", ()):
            env.pop(name, None)
        folder = request.get("cwd") or work
        with isolation.isolate(request, scratch) as missing:
            if "protect" in missing and request["steps"]:
                raise OSError("cannot mount an overlay on the environment, so the repro could change it")
            settings = machine_setup.check_settings(request, scratch, env) if "machine" in request else {}
            if "refusal" in settings:
                return settings
            watched = reads.start_watching(scratch, work, request["watch"]) if request.get("watch") else None
            steps = []
            for step in request["steps"]:
                outputs = OutputFiles(step, scratch, folder)
                result = run_step(step, request, scratch, folder, outputs.add_plugin(env), progress)
                steps.append(result | outputs.read())
                failed = result["exit"] or result["timed_out"] or result["oom_killed"]
                if failed and not step.get("optional"):
                    break
            if watched is not None:
                settings["read_files"] = reads.list_read(work, watched)
    finally:
        remove_scratch(scratch)
    return {"steps": steps, "missing_isolation": missing, "hit_process_limit": _hit_process_limit(), **settings}


def _hit_process_limit() -> bool:
    """Return whether this container was refused a process or a thread."""
    if os.getpid() != 1:
        return False
    events = libc.read_fields("/sys/fs/cgroup/pids.events") or libc.read_fields("/sys/fs/cgroup/pids/pids.events")
    return events.get("max", "0") != "0"
