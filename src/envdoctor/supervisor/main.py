"""The supervisor's entry point: read each request from stdin, run its steps, and write the reply to stdout."""

import json
import os
import signal
import sys
import warnings  # noqa: F401 (os.execvpe would import it again in every forked child)
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from . import libc, process_tree
from .outputs import OutputFiles
from .protocol import ClientDisconnected, Reply, Request
from .setup import isolation, machine_setup, workdir
from .step import run_step


def serve(*, once: bool) -> NoReturn:
    """Handle requests until stdin closes, or only one with `once`. Then exit."""
    machine_setup.disable_core_dumps()
    process_tree.adopt_orphans()
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            break  # envdoctor was killed while it wrote
        request: Request = json.loads(line)
        if "layer" in request:
            # A step may need these later, and a layer can hide them if envdoctor is installed in the environment.
            from .tracing import hang, sources  # noqa: F401
        folder = os.path.join(request["scratch"], f"envdoctor-{os.urandom(6).hex()}")
        if once:
            _handle_request(request, folder)
            break
        child = os.fork()  # a process cannot leave a namespace that it has entered
        if child == 0:
            try:
                _handle_request(request, folder)
            finally:
                os._exit(0)
        if _wait_for_exit(child) != 0:
            process_tree.kill_all()
            workdir.remove_scratch(folder)
            _send({"error": "the supervisor (the process that watches the repro) was killed"})
    os._exit(0)  # skip Python's slow shutdown, since envdoctor waits for the exit


def _wait_for_exit(child: int) -> int:
    """Return the child's wait status. Resume it if the repro stops it, since it could then enforce no timeout."""
    _, status = os.waitpid(child, os.WUNTRACED)
    while os.WIFSTOPPED(status):
        os.kill(child, signal.SIGCONT)
        _, status = os.waitpid(child, os.WUNTRACED)
    return status


def _handle_request(request: Request, folder: str) -> None:
    try:
        _send(_run_request(request, folder, lambda line: _send({"progress": line})))
    except ClientDisconnected:
        pass
    except Exception as error:
        _send({"error": str(error) or repr(error)})


def _send(reply: Reply) -> None:
    data = memoryview(json.dumps(reply).encode() + b"\n")
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(1, data) :]


def _run_request(request: Request, scratch: str, progress: Callable[[str], None]) -> Reply:
    """Run the request's steps in order, and return the reply. The scratch folder is always removed."""
    os.mkdir(scratch, 0o700)
    try:
        for path, text in request.get("network_files", {}).items():
            if not libc.read(path):
                libc.write(path, text)
        env = dict(request["env"])
        if request.get("own_home") and os.access(os.environ.get("HOME", ""), os.W_OK):
            env.setdefault("HOME", os.environ["HOME"])
        work = workdir.create_workdir(scratch, request.get("files", {}), env, request.get("inline_files"))
        for name in request.get("unset", ()):
            env.pop(name, None)
        folder = request.get("cwd") or work
        with isolation.isolate(request, scratch) as missing:
            if "protect" in missing and request["steps"]:
                raise OSError("cannot mount an overlay on the environment, so the repro could change it")
            settings = machine_setup.check_settings(request, scratch, env) if "machine" in request else {}
            if "refusal" in settings:
                return settings
            watched = workdir.start_watching(scratch, work, request["watch"]) if request.get("watch") else None
            steps = []
            for step in request["steps"]:
                outputs = OutputFiles(step, scratch, folder)
                result = run_step(step, request, scratch, folder, outputs.add_plugin(env), progress)
                steps.append(result | outputs.read())
                failed = result["exit"] or result["timed_out"] or result["oom_killed"]
                if failed and not step.get("optional"):
                    break
            if watched is not None:
                settings["read_files"] = workdir.list_read(work, watched)
    finally:
        workdir.remove_scratch(scratch)
    return {"steps": steps, "missing_isolation": missing, "hit_process_limit": _hit_process_limit(), **settings}


def _hit_process_limit() -> bool:
    """Return whether this container was refused a process or a thread."""
    if os.getpid() != 1:
        return False
    events = libc.read_fields("/sys/fs/cgroup/pids.events") or libc.read_fields("/sys/fs/cgroup/pids/pids.events")
    return events.get("max", "0") != "0"
