"""One request: a fresh folder, the isolation that was asked for, and its steps."""

import os
import shutil
import tempfile
from collections.abc import Callable

from . import isolation
from .protocol import Reply, Request
from .step import run_step


def perform(request: Request, progress: Callable[[str], None]) -> Reply:
    with tempfile.TemporaryDirectory(
        prefix="envdoctor-", dir=request["scratch"], ignore_cleanup_errors=True
    ) as scratch:
        env = dict(request["env"])
        work = furnish(scratch, request.get("files", {}), env)
        folder = request.get("cwd") or work
        with isolation.entered(
            scratch, offline=request.get("offline", False), protect=request.get("protect", [])
        ) as lacks:
            steps = []
            for step in request["steps"]:
                steps.append(run_step(step, request, folder, env, progress))
                failed = steps[-1]["exit"] or steps[-1]["timed_out"] or steps[-1]["oom_killed"]
                if failed and not step.get("optional"):
                    break
    return {"steps": steps, "lacks": lacks}


def furnish(scratch: str, files: dict[str, str], env: dict[str, str]) -> str:
    work, home, temporary = (os.path.join(scratch, name) for name in ("work", "home", "tmp"))
    for folder in (work, home, temporary):
        os.mkdir(folder)
    env.setdefault("HOME", home)
    env.setdefault("TMPDIR", temporary)
    for name, source in files.items():
        target = os.path.normpath(os.path.join(work, name))
        if not target.startswith(work + os.sep):
            raise ValueError(f"{name} is outside the working folder")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.isdir(source):
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)
    return work
