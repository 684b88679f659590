"""Plays a workflow as GitHub would: each job in a fresh folder, each `run` step as it is written.

GitHub's own actions are stood in for by folders and a bare repository. Whatever else a workflow uses is an error here.
"""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.support.command import COMMAND

ROOT = Path(__file__).parents[2]
[DOCUMENTED_WORKFLOW] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/nightly.md").read_text())
[PULL_REQUEST_WORKFLOW] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/locks.md").read_text())
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=tests", "-c", "user.email=tests@invalid", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


class _PagesHandler(SimpleHTTPRequestHandler):
    def list_directory(self, path):
        self.send_error(404, explain="The site configured at this address does not contain the requested file.")

    def log_message(self, *_):
        pass


@dataclass
class Job:
    folder: Path
    context: dict
    result: str = "success"
    log: str = ""

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text()


@dataclass
class GitHub:
    """One repository. `env` reaches every step, and `lost` holds the matrix values of runners that die."""

    folder: Path
    env: dict = field(default_factory=dict)
    lost: tuple = ()
    # What the event gives to expressions.
    event: dict = field(default_factory=dict)

    def __post_init__(self):
        self.origin, self.author, self.pages = (self.folder / name for name in ("origin.git", "author", "pages"))
        git(self.folder, "init", "--bare", "--initial-branch=main", self.origin)
        git(self.folder, "clone", self.origin, self.author)
        tools = self.folder / "bin"
        tools.mkdir()
        (tools / "envdoctor").symlink_to(COMMAND)
        # The envdoctor under test is installed already.
        (tools / "pipx").write_text('#!/bin/sh\ntest "$1" = install && test -f "$2/pyproject.toml"\n')
        (tools / "pipx").chmod(0o755)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_PagesHandler, directory=self.pages))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        self.path = f"{tools}{os.pathsep}{os.environ['PATH']}"

    def commit(self, files, copied=()):
        for name in copied:
            (self.author / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.author / name)
        for name, text in files.items():
            (self.author / name).parent.mkdir(parents=True, exist_ok=True)
            (self.author / name).write_text(text)
        git(self.author, "add", "--all")
        git(self.author, "commit", "--message", "Change")
        git(self.author, "push", "origin", "HEAD:main")

    def play(self, workflow):
        """Each job's runs, by its name."""
        self.artifacts = Path(tempfile.mkdtemp(dir=self.folder))
        played = {}
        for name, job in yaml.safe_load(workflow)["jobs"].items():
            needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
            context = {f"needs.{need}.result": _worst(played[need]) for need in needs}
            played[name] = []
            if _wanted(job, context, all(result == "success" for result in context.values())):
                [(key, values)] = job.get("strategy", {}).get("matrix", {"": [""]}).items()
                contexts = [context | {f"matrix.{key}": value, "strategy.job-total": len(values)} for value in values]
                with ThreadPoolExecutor(len(values)) as runners:
                    played[name] = list(runners.map(self._job, [job] * len(values), contexts, values))
        return played

    def _job(self, description, context, value):
        job = Job(Path(tempfile.mkdtemp(dir=self.folder)), context | self.event)
        job.context["runner.temp"] = job.folder
        (job.folder / "work").mkdir()
        if value in self.lost or not self._steps(description["steps"], job):
            job.result = "failure"
        return job

    def _steps(self, steps, job):
        fine = True
        for step in steps:
            if _wanted(step, job.context, fine):
                succeeded = self._run(step, job) if "run" in step else self._use(step, job)
                job.context[f"steps.{step.get('id')}.outcome"] = "success" if succeeded else "failure"
                fine &= succeeded or step.get("continue-on-error", False)
        return fine

    def _run(self, step, job):
        assert not _EXPRESSION.search(step["run"]), "values reach a script through env"
        own = {name: _filled(value, job.context) for name, value in step.get("env", {}).items()}
        runner = {
            "RUNNER_TEMP": job.folder,
            "GITHUB_STEP_SUMMARY": job.folder / "summary.md",
            "GITHUB_ACTION_PATH": ROOT,
        }
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=job.folder / "work",
            env=os.environ | runner | self.env | own | {"PATH": self.path},
            capture_output=True,
            text=True,
            timeout=400,
        )
        job.log += done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode == 0

    def _use(self, step, job):
        given = {name: _filled(value, job.context) for name, value in step.get("with", {}).items()}
        path = job.folder / "work" / given.get("path", "")
        visible = shutil.ignore_patterns(".*")
        match step["uses"].partition("@")[0].split("/"):
            case ["actions", "checkout"]:
                git(path, "clone", "--depth=1", self.origin.as_uri(), ".")
            case ["actions", "upload-artifact"]:
                if path.exists():
                    shutil.copytree(path, self.artifacts / given["name"], ignore=visible)
            case ["actions", "download-artifact"]:
                found = sorted(self.artifacts.glob(given.get("name") or given["pattern"]))
                for artifact in found:
                    flat = "name" in given or "merge-multiple" in given
                    shutil.copytree(artifact, path if flat else path / artifact.name, dirs_exist_ok=True)
                return bool(found) or "pattern" in given
            case ["actions", "configure-pages"]:
                job.context[f"steps.{step['id']}.outputs.base_url"] = self.url
            case ["actions", "upload-pages-artifact"]:
                shutil.copytree(path, self.artifacts / "github-pages", ignore=visible)
            case ["actions", "deploy-pages"]:
                shutil.rmtree(self.pages, ignore_errors=True)
                shutil.copytree(self.artifacts / "github-pages", self.pages)
            case [_, "envdoctor"]:
                action = yaml.safe_load((ROOT / "action.yml").read_text())
                assert given.keys() <= action["inputs"].keys()
                inputs = {
                    name: _filled(about["default"], job.context) for name, about in action["inputs"].items()
                } | given
                job.context |= {f"inputs.{name}": value for name, value in inputs.items()}
                return self._steps(action["runs"]["steps"], job)
            case _:
                assert step["uses"].startswith("astral-sh/setup-uv@"), step["uses"]
        return True


def _worst(jobs):
    return min((job.result for job in jobs), default="skipped")


def _filled(value, context):
    return _EXPRESSION.sub(lambda found: str(context.get(found[1].strip(), "")), str(value))


def _wanted(step, context, fine_so_far):
    if "if" not in step:
        return fine_so_far
    condition = _EXPRESSION.fullmatch(step["if"])[1].strip()
    if condition == "!cancelled()":
        return True
    if condition == "failure()":
        return not fine_so_far
    comparison = re.compile(r"([\w.-]+) == '([\w-]+)'")
    return fine_so_far and all(
        any(
            context.get(name) == value
            for name, value in (comparison.fullmatch(one).groups() for one in part.strip("()").split(" || "))
        )
        for part in condition.split(" && ")
    )
